"""The log likelihood and its derivatives, by a fast path or a general kernel. See `Likelihood`."""

import math

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import general
from prestudy.numerics.elementary import exp, log_rising, logistic, softplus
from prestudy.numerics.jit import compiled, in_place, inlined
from prestudy.numerics.records import (
    CONSTANT,
    CUMULATIVE,
    DERIVATIVES,
    FREQUENCY,
    GENERAL,
    NEGBINOMIAL,
    NORMAL,
    OUTCOME,
    POISSON,
    SHAPE,
    SIGMA,
    VALUE,
    Likelihood,
)

# No fast path's third derivative exceeds its second. So a step of up to this length in eta is sure
# to gain, and so is a longer one if it is cut to log(1 + length).
_SAFE_STEP = 1.5


@inlined
def as_logistic(form: int, shape: float) -> tuple[float, float, float]:
    """A term's shift in eta, and the weights of its response and its count in the softplus's."""
    return (-math.log(shape), 1.0, shape) if form == NEGBINOMIAL else (0.0, 0.0, 1.0)


@inlined
def _shape(auxiliary: Floats) -> float:
    return auxiliary[SHAPE] if len(auxiliary) else 1.0


@compiled
def log_terms(likelihood: Likelihood, auxiliary: Floats, eta: Floats) -> float:
    """The part that depends on eta. A normal response's is in its cross products instead."""
    total, response, count = 0.0, likelihood.response, likelihood.count
    if likelihood.form == GENERAL:
        return general.of_terms(likelihood, VALUE, auxiliary, eta).sum()
    if likelihood.form == POISSON:
        for term in range(len(eta)):
            total += response[term] * eta[term] - count[term] * exp(eta[term])
        return total
    shift, of_response, of_count = as_logistic(likelihood.form, _shape(auxiliary))
    for term in range(len(eta)):
        trials = of_response * response[term] + of_count * count[term]
        total += response[term] * (eta[term] + shift) - trials * softplus(eta[term] + shift)
    return total


@in_place
def log_constant(likelihood: Likelihood, auxiliary: Floats) -> float:
    """The rest. The fast paths leave out what depends on the data alone."""
    total, frequencies = 0.0, likelihood.frequencies
    if likelihood.form == GENERAL:
        return _general_constant(likelihood, auxiliary)
    if likelihood.form == NORMAL:
        return -frequencies[FREQUENCY, 0] * math.log(auxiliary[SIGMA])
    if likelihood.form == NEGBINOMIAL:
        for at in range(frequencies.shape[1]):
            outcome, frequency = frequencies[OUTCOME, at], frequencies[FREQUENCY, at]
            total += frequency * log_rising(auxiliary[SHAPE], outcome)[0]
    if likelihood.form == CUMULATIVE:
        for at in range(1, len(auxiliary)):
            if frequencies[FREQUENCY, at]:
                gap = auxiliary[at] - auxiliary[at - 1]
                total += frequencies[FREQUENCY, at] * math.log(-math.expm1(-gap))
    return total


@compiled
def _general_constant(likelihood: Likelihood, auxiliary: Floats) -> float:
    return general.of_terms(likelihood, CONSTANT, auxiliary, likelihood.offset)[0].sum()


