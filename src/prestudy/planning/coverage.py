"""Whether a goal is met by intervals that miss the truth more often than they claim."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc

from prestudy.planning.estimates import CellEstimates
from prestudy.planning.monte_carlo import share_interval
from prestudy.study.goals import DEFAULT_LEVEL, ON_INTERVAL, Goal, leaves

COLUMNS = ("coverage", "coverage_mcse", "interval_level", "too_liberal")

# Bradley's (1978) liberal criterion: a test is sound up to this multiple of its stated error rate.
_TOLERATED = 1.5
# A multiple that must be ruled out before a test is called sound.
GRAVE = 2.0
# The share of runs in which exact intervals would still be called too liberal.
_FALSE_ALARMS = 0.002


class Misses(NamedTuple):
    """Shares of one parameter's intervals."""

    # Those that miss the truth, and those that should.
    share: float
    claimed: float
    # Likewise for the side that helps to meet the goal. A prior that shrinks an effect makes its
    # intervals miss too, but on the other side.
    helpful: float
    helpful_claimed: float
    intervals: float

    @property
    def is_tolerable(self) -> bool:
        return (
            self.share <= _TOLERATED * self.claimed
            or self.helpful <= _TOLERATED * self.helpful_claimed
        )

    @property
    def most(self) -> float:
        """The upper end of the share's 95% interval."""
        return share_interval(self.share, self.intervals)[1]

    @property
    def is_clearly_sound(self) -> bool:
        return self.share <= _TOLERATED * self.claimed and self.most <= GRAVE * self.claimed

    @property
    def is_too_liberal(self) -> bool:
        if self.is_tolerable:
            return False
        missed = self.share * self.intervals
        by_chance = betainc(missed, self.intervals - missed + 1, self.claimed)
        return bool(by_chance < _FALSE_ALARMS)

    def towards(self, other: "Misses", weight: float) -> "Misses":
        """Between two cells. They share their random numbers, so their counts do not add up."""
        return Misses(*((1 - weight) * np.array(self) + weight * np.array(other)))


def goal_misses(
    cell: CellEstimates, goals: Mapping[str, Goal], name: str, exact: Collection[str]
) -> dict[str, Misses]:
    """Of the goal and those that it joins, as far as they are judged by an interval.

    `exact` are the parameters whose truth is known to be what the model estimates.
    """
    parts = {leaf: goals[leaf] for leaf in leaves(goals, name)}
    found = {leaf: _misses(cell, goal, goal.parameter in exact) for leaf, goal in parts.items()}
    return {leaf: misses for leaf, misses in found.items() if misses}


def coverage_columns(misses: Iterable[Misses]) -> dict[str, Any]:
    """Of the worst."""
    worst = max(misses, key=lambda m: (m.is_too_liberal, m.share / m.claimed), default=None)
    if worst is None:
        return dict.fromkeys(COLUMNS, np.nan) | {"too_liberal": False}
    error = np.sqrt(worst.share * (1 - worst.share) / worst.intervals)
    values = (1 - worst.share, error, round(1 - worst.claimed, 9), worst.is_too_liberal)
    return dict(zip(COLUMNS, values, strict=True))


def _misses(cell: CellEstimates, goal: Goal, is_exact: bool) -> Misses | None:
    if goal.parameter is None or goal.conditions.keys().isdisjoint(ON_INTERVAL):
        return None
    level, truth = goal.level or DEFAULT_LEVEL, cell.values("truth", goal.parameter)
    lower, upper = cell.interval(goal.parameter, level)
    truth = truth if is_exact else np.nan_to_num(truth)
    known = ~np.isnan(truth + lower + upper)
    if not known.any():
        return None
    if not is_exact:
        # Bias-eliminated coverage (Morris et al. 2019) still shows intervals that are too narrow.
        truth = truth + np.median((cell.values("median", goal.parameter) - truth)[known])
    over, under = (lower > truth)[known], (upper < truth)[known]
    side = _helpful_side(goal, truth[known])
    helpful = (over & (side >= 0)) | (under & (side <= 0))
    sides = np.where(side == 0, 2, 1).mean()
    return Misses(
        (over | under).mean(), 1 - level, helpful.mean(), sides * (1 - level) / 2, known.sum()
    )


def _helpful_side(goal: Goal, truth: np.ndarray) -> np.ndarray:
    """1 where an interval that lies too high helps to meet the goal, -1 for too low, 0 for both."""
    if goal.inside or goal.width_below:
        return np.zeros(len(truth))
    if goal.outside or goal.excludes is not None:
        return np.sign(truth - np.mean(goal.outside or goal.excludes or 0.0))
    return np.full(len(truth), int(goal.above is not None) - int(goal.below is not None))
