"""The likelihood in the linear predictor, and the penalised Newton step that all engines take."""

import math

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics.elementary import exp, log_rising, logistic, softplus
from prestudy.numerics.elimination import assemble, eliminate, solve_fixed, substitute
from prestudy.numerics.jit import compiled, entry_point, in_place
from prestudy.numerics.records import (
    CUMULATIVE,
    NEGBINOMIAL,
    NORMAL,
    POISSON,
    Entries,
    Likelihood,
    Tiers,
    Workspace,
)

# No kernel's third derivative exceeds its second. So a step of up to this length in the linear
# predictor is sure to gain, and so is a longer one if it is cut to log(1 + length).
_SAFE_STEP = 1.5
_STRETCH = 256


@compiled
def predict(entries: Entries, offset: Floats, x: Floats) -> Floats:
    eta, values, unknowns = offset.copy(), entries.values, entries.unknowns
    # A term has too few entries for an inner loop; a stretch of terms stays in the cache.
    for first in range(0, len(eta), _STRETCH):
        for entry in range(values.shape[1]):
            for term in range(np.uint64(first), np.uint64(min(first + _STRETCH, len(eta)))):
                eta[term] += values[term, entry] * x[unknowns[term, entry]]
    return eta


@compiled
def collect(entries: Entries, per_term: Floats, size: int) -> Floats:
    """The transposed model matrix times a vector."""
    totals = np.zeros(size)
    for term in range(len(per_term)):
        for entry in range(entries.values.shape[1]):
            totals[entries.unknowns[term, entry]] += entries.values[term, entry] * per_term[term]
    return totals


@compiled
def counts_at(likelihood: Likelihood, shape: float) -> Floats:
    if likelihood.kind != NEGBINOMIAL:
        return likelihood.count
    counts = np.empty(len(likelihood.count))
    for term in range(len(counts)):
        counts[term] = likelihood.linear[term] + likelihood.count[term] * shape
    return counts


@compiled
def log_terms(likelihood: Likelihood, counts: Floats, eta: Floats) -> float:
    """Not for a normal response."""
    total, linear = 0.0, likelihood.linear
    if likelihood.kind == POISSON:
        for term in range(len(eta)):
            total += linear[term] * eta[term] - counts[term] * exp(eta[term])
    else:
        for term in range(len(eta)):
            total += linear[term] * eta[term] - counts[term] * softplus(eta[term])
    return total


@in_place
def log_tallies(likelihood: Likelihood, cuts: Floats) -> float:
    """The rest of the log likelihood, which depends on the cut points alone."""
    total = 0.0
    if likelihood.kind == NEGBINOMIAL:
        shape = math.exp(cuts[0])
        for at in range(len(likelihood.tally_value)):
            total += likelihood.tally_count[at] * log_rising(shape, likelihood.tally_value[at])[0]
    if likelihood.kind == CUMULATIVE:
        for at in range(1, len(cuts)):
            if likelihood.tally_count[at]:
                total += likelihood.tally_count[at] * math.log(-math.expm1(cuts[at - 1] - cuts[at]))
    return total


@compiled
def derivatives(likelihood: Likelihood, counts: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """Each term's slope, and its negative curvature."""
    slopes, curvatures, linear = np.empty(len(eta)), np.empty(len(eta)), likelihood.linear
    if likelihood.kind == NORMAL:
        for term in range(len(eta)):
            slopes[term], curvatures[term] = linear[term] - counts[term] * eta[term], counts[term]
    elif likelihood.kind == POISSON:
        for term in range(len(eta)):
            curvatures[term] = counts[term] * exp(eta[term])
            slopes[term] = linear[term] - curvatures[term]
    else:
        for term in range(len(eta)):
            chance = logistic(eta[term])
            slopes[term] = linear[term] - counts[term] * chance
            curvatures[term] = counts[term] * chance * (1 - chance)
    return slopes, curvatures


@entry_point
def expand(entries: Entries, likelihood: Likelihood, x: Floats) -> tuple[Floats, Floats]:
    """`derivatives` at `x`."""
    eta = predict(entries, likelihood.offset, x)
    return derivatives(likelihood, counts_at(likelihood, math.exp(x[-2])), eta)


@compiled
def newton_step(
    tiers: Tiers,
    work: Workspace,
    entries: Entries,
    likelihood: Likelihood,
    roots: Floats,
    expansion: tuple[Floats, Floats],
    prior: tuple[Floats, Floats],
    x: Floats,
    eta: Floats,
) -> tuple[float, float, float]:
    """Move `x`, and its linear predictor `eta`, towards the mode.

    `expansion` is from `derivatives`. `prior` has the precision and the pull at 0 of the Gaussian
    prior of each fixed effect that is free to move. Returns how far the step would move `eta`
    before any shortening, the result of `eliminate`, and the standardised effects' sum of squares.
    """
    slopes, curvatures = expansion
    pulls = np.empty(len(eta))
    for term in range(len(eta)):
        pulls[term] = slopes[term] + curvatures[term] * (eta[term] - likelihood.offset[term])
    assemble(tiers, entries, curvatures, pulls, likelihood.squares, work.matrix)
    log_root = eliminate(tiers, work, roots)
    target, standardised = x.copy(), np.zeros(len(x))
    solve_fixed(tiers, work, prior, 1.0, standardised, target)
    substitute(tiers, work, roots, target, standardised)

    reached, bits = predict(entries, likelihood.offset, target), 0
    for term in range(len(eta)):
        # As bits, distances keep their order, NaN is largest, and the loop vectorises.
        bits = max(bits, int(np.float64(abs(reached[term] - eta[term])).view(np.int64)))
    length = np.int64(bits).view(np.float64)
    is_safe = likelihood.kind == NORMAL or length <= _SAFE_STEP
    share = 1.0 if is_safe else math.log1p(length) / length
    for term in range(len(eta)):
        eta[term] += share * (reached[term] - eta[term])
    for at in range(len(x)):
        x[at] += share * (target[at] - x[at])
    return length, log_root, np.dot(standardised, standardised)
