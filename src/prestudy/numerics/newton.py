"""The penalised Newton step (lme4's PIRLS) that all engines take."""

import math
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.elimination import assemble, eliminate, solve_fixed, substitute
from prestudy.numerics.jit import compiled, entry_point, in_place
from prestudy.numerics.likelihood import derivatives, log_terms, safe_share
from prestudy.numerics.records import GENERAL, SIGMA, Entries, Likelihood, Strata, Workspace

# Three-point Gauss-Hermite quadrature, to average over the uncertainty in a linear predictor.
_NODES = ((-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6))
# A step this short, in sigmas or else on the link's scale, is within the quadratic's reach.
CLOSE = 0.05
_MOST_HALVINGS = 30
# Of a term's squared slope: what stands in for a curvature that is not positive.
_LEAST_CURVATURE = 0.02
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


class Expansion(NamedTuple):
    """A quadratic approximation of each term's log likelihood, times sigma²."""

    slopes: Floats
    curvatures: Floats
    # Where it was made: eta was averaged over with SDs of `sigma * spreads`, if there are any.
    auxiliary: Floats
    spreads: Floats
    sigma: float


@compiled
def expand(
    likelihood: Likelihood, auxiliary: Floats, eta: Floats, spreads: Floats, sigma: float
) -> Expansion:
    if not len(spreads):
        slopes, curvatures = derivatives(likelihood, auxiliary, eta)
        return Expansion(slopes, curvatures, auxiliary, spreads, sigma)
    slopes, curvatures = np.zeros(len(eta)), np.zeros(len(eta))
    scale = sigma**2 if likelihood.form == GENERAL else 1.0
    for node, weight in _NODES:
        at_node = derivatives(likelihood, auxiliary, _moved(eta, node * sigma, spreads))
        stacks.add_multiple(slopes, scale * weight, at_node[0])
        stacks.add_multiple(curvatures, scale * weight, at_node[1])
    return Expansion(slopes, curvatures, auxiliary, spreads, sigma)


@compiled
def mean_log_terms(
    likelihood: Likelihood, auxiliary: Floats, eta: Floats, spreads: Floats, sigma: float
) -> float:
    """What `expand` approximates, without the factor sigma²."""
    if not len(spreads):
        return log_terms(likelihood, auxiliary, eta)
    total = 0.0
    for node, weight in _NODES:
        total += weight * log_terms(likelihood, auxiliary, _moved(eta, node * sigma, spreads))
    return total


@compiled
def _moved(eta: Floats, factor: float, direction: Floats) -> Floats:
    moved = eta.copy()
    stacks.add_multiple(moved, factor, direction)
    return moved


@in_place
def make_concave(expansion: Expansion) -> bool:
    """Whether it was not: an outlier's log density bends upwards, and a step could go uphill."""
    slopes, curvatures, was_convex = expansion.slopes, expansion.curvatures, False
    for term in range(len(slopes)):
        if curvatures[term] < 0:
            curvatures[term] = _LEAST_CURVATURE * (slopes[term] / expansion.sigma) ** 2
            was_convex = True
    return was_convex


@entry_point
def expand_at(entries: Entries, likelihood: Likelihood, auxiliary: Floats, x: Floats) -> Expansion:
    """With no curvature negative."""
    eta = predict(entries, likelihood.offset, x)
    expansion = expand(likelihood, auxiliary, eta, np.empty(0), 1.0)
    make_concave(expansion)
    return expansion


@compiled
def newton_step(
    strata: Strata,
    work: Workspace,
    entries: Entries,
    likelihood: Likelihood,
    roots: Floats,
    expansion: Expansion,
    prior: tuple[Floats, Floats],
    x: Floats,
    eta: Floats,
) -> tuple[float, float, float]:
    """Move `x`, and its linear predictor `eta`, towards the mode.

    `prior` has the precision and the score at 0 of the Gaussian prior of each fixed effect that is
    free to move. Returns how far the step would move `eta` before any shortening, as `CLOSE` is
    measured, or NaN if there is no step; the result of `eliminate`; and the standardised effects'
    sum of squares.
    """
    slopes, curvatures = expansion.slopes, expansion.curvatures
    scores = np.empty(len(eta))
    for term in range(len(eta)):
        scores[term] = slopes[term] + curvatures[term] * (eta[term] - likelihood.offset[term])
    assemble(strata, entries, curvatures, scores, likelihood.squares, work.matrix)
    log_root = eliminate(strata, work, roots)
    target, standardised = x.copy(), np.zeros(len(x))
    solve_fixed(strata, work, prior, 1.0, standardised, target)
    substitute(strata, work, roots, target, standardised)

    step, bits = predict(entries, likelihood.offset, target), 0
    for term in range(len(eta)):
        step[term] -= eta[term]
        # As bits, distances keep their order, NaN is largest, and the loop vectorises.
        bits = max(bits, int(np.float64(abs(step[term])).view(np.int64)))
    length = np.int64(bits).view(np.float64)
    length /= expansion.auxiliary[SIGMA] if likelihood.has_scale else 1.0
    if math.isnan(length):
        return length, log_root, math.nan
    if likelihood.form != GENERAL:
        share = safe_share(likelihood.form, length)
    else:
        share = 1.0 if length < CLOSE else _gaining_share(likelihood, expansion, eta, step)
    stacks.add_multiple(eta, share, step)
    for at in range(len(x)):
        x[at] += share * (target[at] - x[at])
    return length, log_root, stacks.inner(standardised, standardised)


@compiled
def _gaining_share(
    likelihood: Likelihood, expansion: Expansion, eta: Floats, step: Floats
) -> float:
    """Halve the step until it is sure to gain.

    The penalty is convex, so it rises no faster than at the step's end, where it rises as fast as
    the quadratic does.
    """
    slopes, curvatures, auxiliary, spreads, sigma = expansion
    rise, bend, share = stacks.inner(slopes, step), 0.0, 1.0
    for term in range(len(eta)):
        bend += curvatures[term] * step[term] ** 2
    start = mean_log_terms(likelihood, auxiliary, eta, spreads, sigma)
    for _ in range(_MOST_HALVINGS):
        moved = mean_log_terms(likelihood, auxiliary, _moved(eta, share, step), spreads, sigma)
        if (moved - start) * sigma**2 > share * (rise - 0.75 * bend):
            return share
        share /= 2
    return 0.0
