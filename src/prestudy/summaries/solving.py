"""Where on an axis a goal's probability reaches its target.

The probabilities are made monotone, and interpolated as normal scores, which for a sample size lie
nearly on a line in its square root. Cells share their random numbers, so the interval resamples
whole replications. It is widened by what the interpolation itself leaves in doubt.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from prestudy.model.arithmetic import Floats

_RESAMPLES = 2000
_FINE = np.linspace(0, 1, 33)
# With fewer successes or failures, a cell's normal score is little more than a bound.
_FEW = 3


@dataclass(frozen=True)
class Axis:
    name: str
    # Rising.
    values: Floats
    # For a count: the axis's step that gives every condition its full share. Otherwise 0.
    step: int = 0

    def scaled(self, values: Any) -> Any:
        return np.sqrt(values) if self.step else values

    def shown(self, scaled: float, rounding: Any = math.ceil) -> float:
        if not math.isfinite(scaled):
            return math.nan
        return self.step * rounding(round(scaled**2 / self.step, 9)) if self.step else float(scaled)


def solve_axis(axis: Axis, met: list[np.ndarray], target: float) -> dict[str, Any]:
    """`met` has, for each of the axis's values, which of its replications meet the goal."""
    reps = np.array([len(own) for own in met])
    shares = np.array([own.mean() for own in met])
    x = axis.scaled(axis.values)
    # Along an effect that is negative, or along dropout, the probability falls.
    is_rising = not _clearly_falls(shares, reps) if axis.step else np.cov(x, shares)[0, 1] > 0
    is_rising = is_rising or (np.ptp(shares) == 0 and axis.values[-1] > 0)
    order = slice(None, None, 1 if is_rising else -1)
    x, reps, shares = x[order] * order.step, reps[order], shares[order]
    curves = _monotone(np.vstack([shares, _resampled(met[order])]), reps)
    smooth, straight = _crossings(x, curves, reps, target)

    found, (first, last) = smooth[0], np.quantile(smooth[1:], [0.025, 0.975], method="inverted_cdf")
    status = "ok" if math.isfinite(found) else "below_grid" if found < 0 else "not_reached"
    advice = _outside_advice(axis, x, order.step, curves[0], status)
    if status == "ok":
        above = int(np.searchsorted(x, found).clip(1))
        sampling = (min(last, x[-1]) - max(first, x[0])) / 2
        doubt = abs(found - straight[0]) if len(x) > 2 else 0.04 * (x[1] - x[0])
        first, last = (
            found - math.hypot(found - first, doubt),
            found + math.hypot(last - found, doubt),
        )
        counts = (curves[0] * reps)[above - 1], ((1 - curves[0]) * reps)[above]
        first = min(first, x[above - 1]) if counts[1] < _FEW else first
        last = max(last, x[above]) if counts[0] < _FEW else last
        if min(counts) < _FEW or doubt > sampling:
            inner = np.linspace(x[above - 1], x[above], 4)[1:-1]
            if between := _listed(axis, inner * order.step):
                advice = f"the grid is coarse here; add {between} to grid.{axis.name}"
        elif not math.isfinite(first + last):
            advice = f"the interval runs past the grid; add a value beyond it to grid.{axis.name}"
    if (curves[0] - shares).max() > 4 * math.sqrt(0.25 / reps.min()):
        advice = f"the probability both rises and falls along {axis.name}; keep it to one side"
    lower, upper = sorted((first * order.step, last * order.step))
    return {
        "value": axis.shown(found * order.step, math.ceil if is_rising else math.floor),
        "lower": axis.shown(lower, math.floor),
        "upper": axis.shown(upper),
        "falls": not is_rising,
        "status": status,
        "advice": advice,
    }


def _clearly_falls(shares: Floats, reps: np.ndarray) -> bool:
    return bool(shares[0] - shares[-1] > 3 * math.sqrt(0.25 / reps[0] + 0.25 / reps[-1]))


def _resampled(met: list[np.ndarray]) -> Floats:
    """Each cell's share, in resamples of the replications; a cell may lack the later ones."""
    generator, totals, start = np.random.default_rng(0), np.zeros((_RESAMPLES, len(met))), 0
    for end in sorted({len(own) for own in met}):
        present = [at for at, own in enumerate(met) if len(own) >= end]
        patterns, counts = np.unique(
            [met[at][start:end] for at in present], axis=1, return_counts=True
        )
        drawn = generator.multinomial(end - start, counts / counts.sum(), _RESAMPLES)
        totals[:, present] += drawn @ patterns.T
        start = end
    return totals / [len(own) for own in met]


def _monotone(curves: Floats, reps: np.ndarray) -> Floats:
    from scipy.optimize import isotonic_regression

    for curve in curves:
        if (np.diff(curve) < 0).any():
            curve[:] = isotonic_regression(curve, weights=reps).x
    return curves


def _crossings(x: Floats, curves: Floats, reps: np.ndarray, target: float) -> tuple[Floats, Floats]:
    """For each curve, by monotone cubics and by lines; infinite if outside the grid."""
    from scipy.interpolate import PchipInterpolator

    scores = ndtri(
        np.clip(
            curves, min(0.5 / reps.max(), target / 2), max(1 - 0.5 / reps.max(), (1 + target) / 2)
        )
    )
    above, rows = (curves < target).sum(axis=1), np.arange(len(curves))
    piece = np.clip(above - 1, 0, len(x) - 2)
    width = np.diff(x)[piece]
    cubic = PchipInterpolator(x, scores.T).c[:, piece, rows]
    fine = np.polyval(cubic[..., None], width[:, None] * _FINE)
    smooth = np.array([np.interp(ndtri(target), own, _FINE) for own in fine])
    straight = (ndtri(target) - fine[:, 0]) / np.maximum(fine[:, -1] - fine[:, 0], 1e-12)
    outside = np.where(above == 0, -np.inf, np.where(above == len(x), np.inf, 0))
    return x[piece] + width * smooth + outside, x[piece] + width * straight + outside


def _outside_advice(axis: Axis, x: Floats, sign: int, curve: Floats, status: str) -> str:
    if status == "ok":
        return ""
    span = x[-1] - x[0]
    if status == "below_grid":
        wanted = (
            x[0] * np.sqrt([0.25, 0.5])
            if axis.step and sign > 0
            else x[0] - span * np.array([0.5, 0.25])
        )
        # An effect or an SD is halved instead of taken past 0.
        wanted = x[0] * np.array([0.25, 0.5]) if x[0] > 0 >= wanted[0] else wanted
        said = f"even {axis.values[::sign][0]:g} has a probability of {curve[0]:.2f}"
    else:
        wanted = (
            x[-1] * np.sqrt([2, 4]) if axis.step and sign > 0 else x[-1] + span * np.array([0.5, 1])
        )
        wanted = x[-1] * np.array([0.5, 0.25]) if x[-1] < 0 <= wanted[1] else wanted
        said = f"at {axis.values[::sign][-1]:g} the probability is only {curve[-1]:.2f}"
    # Beyond a 0 at the end of the axis, an SD or a share would be impossible.
    at_zero = not x[0 if status == "below_grid" else -1]
    listed = "" if at_zero else _listed(axis, wanted * sign)
    return said + f"; add {listed} to grid.{axis.name}" * bool(listed)


def _listed(axis: Axis, scaled: Floats) -> str:
    values = {float(f"{axis.shown(value):.{9 if axis.step else 3}g}") for value in scaled}
    return " and ".join(f"{value:.9g}" for value in sorted(values - set(axis.values)))
