"""How often each goal is met."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from prestudy.arrays import Floats
from prestudy.planning import monte_carlo
from prestudy.planning.estimates import CellEstimates
from prestudy.study.goals import DEFAULT_LEVEL, ON_INTERVAL, Goal, in_dependency_order, leaves

COLUMNS = (
    *("goal", "probability", "mcse", "lower", "upper"),
    *("reps", "flagged", "failed", "singular", "probability_if_failed_met"),
    *("is_null", "type_s", "type_s_mcse", "type_m", "type_m_mcse"),
    *("unjudged", "probability_unflagged", "probability_unflagged_mcse", "cannot_fit"),
)

MAX_FAILED_SHARE = 0.1

# From the interval's two ends and the condition's value.
_ON_INTERVAL: dict[str, Callable[[Floats, Floats, Any], np.ndarray]] = {
    "above": lambda lower, _, bound: lower > bound,
    "below": lambda _, upper, bound: upper < bound,
    "excludes": lambda lower, upper, value: (lower > value) | (upper < value),
    "inside": lambda lower, upper, ends: (lower > ends[0]) & (upper < ends[1]),
    "outside": lambda lower, upper, ends: (upper < ends[0]) | (lower > ends[1]),
    "width_below": lambda lower, upper, width: upper - lower < width,
}


def needs_quantiles(goals: Mapping[str, Goal]) -> bool:
    return any(goal.level not in (None, DEFAULT_LEVEL) for goal in goals.values())


def goals_met(cell: CellEstimates, goals: Mapping[str, Goal]) -> dict[str, np.ndarray]:
    """For each goal, which replications meet it. A failed fit meets none."""
    return _joined(goals, lambda goal: [~cell.failed, *_conditions(cell, goal)])


def goals_true(cell: CellEstimates, goals: Mapping[str, Goal]) -> dict[str, np.ndarray]:
    """For each goal, in which replications what it concludes is true, or not known to be false."""
    return _joined(goals, lambda goal: [_is_true(cell, goal)])


def interval_meets(goal: Goal, lower: Floats, upper: Floats) -> list[np.ndarray]:
    """For each of the goal's conditions on its interval."""
    stated = goal.conditions
    return [
        _ON_INTERVAL[name](lower, upper, stated[name]) for name in ON_INTERVAL if name in stated
    ]


def cannot_fit(cell: CellEstimates) -> str:
    """The commonest cause, if more of the cell's fits fail than a power estimate can bear."""
    if cell.failed.mean() <= MAX_FAILED_SHARE:
        return ""
    return Counter(cell.by_replication("reason")[cell.failed]).most_common(1)[0][0]


def power_rows(cell: CellEstimates, goals: Mapping[str, Goal]) -> list[dict[str, Any]]:
    are_true = goals_true(cell, goals)
    might_meet = _joined(goals, lambda goal: [~cell.failed, _may_hold(cell, goal)])
    rows = []
    for name, met in goals_met(cell, goals).items():
        flagged, is_null = _flagged(cell, goals, name), not are_true[name].any()
        counts = cell.counts | {"flagged": int(flagged.sum())}
        probability, mcse = monte_carlo.share(met)
        interval = monte_carlo.share_interval(probability, cell.reps)
        errors = (np.nan,) * 4 if is_null else _errors(cell, goals[name], met)
        values = (name, probability, mcse, *interval, cell.reps, *counts.values())
        values += ((met | cell.failed).mean(), is_null, *errors)
        values += (int((might_meet[name] & ~met).sum()), *monte_carlo.share(met & ~flagged))
        rows.append(dict(zip(COLUMNS, (*values, cannot_fit(cell)), strict=True)))
    return rows


def _joined(
    goals: Mapping[str, Goal], conditions_of: Callable[[Goal], list[np.ndarray]]
) -> dict[str, np.ndarray]:
    """Where each goal's own conditions hold, and those of the goals that it joins."""
    found: dict[str, np.ndarray] = {}
    for name in in_dependency_order(goals):
        goal = goals[name]
        holds = [*conditions_of(goal), *(found[part] for part in goal.all or ())]
        if goal.any:
            holds.append(np.logical_or.reduce([found[part] for part in goal.any]))
        found[name] = np.logical_and.reduce(holds)
    return {name: found[name] for name in goals}


def _conditions(cell: CellEstimates, goal: Goal) -> list[np.ndarray]:
    if goal.parameter is None:
        return []
    holds = interval_meets(goal, *cell.interval(goal.parameter, goal.level or DEFAULT_LEVEL))
    for bound, side in ((goal.bf10_above, 1), (goal.bf01_above, -1)):
        if bound:
            holds.append(side * cell.values("log_bf10", goal.parameter) > np.log(bound))
    if goal.sign:
        truth, median = (cell.values(column, goal.parameter) for column in ("truth", "median"))
        holds.append(np.sign(truth) * np.sign(median) > 0)
    return holds


def _may_hold(cell: CellEstimates, goal: Goal) -> np.ndarray:
    """Whether its own conditions hold, or the fit lacks a number that they need."""
    if goal.parameter is None:
        return np.ones(cell.reps, dtype=bool)
    needed = ["lower", "upper"] * bool(goal.conditions.keys() & set(ON_INTERVAL))
    needed += ["log_bf10"] * goal.needs_bayes_factor + ["truth", "median"] * bool(goal.sign)
    is_lacking = np.isnan([cell.values(column, goal.parameter) for column in needed]).any(axis=0)
    return is_lacking | np.logical_and.reduce(_conditions(cell, goal))


def _is_true(cell: CellEstimates, goal: Goal) -> np.ndarray:
    if goal.parameter is None:
        return np.ones(cell.reps, dtype=bool)
    truth, rounding = cell.values("truth", goal.parameter), cell.rounding(goal.parameter)
    is_zero = np.abs(truth) <= rounding
    holds = interval_meets(goal, truth - rounding, truth + rounding)
    holds += [~is_zero] * bool(goal.bf10_above or goal.sign) + [is_zero] * bool(goal.bf01_above)
    is_unknown = np.isnan(truth)
    return is_unknown if is_unknown.all() else ~is_unknown & np.logical_and.reduce(holds)


def _flagged(cell: CellEstimates, goals: Mapping[str, Goal], name: str) -> np.ndarray:
    """For a goal on a Bayes factor, a rough one counts as flagged too."""
    parts = (goals[leaf] for leaf in leaves(goals, name))
    rough = [cell.has_rough_bayes_factor(str(g.parameter)) for g in parts if g.needs_bayes_factor]
    return np.logical_or.reduce([cell.status == "flagged", *rough])


def _errors(cell: CellEstimates, goal: Goal, met: np.ndarray) -> tuple[float, ...]:
    """Among the successes: the share with the wrong sign, and how far they exaggerate (Gelman &
    Carlin 2014), each with its error. A ratio of means, since a drawn truth can be near 0."""
    if goal.parameter is None or goal.null_value is None:
        return (np.nan,) * 4
    truth, estimate = (
        cell.values(column, goal.parameter) - goal.null_value for column in ("truth", "estimate")
    )
    # A truth that is 0 or unknown has no sign.
    counted = met & (np.abs(truth) > 0)
    truth, estimate = truth[counted], estimate[counted]
    return *monte_carlo.share(truth * estimate < 0), *monte_carlo.ratio(abs(estimate), abs(truth))
