"""From unbounded coordinates to the model's parameters, and their priors."""

import math

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics.jit import compiled, in_place
from prestudy.numerics.records import SIGMA, Coordinates

# In the order of `stan/functions/priors.stan`.
PRIOR_KINDS = (
    "flat",
    "normal",
    "student_t",
    "cauchy",
    "exponential",
    "gamma",
    "inv_gamma",
    "lognormal",
)
_FLAT, _NORMAL, _STUDENT, _CAUCHY, _EXPONENTIAL, _GAMMA, _INV_GAMMA, _LOGNORMAL = range(8)
_LOWER_BOUND = 4
# Past this a likelihood has reached its limit, such as a Poisson's, and would lose its digits.
_LARGEST_SHAPE = math.exp(20)


@in_place
def log_prior(priors: Floats, row: int, x: float) -> float:
    """Up to a constant."""
    kind, a, b, c = priors[row, 0], priors[row, 1], priors[row, 2], priors[row, 3]
    if kind == _NORMAL:
        return -0.5 * ((x - a) / b) ** 2
    if kind == _STUDENT:
        return -0.5 * (a + 1) * math.log1p(((x - b) / c) ** 2 / a)
    if kind == _CAUCHY:
        return -math.log1p(((x - a) / b) ** 2)
    if kind == _EXPONENTIAL:
        return -a * x
    if kind == _GAMMA:
        return (a - 1) * math.log(x) - b * x
    if kind == _INV_GAMMA:
        return -(a + 1) * math.log(x) - b / x
    if kind == _LOGNORMAL:
        return -math.log(x) - 0.5 * ((math.log(x) - a) / b) ** 2
    return 0.0


@in_place
def _first_prior(coordinates: Coordinates) -> tuple[int, int]:
    """The first fixed effect with a prior of its own, and what to add to find its row."""
    n_thresholds = len(coordinates.threshold_weights)
    return (1, n_thresholds - 1) if n_thresholds else (0, 0)


@in_place
def log_fixed_prior(coordinates: Coordinates, fixed: Floats, thresholds: Floats) -> float:
    """Of the fixed effects, from their origin, and of any thresholds."""
    origin, priors = coordinates.origin, coordinates.priors
    first, shift = _first_prior(coordinates)
    total = 0.0
    for at in range(first, len(origin)):
        total += log_prior(priors, at + shift, origin[at] + fixed[at])
    for at in range(len(coordinates.threshold_weights)):
        total += log_prior(priors, at, thresholds[at] - origin[0] - fixed[0])
    return total


@compiled
def gaussian_priors(
    coordinates: Coordinates, fixed: Floats, thresholds: Floats
) -> tuple[Floats, Floats]:
    """The precision, and the score at 0, of Gaussians with the priors' slopes at `fixed`."""
    origin, priors = coordinates.origin, coordinates.priors
    first, shift = _first_prior(coordinates)
    precisions, scores = np.zeros(len(origin)), np.zeros(len(origin))
    for row in range(len(origin) + shift):
        is_threshold = row < first + shift
        at = 0 if is_threshold else row - shift
        kind, a, b, c = priors[row, 0], priors[row, 1], priors[row, 2], priors[row, 3]
        if kind == _FLAT:
            continue
        freedom, location, scale = (a, b, c) if kind == _STUDENT else (1.0, a, b)
        # The prior is on brms's threshold, which is this one less the intercept.
        mean = (thresholds[row] - location if is_threshold else location) - origin[at]
        heavy = (freedom + 1) / (freedom * scale**2 + (fixed[at] - mean) ** 2)
        precision = 1 / scale**2 if kind == _NORMAL else heavy
        precisions[at] += precision
        scores[at] += precision * mean
    return precisions, scores


@in_place
def unpack(
    coordinates: Coordinates, has_scale: bool, point: Floats, roots: Floats, auxiliary: Floats
) -> tuple[float, float]:
    """Fill in the roots, relative to sigma, and the auxiliary values.

    Returns sigma or else 1, and the log prior with its Jacobian.
    """
    places, priors, n_sds = coordinates.places, coordinates.priors, len(coordinates.units)
    prior_row = len(coordinates.origin) + _first_prior(coordinates)[1]
    logs, total = point[len(places) :], 0.0
    for at in range(len(logs)):
        total += logs[at]
    if len(coordinates.threshold_weights):
        _place_thresholds(coordinates.threshold_weights, logs, auxiliary)
    else:
        for at in range(len(logs)):
            row, auxiliary[at] = prior_row + n_sds + at, math.exp(logs[at])
            total += log_prior(priors, row, priors[row, _LOWER_BOUND] + auxiliary[at])
            if at or not has_scale:
                auxiliary[at] = min(auxiliary[at], _LARGEST_SHAPE)
    sigma = auxiliary[SIGMA] if has_scale else 1.0

    for at in range(len(places)):
        grouping, row, column = places[at, 0], places[at, 1], places[at, 2]
        grown = math.exp(point[at])
        sinh, cosh = (grown - 1 / grown) / 2, (grown + 1 / grown) / 2
        if at < n_sds:
            sd = coordinates.units[at] * (sinh if coordinates.mirrored[at] else grown)
            roots[grouping, row, row] = sd / sigma
            total += log_prior(priors, prior_row + at, sd)
            total += math.log(cosh) if coordinates.mirrored[at] else point[at]
        else:
            roots[grouping, row, row] /= cosh
            roots[grouping, row, column] = sinh * roots[grouping, row, row]
            total -= 2 * coordinates.shapes[at - n_sds] * math.log(cosh)
    return sigma, total


@in_place
def _place_thresholds(weights: Floats, log_gaps: Floats, thresholds: Floats) -> None:
    thresholds[0], mean = 0.0, 0.0
    for at in range(1, len(weights)):
        thresholds[at] = thresholds[at - 1] + math.exp(log_gaps[at - 1])
        mean += weights[at] * thresholds[at]
    for at in range(len(weights)):
        thresholds[at] -= mean
