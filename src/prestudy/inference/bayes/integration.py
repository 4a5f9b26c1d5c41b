"""Many one-dimensional integrals at once, on the log scale."""

from collections.abc import Callable
from functools import cache

import numpy as np

from prestudy.arrays import Floats

# Takes points with one more axis, in front, than its own arrays have.
LogDensity = Callable[[Floats], Floats]

_MOST_STEPS = 200
_LONGEST_STEP = 3.0
# What lies this far below the peak, in log, is left out.
_DEPTH = 21.0
_LADDER = np.array([1.5, 6.3, 13, 40, 400])


def log_integral(
    log_density: LogDensity,
    start: Floats,
    scale: Floats,
    bounds: tuple[float, float] = (-np.inf, np.inf),
    nodes: int = 20,
) -> Floats:
    """Of a density that is about log-concave, and is also defined a little beyond its bounds.

    Gauss-Legendre quadrature on each side of the peak, out to where the density has died away.
    """
    peak, height, scale = _find_peak(log_density, np.clip(start, *bounds), scale, bounds)
    places, weights = _gauss_legendre(nodes)
    total = np.zeros(peak.shape)
    for side, bound in zip((-1, 1), bounds, strict=True):
        distances = np.multiply.outer(_LADDER, scale)
        drops = np.fmax(height - log_density(peak + side * distances), 1e-3)
        # Past any point, a concave function falls at least as fast as it has so far.
        reach = np.minimum(
            (distances * np.maximum(1, _DEPTH / drops)).min(axis=0), abs(bound - peak)
        )
        values = np.exp(log_density(peak + side * np.multiply.outer(places, reach)) - height)
        total += reach * np.tensordot(weights, values, 1)
    return height + np.log(total)


def _find_peak(
    log_density: LogDensity, x: Floats, scale: Floats, bounds: tuple[float, float]
) -> tuple[Floats, Floats, Floats]:
    """Its place, height and width, by Newton steps that stay within a shrinking bracket."""
    below, above = np.full(x.shape, -np.inf), np.full(x.shape, np.inf)
    for count in range(_MOST_STEPS):
        nudge = 0.05 * scale
        left, height, right = log_density(np.array([x - nudge, x, x + nudge]))
        slope = (right - left) / (2 * nudge)
        curvature = np.fmax((2 * height - left - right) / nudge**2, 0.1 / scale**2)
        below, above = np.where(slope > 0, x, below), np.where(slope < 0, x, above)
        longest = _LONGEST_STEP * (1 + count)
        target = np.clip(x + np.clip(slope / curvature, -longest, longest), *bounds)
        width = (curvature + slope**2 * (target == x)) ** -0.5
        # Each integral stops by itself, so that its result does not depend on the others.
        is_done = (np.abs(target - x) < 0.2 * width) & (scale < 5 * width)
        if is_done.all():
            break
        with np.errstate(invalid="ignore"):
            target = np.where((target < below) | (target > above), (below + above) / 2, target)
        x, scale = np.where(is_done, x, target), np.where(is_done, scale, width)
    return x, height, width


@cache
def _gauss_legendre(nodes: int) -> tuple[Floats, Floats]:
    places, weights = np.polynomial.legendre.leggauss(nodes)
    return (places + 1) / 2, weights / 2


def softplus(x: Floats) -> Floats:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
