"""The criteria that lme4 minimises, each with its exact gradient."""

import math
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.elementary import log_rising, logistic, softplus
from prestudy.numerics.elimination import (
    assemble,
    corner_form,
    corner_of,
    eliminate,
    part_of,
    reduced_blocks,
    solve_fixed,
    substitute,
    subtract_later,
)
from prestudy.numerics.inversion import (
    fixed_covariance,
    invert,
    level_products,
    predictor_variances,
)
from prestudy.numerics.jit import compiled, entry_point
from prestudy.numerics.newton import (
    collect,
    counts_at,
    derivatives,
    log_tallies,
    log_terms,
    newton_step,
    predict,
)
from prestudy.numerics.records import (
    CUMULATIVE,
    NEGBINOMIAL,
    POISSON,
    Entries,
    Likelihood,
    Tiers,
    Workspace,
)

_MOST_STEPS = 200
_SETTLED = 1e-6


class Deviance(NamedTuple):
    value: float
    # The gradient in each grouping's covariance, and the two sums from `invert`.
    by_covariance: Floats
    traces: Floats
    information: Floats
    # REML: the fixed effects' covariance over sigma², and sigma². Laplace: half the expected
    # Hessian in the fixed effects and cut points if it was asked for, and the gradient in them.
    fixed_matrix: Floats
    fixed_vector: Floats


@entry_point
def reml(tiers: Tiers, work: Workspace, freedom: float, roots: Floats, x: Floats) -> Deviance:
    """Of `work.matrix`, with `roots` relative to sigma at its best. Sets `x` to its mode."""
    log_root, none = eliminate(tiers, work, roots), np.zeros(len(x) - tiers.firsts[-1] - 1)
    log_root += solve_fixed(tiers, work, (none, none), 1.0, none, x)
    substitute(tiers, work, roots, x, np.zeros(len(x)))
    variance = corner_form(tiers, work, x) / freedom
    value = 2 * log_root + freedom * (1 + math.log(2 * math.pi * variance))

    traces, information = invert(tiers, work, roots, len(none), False)
    # The likelihood's slope in each effect.
    pulls = np.zeros(len(x))
    for tier in range(len(tiers.cells)):
        (own, border), result = reduced_blocks(tiers, work, tier), part_of(tiers, pulls, tier)
        stacks.add_multiple(result, -1.0, stacks.product(own, part_of(tiers, x, tier)))
        subtract_later(result, tiers, tier, border, x)
    gradient = traces.copy()
    stacks.add_multiple(gradient, -1 / variance, level_products(tiers, pulls, pulls, roots.shape))
    covariance = fixed_covariance(tiers, work, len(none)).reshape(len(none), len(none))
    return Deviance(value, gradient, traces, information, covariance, np.full(1, variance))


