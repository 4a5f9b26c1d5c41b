"""The rows of solved.csv for the goals that are to reach a target along an axis."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from prestudy.model.model import lay_out
from prestudy.model.syntax import Call, names_in, parse, walk
from prestudy.planning.coverage import GRAVE, Misses, coverage_columns
from prestudy.planning.estimates import CellEstimates
from prestudy.planning.monte_carlo import share_words
from prestudy.planning.power import goals_met, goals_true
from prestudy.planning.solving import Axis, solve_axis
from prestudy.simulation.size import size_of
from prestudy.store.manifest import ListedCell, Manifest
from prestudy.study.design import Design
from prestudy.study.goals import Goal, leaves
from prestudy.study.solving import FALSE_CLAIM, Solve
from prestudy.study.spec import Spec

_FEW_GROUPS = 50
# These put a coverage within about a point and a half.
_REPS_FOR_COVERAGE = 1000


class _Point(NamedTuple):
    """One cell, for one goal."""

    place: float
    # For each replication: whether it meets the goal, and whether what that concludes is true.
    met: np.ndarray
    is_true: np.ndarray
    misses: Mapping[str, Misses]
    goals: Mapping[str, Goal]
    spec: Spec


class Answers:
    """Takes the manifest's cells one by one, and keeps just what solving needs of each."""

    def __init__(self, manifest: Manifest) -> None:
        self._entries = [entry for entry in manifest.solve if entry.goal]
        self._lines: dict[tuple[Any, ...], list[_Point]] = defaultdict(list)

    def add(
        self,
        listed: ListedCell,
        spec: Spec,
        cell: CellEstimates,
        misses: Mapping[str, Mapping[str, Misses]],
    ) -> None:
        """`misses` are each goal's."""
        goals = listed.goals if self._entries else {}
        met, are_true = goals_met(cell, goals), goals_true(cell, goals)
        for at, entry in enumerate(self._entries):
            others = tuple(item for item in listed.coordinates.items() if item[0] != entry.axis)
            if (name := entry.goal) in met:
                place = float(listed.coordinates[str(entry.axis)])
                point = _Point(place, met[name], are_true[name], misses[name], goals, spec)
                self._lines[at, others].append(point)

    def rows(self) -> list[dict[str, Any]]:
        lines = {key: sorted(points, key=lambda p: p.place) for key, points in self._lines.items()}
        nulls = {key: line for key, line in lines.items() if not any(p.is_true.any() for p in line)}
        rows = []
        for (at, others), line in sorted(lines.items(), key=lambda item: item[0][0]):
            for (entry, place), null in nulls.items():
                if entry == at and len(set(place) - set(others)) == 1:
                    line = _with_null(line, null, str(place))
            rows += [dict(others) | row for row in _solved(self._entries[at], line)]
        return rows


def _with_null(line: list[_Point], null: list[_Point], label: str) -> list[_Point]:
    """A test is also too liberal if the same design and analysis show that without the effect."""

    def setting(point: _Point) -> tuple[Any, ...]:
        return point.place, point.spec.design, point.spec.model, point.spec.fit

    if list(map(setting, line)) != list(map(setting, null)):
        return line
    return [
        point._replace(misses={**point.misses, **{n + label: m for n, m in other.misses.items()}})
        for point, other in zip(line, null, strict=True)
    ]


def _solved(entry: Solve, line: list[_Point]) -> list[dict[str, Any]]:
    name, last, places = str(entry.goal), line[-1], [point.place for point in line]
    tested = tested_factors(last.spec, last.goals, name)
    unit, step = count_on_axis(places, [point.spec.design for point in line], tested)
    axis = Axis(str(entry.axis), np.array(places), step)
    rows = solve_axis(axis, [point.met for point in line], entry.target)
    most_true = max((point.is_true for point in line), key=np.mean)
    for row in rows:
        misses = _misses_at(line, row)
        row |= coverage_columns(misses)
        if not most_true.any():
            row["advice"] = FALSE_CLAIM
        elif row["status"] in ("ok", "below_grid") and row["too_liberal"]:
            row |= dict.fromkeys(("value", "lower", "upper"), math.nan)
            row |= {"status": "too_liberal", "advice": _liberal_advice(entry, axis, line)}
        elif row["status"] == "ok":
            doubt = _coverage_advice(line[places.index(row["nearest"])].spec, misses)
            row["advice"] = "; ".join(filter(None, (doubt, row["advice"])))
        elif row["status"] == "not_reached" and step and most_true.mean() < entry.target:
            share = share_words(most_true.mean(), len(most_true))
            row["advice"] = f"no size can be enough: that conclusion is true in only {share}"
        elif row["status"] == "not_reached" and step and (unit or _adds_rows(line)):
            # Its libraries take half a second to import.
            from prestudy.planning.ceiling import ceiling_advice

            ceiling = ceiling_advice(last.spec, unit, last.goals[name], entry.target)
            row["advice"] = ceiling or row["advice"]
        del row["too_liberal"]
    return [{"goal": name, "axis": entry.axis, "target": entry.target} | row for row in rows]


