"""Runs and fits from normal theory, passed through the real summaries, and readers of figures."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from prestudy.families.table import find_family
from prestudy.inference.estimates import Estimates, Result
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model
from prestudy.pilot.fit import PilotFit, pose_problem
from prestudy.planning import power
from prestudy.planning.aggregate import POWER_COLUMNS
from prestudy.planning.estimates import CellEstimates
from prestudy.planning.precision import recovery_rows, width_rows
from prestudy.report.run_view import RunView
from prestudy.report.style import styled
from prestudy.study.goals import Goal

POWER = {"power": Goal(parameter="slope", above=0)}


def make_run(axes, goals=POWER, reps=30, parameters=("slope",), drawn=False, doubt=0.1, **details):
    """The axis `n` is the sample size, `effect` the truth. `goals` may be a function of a cell."""
    cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    own_goals = [goals(cell) if callable(goals) else goals for cell in cells]
    tables = {"power": [], "width": [], "recovery": []}
    frames = []
    for number, (cell, own) in enumerate(zip(cells, own_goals, strict=True)):
        frame = _estimates(np.random.default_rng(number), cell, reps, parameters, drawn, doubt)
        estimates = CellEstimates(pa.Table.from_pandas(frame), reps)
        met = power.power_rows(estimates, own)
        summaries = (met, width_rows(estimates), recovery_rows(estimates))
        for table, rows in zip(tables.values(), summaries, strict=True):
            table += [cell | row for row in rows]
        frames.append(frame.assign(**cell))
    everything = pd.concat(frames, ignore_index=True)
    focal = [goal.parameter for own in own_goals for goal in own.values() if goal.parameter]
    return RunView(
        axes=axes,
        reps=[reps] * len(cells),
        goals=own_goals,
        focal=list(dict.fromkeys(focal)) or [parameters[0]],
        power=pd.DataFrame(tables["power"], columns=[*axes, *POWER_COLUMNS]),
        width=pd.DataFrame(tables["width"]),
        recovery=pd.DataFrame(tables["recovery"]),
        estimates=everything,
        doubtful=everything.query("status != 'ok'").drop_duplicates([*axes, "rep"]),
        **{"size_axis": "n" if "n" in axes else None, **details},
    )


def _estimates(random, cell, reps, parameters, drawn, doubt):
    size = reps * len(parameters)
    truth = cell.get("effect", 0.4) + drawn * random.normal(0, 0.3, size)
    se = 2.5 / np.sqrt(cell.get("n", 100)) * random.lognormal(0, 0.12, size)
    status = random.choice(["ok", "flagged", "failed"], reps, p=[1 - doubt, doubt / 2, doubt / 2])
    status = np.repeat(status, len(parameters))
    estimate = np.where(status == "failed", np.nan, random.normal(truth, se))
    return pd.DataFrame(
        {
            "rep": np.repeat(np.arange(1, reps + 1), len(parameters)),
            "parameter": list(parameters) * reps,
            "truth": truth,
            "estimate": estimate,
            "median": estimate,
            "se": se,
            "lower": estimate - 1.96 * se,
            "upper": estimate + 1.96 * se,
            "status": status,
            "reason": "",
            "singular": False,
        }
    )


def make_fit(data, formula, family, centers=(), estimands=(), categories=0):
    """Draws scatter closely around `centers`; other SDs are 1, and all else is 0."""
    model = Model(parse_formula(formula), find_family(family), categories=categories)
    problem = pose_problem(model, data, dict(estimands), True)
    random, draws = np.random.default_rng(0), {}
    for name, kind in problem.layout.parameters.items():
        center = dict(centers).get(name, float(kind in ("sd", "sigma", "shape")))
        draws[name] = random.normal(center, 0.05, (2, 30))
    draws |= {name: estimand(draws) for name, estimand in problem.estimands.items()}
    effects = {
        g.name: random.normal(0, 0.3, (60, len(g.levels), len(g.columns.names)))
        for g in problem.layout.matrices.groupings
    }
    estimates = Estimates.of_draws(np.reshape(list(draws.values()), (len(draws), -1)))
    fit = Result("stan", "ok", draws=draws, estimates=estimates, effects=effects)
    return PilotFit(formula, data, problem, fit, ())


def drawn(axes, gid):
    return [artist for artist in axes.get_children() if artist.get_gid() == gid]


def words(figure):
    """All of a figure's text, unwrapped."""
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


@styled()
def collisions(figure):
    """The texts that leave the page, or overlap another text or a panel that is not their own."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    outside = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    outside += [t for a in figure.axes for t in (*a.get_xticklabels(), *a.get_yticklabels())]
    inside = [text for axes in figure.axes for text in axes.texts]
    boxes = {t: t.get_window_extent(renderer).padded(-1) for t in outside + inside if t.get_text()}
    found = [t for t, box in boxes.items() if figure.bbox.count_contains(box.corners()) < 4]
    found += [t for t in outside for a in figure.axes if t in boxes and boxes[t].overlaps(a.bbox)]
    return found + [
        pair for pair in combinations(boxes, 2) if boxes[pair[0]].overlaps(boxes[pair[1]])
    ]
