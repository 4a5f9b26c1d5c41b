"""How often each goal is met."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from prestudy.model.arithmetic import Floats
from prestudy.study.goals import DEFAULT_LEVEL, ON_INTERVAL, Goal, in_dependency_order
from prestudy.summaries import monte_carlo
from prestudy.summaries.estimates import CellEstimates

COLUMNS = (
    *("goal", "probability", "mcse", "lower", "upper"),
    *("reps", "flagged", "failed", "singular", "probability_if_failed_met"),
    *("is_null", "type_s", "type_s_mcse", "type_m", "type_m_mcse"),
)

# A truth that is computed may miss its bound by rounding error.
_DECIMALS = 12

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
    met: dict[str, np.ndarray] = {}
    for name in in_dependency_order(goals):
        goal = goals[name]
        holds = [~cell.failed, *_conditions(cell, goal), *(met[part] for part in goal.all or ())]
        if goal.any:
            holds.append(np.logical_or.reduce([met[part] for part in goal.any]))
        met[name] = np.logical_and.reduce(holds)
    return {name: met[name] for name in goals}


def power_rows(cell: CellEstimates, goals: Mapping[str, Goal]) -> list[dict[str, Any]]:
    rows = []
    for name, met in goals_met(cell, goals).items():
        goal, counts = goals[name], cell.counts
        if goal.parameter and goal.needs_bayes_factor:
            is_doubtful = (cell.status == "flagged") | cell.has_rough_bayes_factor(goal.parameter)
            counts["flagged"] = int(is_doubtful.sum())
        probability, mcse = monte_carlo.share(met)
        interval = monte_carlo.share_interval(probability, cell.reps)
        values = (name, probability, mcse, *interval, cell.reps, *counts.values())
        values += ((met | cell.failed).mean(), is_null(cell, goal), *_errors(cell, goal, met))
        rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows


def is_null(cell: CellEstimates, goal: Goal) -> bool:
    """Whether any success is a false positive: the goal rules out every replication's truth."""
    if goal.parameter is None:
        return False
    truth = np.round(cell.values("truth", goal.parameter), _DECIMALS)
    agrees = [
        _ON_INTERVAL[name](truth, truth, np.round(value, _DECIMALS))  # type: ignore[call-overload]
        for name, value in goal.conditions.items()
        if name in _ON_INTERVAL
    ]
    agrees += [truth != 0] * bool(goal.bf10_above) + [truth == 0] * bool(goal.bf01_above)
    return (
        not np.logical_and.reduce([~np.isnan(truth), *agrees]).any() and not np.isnan(truth).all()
    )


def _errors(cell: CellEstimates, goal: Goal, met: np.ndarray) -> tuple[float, ...]:
    """Among the successes: the share with the wrong sign, and how far they exaggerate (Gelman &
    Carlin 2014), each with its error. A ratio of means, since a drawn truth can be near 0."""
    if goal.parameter is None or goal.null_value is None or is_null(cell, goal):
        return (np.nan,) * 4
    truth, estimate = (
        cell.values(column, goal.parameter) - goal.null_value for column in ("truth", "estimate")
    )
    truth, estimate = truth[met & (truth != 0)], estimate[met & (truth != 0)]
    return *monte_carlo.share(truth * estimate < 0), *monte_carlo.ratio(abs(estimate), abs(truth))


def _conditions(cell: CellEstimates, goal: Goal) -> list[np.ndarray]:
    if goal.parameter is None:
        return []
    lower, upper = cell.interval(goal.parameter, goal.level or DEFAULT_LEVEL)
    stated = goal.conditions
    holds = [
        _ON_INTERVAL[name](lower, upper, stated[name]) for name in ON_INTERVAL if name in stated
    ]
    for bound, side in ((goal.bf10_above, 1), (goal.bf01_above, -1)):
        if bound:
            holds.append(side * cell.values("log_bf10", goal.parameter) > np.log(bound))
    if goal.sign:
        truth, median = (cell.values(column, goal.parameter) for column in ("truth", "median"))
        holds.append(np.sign(truth) * np.sign(median) > 0)
    return holds