def _adds_rows(line: list[_Point]) -> bool:
    """Whether the axis measures the same conditions more often, and does nothing else."""
    first, last = (point.spec.design for point in (line[0], line[-1]))
    return first.factors == last.factors


def _misses_at(line: list[_Point], row: Mapping[str, Any]) -> list[Misses]:
    """At the answer, or else in the cell that is nearest to it."""
    place = row["nearest"] if math.isnan(row["value"]) else row["value"]
    position = np.interp(place, [point.place for point in line], np.arange(len(line)))
    below, above = line[math.floor(position)].misses, line[math.ceil(position)].misses
    return [
        below.get(leaf, misses).towards(misses, position % 1)
        for leaf, misses in ({**below, **above}).items()
    ]


def _coverage_advice(spec: Spec, misses: list[Misses]) -> str:
    """Where the replications are too few to clear a test that is often too liberal, or looks it."""
    worst = max(misses, key=lambda miss: miss.most / miss.claimed, default=None)
    if worst is None or worst.is_clearly_sound or worst.intervals >= _REPS_FOR_COVERAGE:
        return ""
    looks_liberal = worst.share > GRAVE * worst.claimed and not worst.is_tolerable
    if not (looks_liberal or spec.truth_formula or _has_few_groups(spec)):
        return ""
    coverage = share_words(1 - worst.share, worst.intervals)
    return (
        f"the test may be too liberal: its coverage of {coverage} is too rough to tell, so set "
        f"reps to {_REPS_FOR_COVERAGE} before you rely on this"
    )


def _has_few_groups(spec: Spec) -> bool:
    """For Wald intervals, which take the groups' SDs, and the rows' scale, as known."""
    if spec.fit.is_bayesian or spec.fitted.family.is_normal:
        return False
    size = size_of(spec)
    counts = [len(grouping.levels) for grouping in size.groupings]
    return any(count < _FEW_GROUPS for count in counts + [size.rows] * spec.fitted.family.has_scale)


def _liberal_advice(entry: Solve, axis: Axis, line: list[_Point]) -> str:
    spec = line[-1].spec
    if spec.truth_formula:
        return (
            "if truth.formula has variation that the model lacks, add it; if not, enlarge the study"
        )
    if spec.fit.is_bayesian:
        cure = "widen the priors"
    else:
        cure = "plan a Bayesian analysis (fit.engine: laplace), which needs no Wald approximation"
    if not axis.step:
        return f"enlarge the study, or {cure}"
    for point in line:
        is_sound = all(misses.is_clearly_sound for misses in point.misses.values())
        if is_sound and point.met.mean() >= entry.target and point.misses:
            worst = max(point.misses.values())
            coverage = share_words(1 - worst.share, worst.intervals)
            return (
                f"at {axis.name} = {point.place:g} the target is reached with a coverage of "
                f"{coverage}. Plan for that, or {cure}"
            )
    return f"add larger values to grid.{axis.name}, or {cure}"


def tested_factors(spec: Spec, goals: Mapping[str, Goal], name: str) -> set[str]:
    """The predictors whose conditions the goal compares."""
    fixed = lay_out(spec.fitted, spec.design.example_row()).matrices.fixed
    terms = dict(zip(fixed.names, fixed.terms, strict=True))
    parameters = [str(goals[leaf].parameter) for leaf in leaves(goals, name)]
    trees = [parse(spec.estimands[used]) for used in parameters if used in spec.estimands]
    parameters += [used for tree in trees for used in names_in(tree)]
    calls = (node for tree in trees for node in walk(tree) if isinstance(node, Call))
    in_means = {predictor for call in calls for predictor, _ in call.settings}
    return in_means.union(*(terms.get(used, ()) for used in parameters))


def count_on_axis(
    values: list[float], designs: list[Design], tested: Collection[str]
) -> tuple[str | None, int]:
    """The unit whose number the axis sets, if any; and for any count, the axis's whole step."""
    first, last = designs[0], designs[-1]
    is_whole = all(value.is_integer() and value > 0 for value in values)
    grown = [name for name in first.units if first.units[name].n != last.units[name].n]
    if not is_whole or not (grown or _lengths(first) != _lengths(last)):
        return None, 0
    steps = [1]
    for name in grown:
        sizes = [design.units[name].n for design in (first, last)]
        if isinstance(sizes[0], int) and isinstance(sizes[1], int):
            # As for `n: 2 * per_arm`, where each step of the axis already fills both arms.
            gain = round((sizes[1] - sizes[0]) / (values[-1] - values[0]))
            cycle = last.cycle(name, tested)
            steps.append(cycle // math.gcd(cycle, gain))
    return next(iter(grown), None), reduce(math.lcm, steps)


def _lengths(design: Design) -> list[int | None]:
    return [design.repeats, design.trials, *(len(f.options) for f in design.factors.values())]
