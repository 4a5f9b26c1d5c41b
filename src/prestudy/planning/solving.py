"""Where on an axis a goal's probability reaches its target.

The curve is cut into stretches where it rises or falls. Each is made monotone, and interpolated in
normal scores, which for a sample size lie nearly on a line in its square root. Cells share their
random numbers, so the interval resamples whole replications. It is widened by what the
interpolation leaves in doubt and, where misses are too rare to resample, to the binomial limits.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri

from prestudy.arrays import Floats
from prestudy.planning.monte_carlo import share_words

_RESAMPLES = 2000
_FINE = np.linspace(0, 1, 33)
_TAIL = 0.025
# With fewer successes or failures, a cell's normal score is little more than a bound.
_FEW = 3
# At the target and in the cell above it: the misses from which on resampling alone is honest.
_ENOUGH_MISSES = 20
# In standard errors: a smaller change of direction is noise.
_CLEAR_TURN = 3.5


@dataclass(frozen=True)
class Axis:
    name: str
    # Rising.
    values: Floats
    # For a count: the axis's step that gives the tested conditions their full shares. Otherwise 0.
    step: int = 0

    def scaled(self, values: Any) -> Any:
        return np.sqrt(values) if self.step else values

    def shown(self, scaled: float, rounding: Any = math.ceil) -> float:
        if not math.isfinite(scaled):
            return math.nan
        if not self.step:
            return float(scaled)
        return self.step * max(rounding(round(scaled**2 / self.step, 9)), 1)


def solve_axis(axis: Axis, met: list[np.ndarray], target: float) -> list[dict[str, Any]]:
    """A row for each place where the curve crosses the target, or one that says why there is none.

    `met` has, for each of the axis's values, which of its replications meet the goal.
    """
    reps = np.array([len(outcomes) for outcomes in met])
    shares = np.array([outcomes.mean() for outcomes in met])
    directions = _directions(axis, shares, reps)
    curves = np.vstack([shares, _resampled(met)])
    for cells, direction in directions:
        _make_monotone(curves[:, cells][:, ::direction], reps[cells][::direction])
    stretches = [_Stretch.of(axis, shares, curves, reps, target, *way) for way in directions]
    if crossing := [one for one in stretches if one.status == "ok"]:
        return [one.answer() for one in crossing]
    # The stretch that comes nearest to the target.
    return [min(stretches, key=lambda one: abs(one.shares[one.nearest] - target)).answer()]


def _directions(axis: Axis, shares: Floats, reps: np.ndarray) -> list[tuple[slice, int]]:
    """The stretches from one clear turn to the next: their cells, and 1 if they rise, else -1."""
    # On this scale a share's standard error is 1 / sqrt(reps), whatever the share.
    angles = 2 * np.arcsin(np.sqrt((shares * reps + 3 / 8) / (reps + 3 / 4)))
    turns, first, direction = [0], 0, 0
    for at in range(1, len(shares)):
        since = np.arange(turns[-1], at)
        changes = (angles[at] - angles[since]) / np.sqrt(1 / reps[at] + 1 / reps[since])
        for new in (1, -1):
            if new != direction and (new * changes).max() > _CLEAR_TURN:
                turns += [int(since[(new * shares[since]).argmin()])] * bool(direction)
                first, direction = first or new, new
                break
    if not first:
        # A larger sample helps. Along an effect that is negative, or along dropout, it falls.
        slope = np.cov(axis.values, shares)[0, 1] if np.ptp(shares) else axis.values[-1]
        first = 1 if axis.step or slope > 0 else -1
    ends = pairwise([*turns, len(shares) - 1])
    return [(slice(start, end + 1), first * (-1) ** at) for at, (start, end) in enumerate(ends)]


def _resampled(met: list[np.ndarray]) -> Floats:
    """Each cell's share, in resamples of the replications; a cell may lack the later ones."""
    generator, totals, start = np.random.default_rng(0), np.zeros((_RESAMPLES, len(met))), 0
    for end in sorted({len(outcomes) for outcomes in met}):
        present = [at for at, outcomes in enumerate(met) if len(outcomes) >= end]
        patterns, counts = np.unique(
            [met[at][start:end] for at in present], axis=1, return_counts=True
        )
        drawn = generator.multinomial(end - start, counts / counts.sum(), _RESAMPLES)
        totals[:, present] += drawn @ patterns.T
        start = end
    return totals / [len(outcomes) for outcomes in met]


