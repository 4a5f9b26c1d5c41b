"""A fitted data set's figures: the frames that they show, then the files."""

from pathlib import Path

import numpy as np
import pandas as pd

from prestudy.arrays import Floats
from prestudy.families.table import family_words
from prestudy.model.estimands import uses_mean
from prestudy.model.matrices import Grouping
from prestudy.model.spelling import own_spelling
from prestudy.pilot.fit import PilotFit
from prestudy.pilot.unpooled import unpooled_effects
from prestudy.report.grid import spread
from prestudy.report.pilot.conditions import conditional_effects, raw_data
from prestudy.report.pilot.figures import pilot_figures
from prestudy.report.pilot.view import PilotView, PredictiveCheck, Shrinkage
from prestudy.report.saving import save_figure
from prestudy.report.text import shown
from prestudy.words import counted

_SEED = 1
# Replicated data sets: as many as this budget of rows allows, within these bounds.
_REPLICATED_ROWS, _FEWEST_SETS, _MOST_SETS = 1_000_000, 20, 500
_MAX_BINS = 25
_MAX_SEPARATE_ESTIMANDS = 6


def draw_pilot(fitted: PilotFit, folder: Path) -> None:
    for name, figure in pilot_figures(pilot_view(fitted)):
        save_figure(figure, folder, name)


def pilot_view(fitted: PilotFit) -> PilotView:
    layout = fitted.problem.layout
    family, outcome = layout.model.family, shown(layout.model.formula.response)
    rows = counted(len(fitted.data), "row")
    description = f"\nModel: {shown(fitted.formula)} ({family_words(family)}), on {rows}."
    if not fitted.is_bayesian:
        description += " Fitted by maximum likelihood, which has no intervals for SDs."
    if fitted.status != "ok":
        description += f" The fit is {fitted.status}: {fitted.fit.reason}."
    return PilotView(
        description=description,
        is_bayesian=fitted.is_bayesian,
        scale=family.link.units or f"units of {outcome}",
        raw=raw_data(fitted),
        check=_predictive_check(fitted),
        coefficients=_coefficients(fitted),
        effects=conditional_effects(fitted),
        shrinkage=[
            effect
            for grouping in layout.matrices.groupings
            for effect in _shrinkage(fitted, grouping)
        ],
    )


def _coefficients(fitted: PilotFit) -> pd.DataFrame:
    parameters, estimands = fitted.problem.layout.table, fitted.problem.estimands
    sections = {name: parameter.kind.label for name, parameter in parameters.items()}
    for name, estimand in estimands.items():
        # Each has a scale of its own.
        is_separate = len(estimands) <= _MAX_SEPARATE_ESTIMANDS
        sections[name] = f"Estimand: {shown(estimand.text)}" if is_separate else "Estimands"
    typical = {n: f"{n} (typical unit)" for n, e in estimands.items() if uses_mean(e.text)}
    table = fitted.parameters[["estimate", "lower", "upper"]].assign(
        section=pd.Series(sections),
        q25=fitted.draws.quantile(0.25),
        q75=fitted.draws.quantile(0.75),
    )
    return table.rename(index=typical)


def _replicate(fitted: PilotFit) -> Floats:
    """A row for each data set, simulated from one posterior draw with its group effects."""
    layout, random = fitted.problem.layout, np.random.default_rng(_SEED)
    count = min(max(_REPLICATED_ROWS // len(fitted.data), _FEWEST_SETS), _MOST_SETS)
    sets, centers = [], fitted.draws.mean()
    for draw in spread(range(len(fitted.draws)), count):
        # By maximum likelihood, the group effects' draws are for the fixed effects' estimates.
        values = (fitted.draws.iloc[draw] if fitted.is_bayesian else centers).to_dict()
        effects = {name: draws[draw] for name, draws in fitted.fit.effects.items()}
        linear = layout.linear_predictor(values, effects)
        auxiliary = layout.model.auxiliary_values(values)
        uniforms = random.random(len(linear))
        sets.append(layout.model.family.quantile(uniforms, linear, auxiliary, layout.trials))
    return np.array(sets)


def _predictive_check(fitted: PilotFit) -> PredictiveCheck:
    model, observed = fitted.problem.layout.model, fitted.problem.response
    replicated = _replicate(fitted)
    is_whole = model.family.is_whole
    edges = _bin_edges(observed, replicated, is_whole)
    sets = np.vstack([observed, replicated])
    inside = sets.clip(edges[0], edges[-1])
    shares = np.array([np.histogram(values, edges)[0] for values in inside]) / len(observed)
    lower, median, upper = np.quantile(shares[1:], [0.05, 0.5, 0.95], axis=0)
    bins = {"left": edges[:-1], "right": edges[1:], "observed": shares[0]}
    statistics = pd.DataFrame({"Mean": sets.mean(axis=1), "SD": sets.std(axis=1, ddof=1)})
    return PredictiveCheck(
        outcome=model.formula.response + " (category number)" * model.is_ordinal,
        bins=pd.DataFrame(bins | {"median": median, "lower": lower, "upper": upper}),
        is_discrete=is_whole and edges[1] - edges[0] == 1,
        replicated=statistics[1:],
        observed=statistics.iloc[0].to_dict(),
        note="The outermost bins also hold all values beyond them." * bool((inside != sets).any()),
    )


def _bin_edges(observed: Floats, replicated: Floats, is_whole: bool) -> Floats:
    """Over all of a short scale, and otherwise without the far tails."""
    low, high = min(observed.min(), replicated.min()), max(observed.max(), replicated.max())
    if not (is_whole and high - low < _MAX_BINS):
        ends = np.array([np.quantile(values, [0.005, 0.99]) for values in (observed, replicated)])
        low, high = ends.min(), ends.max()
    if not is_whole:
        return np.linspace(low, high, int(np.clip(2 * len(observed) ** 0.4, 6, _MAX_BINS)) + 1)
    low, high = np.floor(low), np.ceil(high)
    step = np.ceil((high - low + 1) / _MAX_BINS)
    return np.arange(low, high + step + 1, step) - 0.5


def _shrinkage(fitted: PilotFit, grouping: Grouping) -> list[Shrinkage]:
    unpooled, summaries = unpooled_effects(fitted, grouping), fitted.group_effects
    effects = []
    for column, term in enumerate(grouping.columns.names):
        rows = summaries[(summaries["group"] == grouping.name) & (summaries["term"] == term)]
        fixed = own_spelling(term, fitted.problem.layout.matrices)
        population = float(fitted.draws[fixed].mean()) if fixed in fitted.draws else 0.0
        levels = {name: rows[f"total_{name}"] for name in ("estimate", "lower", "upper")}
        levels |= {"level": rows["level"], "unpooled": population + unpooled[:, column]}
        effects.append(Shrinkage(grouping.name, term, population, pd.DataFrame(levels)))
    return effects
