"""REML or the Laplace approximation, as a function of the coordinates that `ml` searches in."""

import math
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.deviance import Deviance, LaplaceTerms, laplace_deviance, reml
from prestudy.numerics.jit import compiled, entry_point
from prestudy.numerics.pointers import view
from prestudy.numerics.records import RESPONSE, Strata, Workspace


class Criterion(NamedTuple):
    """A point has the covariances' coordinates, then any fixed effects and auxiliary values.

    Of those, thresholds are as they are, and a family's parameters are on the log scale.
    """

    strata: Strata
    # For REML, with the matrix assembled.
    work: Workspace
    # None for REML, which numba then compiles on its own.
    terms: LaplaceTerms | None
    # What each of the covariances' coordinates adds to the roots.
    basis: Floats
    # The rows less the fixed effects for REML, else infinite.
    freedom: float
    n_auxiliary: int
    longest_fixed_steps: Floats


class Evaluation(NamedTuple):
    point: Floats
    gradient: Floats
    deviance: Deviance
    # With the effects at their mode.
    x: Floats


@entry_point
def evaluate(criterion: Criterion, point: Floats, near: Floats, with_matrix: bool) -> Evaluation:
    """`near` is an `x` to start from. `with_matrix` allows for `scoring_matrix`."""
    basis, x = criterion.basis, near.copy()
    roots, n_fixed = _roots(basis, point), len(point) - len(basis)
    deviance = _deviance(criterion, criterion.terms, roots, point[len(basis) :], x, with_matrix)
    gradient, by_root = np.empty(len(point)), _each_product(deviance.by_covariance, roots)
    for at in range(len(basis)):
        gradient[at] = 2 * stacks.inner(basis[at], by_root)
    by_fixed = deviance.fixed_vector[len(deviance.fixed_vector) - n_fixed :]
    stacks.set_multiple(gradient[len(basis) :], 1.0, by_fixed)
    return Evaluation(point, gradient, deviance, x)


@compiled
def _deviance(
    criterion: Criterion,
    terms: LaplaceTerms | None,
    roots: Floats,
    searched: Floats,
    x: Floats,
    with_matrix: bool,
) -> Deviance:
    strata, work = criterion.strata, criterion.work
    if terms is None:
        return reml(strata, work, criterion.freedom, roots, x)
    auxiliary = searched[len(searched) - criterion.n_auxiliary :].copy()
    # Thresholds do the intercept's work, and on their fast path they follow the slopes in `x`.
    in_x = x[strata.n_effects + int(terms.likelihood.is_ordinal) : RESPONSE]
    stacks.set_multiple(in_x, 1.0, searched)
    if not terms.likelihood.is_ordinal:
        for at in range(len(auxiliary)):
            auxiliary[at] = math.exp(auxiliary[at])
    return laplace_deviance(strata, work, terms, roots, auxiliary, x, with_matrix)


@compiled
def scoring_matrix(basis: Floats, freedom: float, at: Evaluation) -> Floats:
    """A positive definite stand-in for the Hessian.

    It is Fisher's, as if levels were independent, and the curvature towards an SD of 0.
    """
    (count, groupings, width, _), size, deviance = basis.shape, len(at.point), at.deviance
    changes, bending = _covariance_changes(basis, at.point), np.empty((count, count))
    for one in range(count):
        bent = _each_product(deviance.by_covariance, basis[one])
        for other in range(count):
            bending[one, other] = 2 * stacks.inner(bent, basis[other])
    theta = at.point[:count]
    values, vectors = eigen(bending)
    for one in range(count):
        values[one] = max(values[one], 1e-3 / (1 + stacks.inner(theta, theta)))

    matrix = np.zeros((size, size))
    information = view(deviance.information, (groupings, width**2, width**2))
    for one in range(count):
        weighted = _each_product(view(changes[one], (groupings, 1, width**2)), information)
        # With one more for the freedom, what sigma takes cannot leave the matrix indefinite.
        share = stacks.inner(changes[one], deviance.traces) / (freedom + 1)
        for other in range(count):
            matrix[one, other] = stacks.inner(weighted, changes[other])
            matrix[one, other] -= share * stacks.inner(changes[other], deviance.traces)
            for axis in range(count):
                matrix[one, other] += vectors[one, axis] * values[axis] * vectors[other, axis]
    for one in range(1, size - count + 1):
        for other in range(1, size - count + 1):
            matrix[-one, -other] = 2 * deviance.fixed_matrix[-one, -other]
    return matrix


@compiled
def longest_steps(longest_fixed_steps: Floats, point: Floats) -> Floats:
    count = len(point) - len(longest_fixed_steps)
    steps = np.full(len(point), 1 + 2 * np.sqrt(stacks.inner(point[:count], point[:count])))
    stacks.set_multiple(steps[count:], 1.0, longest_fixed_steps)
    return steps


@compiled
def eigen(matrix: Floats) -> tuple[Floats, Floats]:
    if not len(matrix):
        return np.empty(0), matrix
    values, vectors = np.linalg.eigh(matrix)
    return values, np.ascontiguousarray(vectors)


@compiled
def _roots(basis: Floats, point: Floats) -> Floats:
    roots = np.zeros(basis.shape[1:])
    for at in range(len(basis)):
        stacks.add_multiple(roots, point[at], basis[at])
    return roots


@compiled
def _covariance_changes(basis: Floats, point: Floats) -> Floats:
    """The covariances' slopes in each coordinate."""
    roots, changes = _roots(basis, point), np.empty(basis.shape)
    for at, grouping, row, column in np.ndindex(basis.shape):
        change = stacks.inner(basis[at, grouping, row], roots[grouping, column])
        change += stacks.inner(basis[at, grouping, column], roots[grouping, row])
        changes[at, grouping, row, column] = change
    return changes


@compiled
def _each_product(left: Floats, right: Floats) -> Floats:
    """Of each grouping's two matrices."""
    result = np.zeros((len(left), left.shape[1], right.shape[2]))
    for grouping, row, between in np.ndindex(left.shape):
        factor = float(left[grouping, row, between])
        stacks.add_multiple(result[grouping, row], factor, right[grouping, between])
    return result
