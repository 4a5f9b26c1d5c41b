"""The criteria that lme4 minimises, each with its exact gradient."""

import math
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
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
from prestudy.numerics.likelihood import (
    add_auxiliary_slopes,
    determinant_weights,
    log_constant,
    log_terms,
)
from prestudy.numerics.newton import CLOSE, collect, expand, make_concave, newton_step, predict
from prestudy.numerics.records import (
    CUMULATIVE,
    GENERAL,
    NEGBINOMIAL,
    RESPONSE,
    Entries,
    Likelihood,
    Strata,
    Workspace,
)

_MOST_STEPS = 200
_SETTLED = 1e-6


class LaplaceTerms(NamedTuple):
    entries: Entries
    # Those of the group effects. While they move to their mode, the others act as an offset.
    group_entries: Entries
    likelihood: Likelihood


class Deviance(NamedTuple):
    value: float
    # The gradient in each grouping's covariance, and the two sums from `invert`.
    by_covariance: Floats
    traces: Floats
    information: Floats
    # REML: the fixed effects' covariance over sigma², and sigma². Laplace: half the expected
    # Hessian in the fixed effects and auxiliary coordinates if asked for, and the gradient.
    fixed_matrix: Floats
    fixed_vector: Floats


@entry_point
def reml(strata: Strata, work: Workspace, freedom: float, roots: Floats, x: Floats) -> Deviance:
    """Of `work.matrix`, with `roots` relative to sigma at its best. Sets `x` to its mode."""
    log_root, none = eliminate(strata, work, roots), np.zeros(len(x) - strata.n_effects - 1)
    log_root += solve_fixed(strata, work, (none, none), 1.0, none, x)
    substitute(strata, work, roots, x, np.zeros(len(x)))
    variance = corner_form(strata, work, x) / freedom
    value = 2 * log_root + freedom * (1 + math.log(2 * math.pi * variance))

    traces, information = invert(strata, work, roots, len(none), False)
    # The likelihood's slope in each effect.
    scores = np.zeros(len(x))
    for stratum in range(len(strata.clusters)):
        diagonal, border = reduced_blocks(strata, work, stratum)
        result = part_of(strata, scores, stratum)
        stacks.add_multiple(result, -1.0, stacks.product(diagonal, part_of(strata, x, stratum)))
        subtract_later(result, strata, stratum, border, x)
    gradient, squares = traces.copy(), level_products(strata, scores, scores, roots.shape)
    stacks.add_multiple(gradient, -1 / variance, squares)
    covariance = fixed_covariance(strata, work, len(none)).reshape(len(none), len(none))
    return Deviance(value, gradient, traces, information, covariance, np.full(1, variance))


@entry_point
def laplace_deviance(
    strata: Strata,
    work: Workspace,
    terms: LaplaceTerms,
    roots: Floats,
    auxiliary: Floats,
    x: Floats,
    with_matrix: bool,
) -> Deviance:
    """At the fixed effects in `x`, whose group effects move to their mode."""
    whole, entries, given = terms
    held = x.copy()
    held[: strata.n_effects] = 0
    # With another offset: numba has no `_replace`.
    likelihood = Likelihood(given.form, predict(whole, given.offset, held), *given[2:])
    eta, none = predict(entries, likelihood.offset, x), np.zeros(0)
    is_general, is_close = likelihood.form == GENERAL, False
    for _ in range(_MOST_STEPS):
        before, expansion = eta.copy(), expand(likelihood, auxiliary, eta, none, 1.0)
        # Only near the mode are the true curvatures sure to show the way.
        is_altered = is_general and not is_close and make_concave(expansion)
        length, log_root, value = newton_step(
            strata, work, entries, likelihood, roots, expansion, (none, none), x, eta
        )
        if (length <= _SETTLED and not is_altered) or (math.isnan(length) and not is_close):
            break
        is_close = is_general and length < CLOSE
    final = expand(likelihood, auxiliary, eta, none, 1.0)
    slopes, curvatures = final.slopes, final.curvatures

    weights, changes = determinant_weights(likelihood, auxiliary, expansion.curvatures, before)
    if with_matrix or likelihood.form == NEGBINOMIAL:
        assemble(strata, whole if with_matrix else entries, weights, slopes, 0.0, work.matrix)
        log_root = eliminate(strata, work, roots)
    hessian = _fixed_information(strata, work, likelihood, auxiliary)
    traces, information = invert(strata, work, roots, len(none), True)
    leverages = predictor_variances(strata, entries, work.covariance)
    value -= 2 * (log_terms(likelihood, auxiliary, eta) + log_constant(likelihood, auxiliary))
    value += 2 * log_root
    for term in range(len(eta)):
        changes[term] *= leverages[term]
        value += changes[term] * (eta[term] - before[term])

    # The determinant also depends on the parameters through the mode.
    adjoint = np.zeros(len(x))
    adjoint[RESPONSE] = -1
    assemble(strata, entries, expansion.curvatures, changes, 0.0, work.matrix)
    eliminate(strata, work, roots)
    substitute(strata, work, roots, adjoint, np.zeros(len(x)))
    followed = predict(entries, np.zeros(len(eta)), adjoint)
    for term in range(len(eta)):
        changes[term] -= curvatures[term] * followed[term] + 2 * slopes[term]
    scores, by_unknown = collect(entries, slopes, len(x)), collect(whole, changes, len(x))
    through_mode, gradient = by_unknown + scores, traces.copy()
    stacks.add_multiple(gradient, 0.5, level_products(strata, through_mode, scores, roots.shape))
    stacks.add_multiple(gradient, 0.5, level_products(strata, scores, through_mode, roots.shape))

    if is_general and with_matrix and make_concave(final):
        assemble(strata, whole, curvatures, slopes, 0.0, work.matrix)
        eliminate(strata, work, roots)
        hessian = _fixed_information(strata, work, likelihood, auxiliary)
    by_fixed, in_x = np.zeros(len(hessian)), by_unknown[strata.n_effects : RESPONSE]
    stacks.set_multiple(by_fixed[: len(in_x)], 1.0, in_x)
    last = slice(len(hessian) - len(auxiliary), len(hessian))
    add_auxiliary_slopes(
        likelihood,
        auxiliary,
        eta,
        leverages,
        followed,
        changes,
        by_fixed[last],
        hessian[last, last],
    )
    value = value if length <= _SETTLED and not is_altered else math.nan
    return Deviance(value, gradient, traces, information, hessian, by_fixed)


@compiled
def _fixed_information(
    strata: Strata, work: Workspace, likelihood: Likelihood, auxiliary: Floats
) -> Floats:
    """With room for the auxiliary values, unless they are columns of the model matrix already."""
    corner = corner_of(strata, work.reduced)
    size = len(corner) - 1 + (0 if likelihood.form == CUMULATIVE else len(auxiliary))
    information = np.zeros((size, size))
    for row in range(len(corner) - 1):
        for column in range(row, len(corner) - 1):
            information[row, column] = information[column, row] = corner[row, column]
    return information


@entry_point
def draw_effects(strata: Strata, work: Workspace, roots: Floats, normals: Floats) -> None:
    """Turn each row of standard normals into group effects' deviations from their mode."""
    eliminate(strata, work, roots)
    for draw in range(len(normals)):
        substitute(strata, work, roots, normals[draw], normals[draw].copy())