@compiled
def laplace_deviance(
    tiers: Tiers,
    work: Workspace,
    whole: Entries,
    entries: Entries,
    given: Likelihood,
    roots: Floats,
    x: Floats,
    with_matrix: bool,
) -> Deviance:
    """At the fixed effects and cut points in `x`, whose group effects move to their mode.

    `entries` are those of `whole` for the group effects. All the others act as an offset.
    """
    n_fixed = tiers.starts[-1] - tiers.starts[-2] - 1
    held = x.copy()
    held[: tiers.firsts[-1]] = 0
    likelihood = Likelihood(given.kind, predict(whole, given.offset, held), *given[2:])
    cuts = x[len(x) - 1 - likelihood.n_cuts : len(x) - 1]
    shape = math.exp(cuts[0]) if likelihood.kind == NEGBINOMIAL else 0.0
    counts, none = counts_at(likelihood, shape), np.zeros(0)
    eta = predict(entries, likelihood.offset, x)
    for _ in range(_MOST_STEPS):
        before = eta.copy()
        expansion = derivatives(likelihood, counts, eta)
        length, log_root, value = newton_step(
            tiers, work, entries, likelihood, roots, expansion, (none, none), x, eta
        )
        if not length > _SETTLED:
            break
    slopes, curvatures = derivatives(likelihood, counts, eta)

    weights, changes = _determinant_weights(likelihood, shape, expansion[1], before)
    if with_matrix or likelihood.kind == NEGBINOMIAL:
        assemble(tiers, whole if with_matrix else entries, weights, slopes, 0.0, work.matrix)
        log_root = eliminate(tiers, work, roots)
    hessian = np.empty((n_fixed, n_fixed, 1))
    stacks.copy_symmetric(hessian, corner_of(tiers, work.reduced), 0, 0)
    traces, information = invert(tiers, work, roots, len(none), True)
    leverages = predictor_variances(tiers, entries, work.covariance)
    value += 2 * (log_root - log_terms(likelihood, counts, eta) - log_tallies(likelihood, cuts))
    for term in range(len(eta)):
        changes[term] *= leverages[term]
        value += changes[term] * (eta[term] - before[term])

    # The determinant also depends on the parameters through the mode.
    adjoint = np.zeros(len(x))
    adjoint[-1] = -1
    assemble(tiers, entries, expansion[1], changes, 0.0, work.matrix)
    eliminate(tiers, work, roots)
    substitute(tiers, work, roots, adjoint, np.zeros(len(x)))
    followed = predict(entries, np.zeros(len(eta)), adjoint)
    for term in range(len(eta)):
        changes[term] -= curvatures[term] * followed[term] + 2 * slopes[term]
    pulls, by_unknown = collect(entries, slopes, len(x)), collect(whole, changes, len(x))
    through_mode, gradient = by_unknown + pulls, traces.copy()
    stacks.add_multiple(gradient, 0.5, level_products(tiers, through_mode, pulls, roots.shape))
    stacks.add_multiple(gradient, 0.5, level_products(tiers, pulls, through_mode, roots.shape))

    by_fixed = by_unknown[len(x) - 1 - n_fixed : len(x) - 1]
    fixed_matrix = hessian.reshape(n_fixed, n_fixed)
    if likelihood.kind == NEGBINOMIAL:
        _add_shape(likelihood, shape, eta, leverages, followed, by_fixed, fixed_matrix)
    if likelihood.kind == CUMULATIVE:
        _add_gaps(likelihood, cuts, by_fixed, fixed_matrix)
    value = value if length <= _SETTLED else math.nan
    return Deviance(value, gradient, traces, information, fixed_matrix, by_fixed)


@compiled
def _determinant_weights(
    likelihood: Likelihood, shape: float, curvatures: Floats, eta: Floats
) -> tuple[Floats, Floats]:
    """And their slopes. For the negative binomial, lme4 takes the expected curvature."""
    weights, changes = curvatures.copy(), curvatures.copy()
    if likelihood.kind == NEGBINOMIAL:
        for term in range(len(eta)):
            chance = logistic(eta[term])
            weights[term] = likelihood.count[term] * shape * chance
            changes[term] = weights[term] * (1 - chance)
    elif likelihood.kind != POISSON:
        for term in range(len(eta)):
            changes[term] *= 1 - 2 * logistic(eta[term])
    return weights, changes


@compiled
def _add_shape(
    likelihood: Likelihood,
    shape: float,
    eta: Floats,
    leverages: Floats,
    followed: Floats,
    gradient: Floats,
    hessian: Floats,
) -> None:
    """What the shape does through the counts and the tallies, beside its part as a cut point."""
    slope, information = 0.0, 0.0
    for term in range(len(eta)):
        chance, count = logistic(eta[term]), likelihood.count[term]
        slope += count * (2 * softplus(eta[term]) + chance * (leverages[term] - followed[term]))
        information += count * chance**2 / 2
    for at in range(len(likelihood.tally_value)):
        slope -= 2 * likelihood.tally_count[at] * log_rising(shape, likelihood.tally_value[at])[1]
    gradient[-1] += shape * slope
    for at in range(len(gradient)):
        hessian[-1, at] = hessian[at, -1] = 0.0
    # Towards a Poisson model the deviance falls like exp(-log shape), whose curvature is its slope.
    hessian[-1, -1] = information + abs(gradient[-1]) / 2


@compiled
def _add_gaps(likelihood: Likelihood, cuts: Floats, gradient: Floats, hessian: Floats) -> None:
    for cut in range(1, len(cuts)):
        upper = len(gradient) - len(cuts) + cut
        ratio = 1 / math.expm1(cuts[cut] - cuts[cut - 1])
        slope = likelihood.tally_count[cut] * ratio
        gradient[upper] -= 2 * slope
        gradient[upper - 1] += 2 * slope
        for row in (upper - 1, upper):
            for column in (upper - 1, upper):
                hessian[row, column] += slope * (1 + ratio) * (1 if row == column else -1)


@entry_point
def draw_effects(tiers: Tiers, work: Workspace, roots: Floats, normals: Floats) -> None:
    """Turn each row of standard normals into group effects' deviations from their mode."""
    eliminate(tiers, work, roots)
    for draw in range(len(normals)):
        substitute(tiers, work, roots, normals[draw], normals[draw].copy())