@compiled
def derivatives(likelihood: Likelihood, auxiliary: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """Each term's slope and curvature; a normal response's for a sigma of 1."""
    if likelihood.form == GENERAL:
        found = general.of_terms(likelihood, DERIVATIVES, auxiliary, eta)
        return found[0], found[1]
    slopes, curvatures = np.empty(len(eta)), np.empty(len(eta))
    response, count = likelihood.response, likelihood.count
    if likelihood.form == NORMAL:
        for term in range(len(eta)):
            slopes[term], curvatures[term] = response[term] - count[term] * eta[term], count[term]
    elif likelihood.form == POISSON:
        for term in range(len(eta)):
            curvatures[term] = count[term] * exp(eta[term])
            slopes[term] = response[term] - curvatures[term]
    else:
        shift, of_response, of_count = as_logistic(likelihood.form, _shape(auxiliary))
        for term in range(len(eta)):
            trials = of_response * response[term] + of_count * count[term]
            chance = logistic(eta[term] + shift)
            slopes[term] = response[term] - trials * chance
            curvatures[term] = trials * chance * (1 - chance)
    return slopes, curvatures


@inlined
def safe_share(form: int, length: float) -> float:
    """Of a Newton step that moves eta this far, on a fast path."""
    return 1.0 if form == NORMAL or length <= _SAFE_STEP else math.log1p(length) / length


@compiled
def determinant_weights(
    likelihood: Likelihood, auxiliary: Floats, curvatures: Floats, eta: Floats
) -> tuple[Floats, Floats]:
    """And their slopes. They are the curvatures, but lme4 takes the negative binomial's mean."""
    if likelihood.form == GENERAL:
        return curvatures, general.of_terms(likelihood, DERIVATIVES, auxiliary, eta)[2]
    weights, changes = curvatures.copy(), curvatures.copy()
    if likelihood.form == NEGBINOMIAL:
        shape, log_shape = auxiliary[SHAPE], math.log(auxiliary[SHAPE])
        for term in range(len(eta)):
            chance = logistic(eta[term] - log_shape)
            weights[term] = likelihood.count[term] * shape * chance
            changes[term] = weights[term] * (1 - chance)
    elif likelihood.form != POISSON:
        for term in range(len(eta)):
            changes[term] *= 1 - 2 * logistic(eta[term])
    return weights, changes


@compiled
def add_auxiliary_slopes(
    likelihood: Likelihood,
    auxiliary: Floats,
    eta: Floats,
    leverages: Floats,
    followed: Floats,
    by_eta: Floats,
    gradient: Floats,
    information: Floats,
) -> None:
    """The Laplace deviance's slopes in the thresholds or log parameters, and half its Hessian.

    `leverages` are eta's variances, `followed` is the log determinant's slope in each term's score,
    and `by_eta` the deviance's in each term's offset. On the fast path for thresholds, `gradient`
    and `information` already hold their part as columns of the model matrix.
    """
    if likelihood.form == GENERAL:
        general.add_auxiliary_slopes(
            likelihood, auxiliary, eta, leverages, followed, gradient, information
        )
    if likelihood.form == NEGBINOMIAL:
        slope, information[0, 0] = _by_shape(likelihood, auxiliary[SHAPE], eta, leverages, followed)
        gradient[0] = slope - by_eta.sum()
    if likelihood.form == CUMULATIVE:
        _add_gaps(likelihood.frequencies[FREQUENCY], auxiliary, gradient, information)
    if likelihood.is_ordinal:
        return
    for at in range(len(auxiliary)):
        # Where it levels off, the deviance falls like exp(-log shape): its curvature is its slope.
        information[at, at] += abs(gradient[at]) / 2


@in_place
def _by_shape(
    likelihood: Likelihood, shape: float, eta: Floats, leverages: Floats, followed: Floats
) -> tuple[float, float]:
    """The slope in the log shape, but for its shift of eta; and the information."""
    slope, information, log_shape, frequencies = 0.0, 0.0, math.log(shape), likelihood.frequencies
    for term in range(len(eta)):
        log_odds, count = eta[term] - log_shape, likelihood.count[term]
        chance = logistic(log_odds)
        slope += count * (2 * softplus(log_odds) + chance * (leverages[term] - followed[term]))
        information += count * chance**2 / 2
    for at in range(frequencies.shape[1]):
        slope -= 2 * frequencies[FREQUENCY, at] * log_rising(shape, frequencies[OUTCOME, at])[1]
    return shape * slope, information


@in_place
def _add_gaps(
    frequencies: Floats, thresholds: Floats, gradient: Floats, information: Floats
) -> None:
    for upper in range(1, len(thresholds)):
        ratio = 1 / math.expm1(thresholds[upper] - thresholds[upper - 1])
        slope = frequencies[upper] * ratio
        gradient[upper] -= 2 * slope
        gradient[upper - 1] += 2 * slope
        for row in (upper - 1, upper):
            for column in (upper - 1, upper):
                information[row, column] += slope * (1 + ratio) * (1 if row == column else -1)
