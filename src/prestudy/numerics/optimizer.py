"""Minimise a deviance: scoring steps to get near, then Newton steps with the measured Hessian."""

import math
from typing import Any, NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.criterion import (
    Criterion,
    Evaluation,
    eigen,
    evaluate,
    longest_steps,
    scoring_matrix,
)
from prestudy.numerics.jit import compiled, entry_point, pasted

_MOST_SCORING_STEPS = 40
_MOST_NEWTON_STEPS = 40
_MOST_HALVINGS = 20
# Of twice what the deviance has left to fall: the square of a distance in standard errors.
_NEAR, _THERE = 2e-6, 1e-5
# The steps that are this short describe the same curvature.
_LOCAL = 2.0
# In standard errors.
_DIFFERENCE = 3e-4
# Of the Hessian, scaled to a diagonal of about 1.
FLAT, _DOWNHILL = 1e-7, -5e-3
# For a plain True and False, numba would compile `evaluate` twice.
_FULLY: Any = np.True_
_AS_PROBE: Any = np.False_


class Curvature(NamedTuple):
    hessian: Floats
    # The size of a standard error in each coordinate, roughly.
    scales: Floats
    # For REML: each coordinate's slope of log sigma², and of the deviance's `fixed_matrix`.
    variance_slopes: Floats
    matrix_slopes: Floats


class Optimum(NamedTuple):
    at: Evaluation
    converged: bool
    curvature: Curvature
    # One more Newton step on, which shows best whether a variance goes to 0.
    beyond: Floats


@entry_point
def minimize(criterion: Criterion, start: Floats, x: Floats) -> Optimum:
    """Raises LinAlgError if there is no finite deviance to be had."""
    at = evaluate(criterion, start, x, _FULLY)
    if not math.isfinite(at.deviance.value):
        raise np.linalg.LinAlgError("the deviance is not finite")
    at = _score(criterion, at)
    for _ in range(_MOST_NEWTON_STEPS):
        curvature = _measure_curvature(criterion, at)
        step, is_saddle = _newton_step(curvature.hessian, curvature.scales, at.gradient)
        left = -stacks.inner(step, at.gradient)
        found = Optimum(at, left < _THERE and not is_saddle, curvature, at.point + step)
        if found.converged:
            break
        at, has_moved = _descend(criterion, at, step)
        if not has_moved:
            # Rounding error can hide the last of the way, or feign a saddle.
            return Optimum(at, left < 100 * _THERE, curvature, at.point)
    return found


@pasted
def _score(criterion: Criterion, at: Evaluation) -> Evaluation:
    """Once the steps are short, the last scoring matrix learns from each, as in BFGS."""
    matrix: Floats = np.empty((0, 0))
    has_learned, size = False, len(at.point)
    for _ in range(_MOST_SCORING_STEPS):
        if not has_learned:
            matrix = scoring_matrix(criterion.basis, criterion.freedom, at)
        lower, step = matrix.copy().reshape(size, size, 1), -at.gradient
        stacks.cholesky(lower)
        for transposed in (False, True):
            stacks.solve(lower, step.reshape(size, 1, 1), transposed)
        left = -stacks.inner(step, at.gradient)
        if not left > _NEAR:
            break
        moved, has_moved = _descend(criterion, at, step)
        if not has_moved:
            break
        moved_by, changed_by = moved.point - at.point, moved.gradient - at.gradient
        at, has_learned = moved, left < _LOCAL and _learn(matrix, moved_by, changed_by)
    return at


@compiled
def _learn(matrix: Floats, moved_by: Floats, changed_by: Floats) -> bool:
    """Whether the step showed enough curvature to update the matrix by."""
    expected = np.empty(len(matrix))
    for row in range(len(matrix)):
        expected[row] = stacks.inner(matrix[row], moved_by)
    curvature, foreseen = stacks.inner(moved_by, changed_by), stacks.inner(moved_by, expected)
    for row in range(len(matrix)):
        stacks.add_multiple(matrix[row], changed_by[row] / curvature, changed_by)
        stacks.add_multiple(matrix[row], -expected[row] / foreseen, expected)
    return curvature > 0.2 * foreseen


@pasted
def _measure_curvature(criterion: Criterion, at: Evaluation) -> Curvature:
    size, deviance = len(at.point), at.deviance
    scoring = scoring_matrix(criterion.basis, criterion.freedom, at)
    longest = longest_steps(criterion.longest_fixed_steps, at.point)
    is_reml = math.isfinite(criterion.freedom)
    matrix_slopes = np.zeros((size if is_reml else 0, *deviance.fixed_matrix.shape))
    found = Curvature(np.zeros((size, size)), np.empty(size), np.zeros(size), matrix_slopes)
    for axis in range(size):
        found.scales[axis] = 1 / math.sqrt(scoring[axis, axis])
        point = at.point.copy()
        difference = min(_DIFFERENCE * found.scales[axis], 1e-3 * longest[axis])
        point[axis] += difference
        near = evaluate(criterion, point, at.x, _AS_PROBE)
        for other in range(size):
            half = (near.gradient[other] - at.gradient[other]) / difference / 2
            found.hessian[axis, other] += half
            found.hessian[other, axis] += half
        if not is_reml:
            continue
        ratio = near.deviance.fixed_vector[0] / deviance.fixed_vector[0]
        found.variance_slopes[axis] = np.log(ratio) / difference
        stacks.add_multiple(matrix_slopes[axis], 1 / difference, near.deviance.fixed_matrix)
        stacks.add_multiple(matrix_slopes[axis], -1 / difference, deviance.fixed_matrix)
    return found


@compiled
def _newton_step(hessian: Floats, scales: Floats, gradient: Floats) -> tuple[Floats, bool]:
    scaled, step = hessian.copy(), np.zeros(len(scales))
    for row, column in np.ndindex(scaled.shape):
        scaled[row, column] *= scales[row] * scales[column]
    values, vectors = eigen(scaled)
    # At an SD of 0 the slope is 0 too, whether or not that is a minimum.
    is_saddle = len(values) > 0 and values[0] < _DOWNHILL
    for axis in range(len(values)):
        direction = scales * vectors[:, axis]
        slope = stacks.inner(direction, gradient)
        move = slope / max(abs(values[axis]), 100 * FLAT)
        if is_saddle and axis == 0:
            move += math.copysign(0.5 / math.sqrt(-values[0]), slope)
        stacks.add_multiple(step, -move, direction)
    return step, is_saddle


@pasted
def _descend(criterion: Criterion, at: Evaluation, step: Floats) -> tuple[Evaluation, bool]:
    """Also, whether there was a way down."""
    longest, share = longest_steps(criterion.longest_fixed_steps, at.point), 1.0
    for axis in range(len(step)):
        share = min(share, longest[axis] / abs(step[axis]))
    slope = stacks.inner(step, at.gradient)
    for _ in range(_MOST_HALVINGS):
        point = at.point.copy()
        stacks.add_multiple(point, share, step)
        moved = evaluate(criterion, point, at.x, _FULLY)
        if moved.deviance.value < at.deviance.value + 0.05 * share * slope:
            return moved, True
        share /= 2
    return at, False