def _make_monotone(curves: Floats, reps: np.ndarray) -> None:
    from scipy.optimize import isotonic_regression

    for at in np.flatnonzero((np.diff(curves) < 0).any(axis=1)):
        curves[at] = isotonic_regression(curves[at], weights=reps).x


@dataclass(frozen=True)
class _Stretch:
    """Part of the curve. If it falls, the whole axis is mirrored, so that here it always rises."""

    axis: Axis
    direction: int
    target: float
    # Of the whole axis. The first curve is the observed one made monotone; the rest are resampled.
    x: Floats
    observed: Floats
    curves: Floats
    reps: np.ndarray
    # This stretch's cells among them.
    first: int
    last: int

    @classmethod
    def of(
        cls,
        axis: Axis,
        shares: Floats,
        curves: Floats,
        reps: np.ndarray,
        target: float,
        cells: slice,
        sign: int,
    ) -> "_Stretch":
        x = sign * axis.scaled(axis.values)[::sign]
        first, last = sorted(np.arange(len(x))[::sign][cells][[0, -1]].tolist())
        return cls(
            axis, sign, target, x, shares[::sign], curves[:, ::sign], reps[::sign], first, last
        )

    @property
    def shares(self) -> Floats:
        return self.curves[0]

    @property
    def status(self) -> str:
        if self.shares[self.first] >= self.target:
            return "below_grid"
        return "ok" if self.shares[self.last] >= self.target else "not_reached"

    @cached_property
    def nearest(self) -> int:
        """The first cell that reaches the target, or else the last."""
        short = int((self.shares[self.first : self.last + 1] < self.target).sum())
        return min(self.first + short, self.last)

    def answer(self) -> dict[str, Any]:
        axis, sign, status = self.axis, self.direction, self.status
        smooth, straight = self._crossings(self.curves)
        found, ends = smooth[0], np.quantile(smooth[1:], [_TAIL, 1 - _TAIL], method="inverted_cdf")
        rarer, reps = min(self.target, 1 - self.target), self.reps[self.nearest]
        if min(rarer, 1 - self.shares[self.nearest]) * reps < _ENOUGH_MISSES:
            limits = self._crossings(self._binomial_limits())[0]
            ends = np.array([min(ends[0], limits[0]), max(ends[1], limits[1])])
        ends, advice = self._widened(found, straight[0], ends) if status == "ok" else (ends, "")
        # Even if every replication met the goal, the probability could be below the target.
        if status != "not_reached" and (1 - rarer) ** reps > _TAIL:
            status, found = "too_few_reps", math.nan
            advice = f"set reps to {float(f'{_ENOUGH_MISSES / rarer:.2g}'):.0f} or more"
        elif status != "ok":
            advice = self._outside_advice()
        lower, upper = sorted(ends * sign)
        return {
            "value": axis.shown(found * sign, math.ceil if sign > 0 else math.floor),
            "lower": axis.shown(lower, math.floor),
            "upper": axis.shown(upper),
            "falls": sign < 0,
            "status": status,
            "advice": advice,
            "nearest": axis.values[::sign][self.nearest],
        }

    def _binomial_limits(self) -> Floats:
        """Clopper and Pearson's for each cell: the upper, which cross first, then the lower."""
        hits, misses = self.shares * self.reps, (1 - self.shares) * self.reps
        upper = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - _TAIL), 1)
        return np.array([upper, np.where(hits > 0, betaincinv(hits, misses + 1, _TAIL), 0)])

    def _crossings(self, curves: Floats) -> tuple[Floats, Floats]:
        """For each curve, by monotone cubics and by lines; infinite if outside the stretch."""
        from scipy.interpolate import PchipInterpolator

        x, target, edge = self.x, self.target, 0.5 / self.reps.max()
        scores = ndtri(np.clip(curves, min(edge, target / 2), max(1 - edge, (1 + target) / 2)))
        for at in range(self.first + 2, self.last + 1):
            # A cell without a miss only bounds its score, and must not flatten the curve before it.
            slope = (scores[:, at - 1] - scores[:, at - 2]) / (x[at - 1] - x[at - 2])
            onward = np.maximum(scores[:, at], scores[:, at - 1] + slope * (x[at] - x[at - 1]))
            scores[:, at] = np.where(curves[:, at] == 1, onward, scores[:, at])
        above = self.first + (curves[:, self.first : self.last + 1] < target).sum(axis=1)
        piece = np.clip(above - 1, self.first, self.last - 1)
        width = np.diff(x)[piece]
        cubic = PchipInterpolator(x, scores.T).c[:, piece, np.arange(len(curves))]
        fine = np.polyval(cubic[..., None], width[:, None] * _FINE)
        smooth = np.array([np.interp(ndtri(target), curve, _FINE) for curve in fine])
        straight = (ndtri(target) - fine[:, 0]) / np.maximum(fine[:, -1] - fine[:, 0], 1e-12)
        outside = np.select([above == self.first, above > self.last], [-np.inf, np.inf])
        return x[piece] + width * smooth + outside, x[piece] + width * straight + outside

    def _widened(self, found: float, straight: float, ends: Floats) -> tuple[Floats, str]:
        """The interval with the interpolation's doubt, and what would narrow it."""
        x, above, name = self.x, self.nearest, self.axis.name
        sampling = np.ptp(ends.clip(x[self.first], x[self.last])) / 2
        doubt = abs(found - straight) if len(x) > 2 else 0.04 * (x[1] - x[0])
        first, last = found + np.array([-1, 1]) * np.hypot(ends - found, doubt)
        hits, misses = self.shares * self.reps, (1 - self.shares) * self.reps
        first = min(first, x[above - 1]) if misses[above] < _FEW else first
        last = max(last, x[above]) if hits[above - 1] < _FEW else last
        # Where the curve turns, so does the doubt about this crossing end.
        first = max(first, x[self.first]) if self.first > 0 else first
        last = min(last, x[self.last]) if self.last < len(x) - 1 else last
        advice = ""
        if min(hits[above - 1], misses[above]) < _FEW or doubt > sampling:
            if between := self._listed(np.linspace(x[above - 1], x[above], 4)[1:-1]):
                advice = f"the grid is coarse here; add {between} to grid.{name}"
        elif not np.isfinite([first, last]).all():
            advice = f"the interval runs past the grid; add a value beyond it to grid.{name}"
        return np.array([first, last]), advice

    def _outside_advice(self) -> str:
        x, at, is_enough = self.x, self.nearest, self.status == "below_grid"
        if not self.axis.step:
            # Along an effect, the best or worst cell may be inside the grid without a clear turn.
            margins = np.abs(self.observed - self.target)
            ties = np.flatnonzero(margins == margins.min())
            at = at if len(ties) > 1 and x[0] * x[-1] >= 0 else ties[np.abs(x[ties]).argmin()]
        value = self.axis.values[:: self.direction][at]
        probability = share_words(self.observed[at], self.reps[at])
        said = f"at {value:g} the goal is met in {'' if is_enough else 'only '}{probability}"
        if at != (0 if is_enough else len(x) - 1):
            return said
        if self.axis.step and self.direction > 0:
            wanted = x[at] * np.sqrt([0.25, 0.5] if is_enough else [2, 4])
            # With one unit in each condition, nothing shows how units vary.
            wanted = wanted[wanted**2 > self.axis.step + 0.5]
        else:
            wanted = x[at] + np.ptp(x) * np.array([-0.5, -0.25] if is_enough else [0.5, 1])
            # An effect or an SD is halved instead of taken past 0.
            wanted = x[at] * np.array([0.25, 0.5]) if (x[at] * wanted <= 0).any() else wanted
        # Beyond a 0 at the end of the axis, an SD or a share would be impossible.
        listed = self._listed(wanted) if x[at] else ""
        return said + f"; add {listed} to grid.{self.axis.name}" * bool(listed)

    def _listed(self, places: Floats) -> str:
        """Those that the grid lacks."""
        axis, digits = self.axis, 9 if self.axis.step else 3
        values = {float(f"{axis.shown(place * self.direction):.{digits}g}") for place in places}
        return " and ".join(f"{value:.9g}" for value in sorted(values - set(axis.values)))
