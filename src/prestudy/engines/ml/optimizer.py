"""Minimise a deviance: scoring steps to get near, then Newton steps with the measured Hessian."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dposv, dsyev

from prestudy.engines.core.deviance import Deviance
from prestudy.model.arithmetic import Floats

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
_FLAT, _DOWNHILL = 1e-7, -5e-3


@dataclass(frozen=True)
class Evaluation:
    point: Floats
    gradient: Floats
    deviance: Deviance
    # The core's `x`, with the effects at their mode.
    x: Floats


class Criterion(Protocol):
    def evaluate(self, point: Floats, near: Evaluation | None, probe: bool = False) -> Evaluation:
        """A probe is not asked for a scoring matrix."""

    def scoring_matrix(self, at: Evaluation) -> Floats:
        """A positive definite stand-in for the Hessian."""

    def longest_steps(self, point: Floats) -> Floats: ...


@dataclass(frozen=True)
class Optimum:
    at: Evaluation
    converged: bool
    hessian: Floats
    # The size of a standard error in each coordinate, roughly.
    scales: Floats
    # A step of `differences` from `at` in each coordinate.
    neighbours: list[Evaluation]
    differences: Floats
    # One more Newton step on, which shows best whether a variance goes to 0.
    beyond: Floats

    def covariance_root(self, free: slice = slice(None)) -> Floats:
        """Of those coordinates, given the others. As in lmerTest, flat directions do not vary."""
        scales = self.scales[free]
        values, vectors = _eigen(self.hessian[free, free] * scales * scales[:, None])
        return scales[:, None] * vectors * np.sqrt(2 / np.where(values > _FLAT, values, np.inf))


def minimize(criterion: Criterion, start: Floats) -> Optimum | None:
    """None if there is no finite deviance to be had."""
    at = criterion.evaluate(start, None)
    if not np.isfinite(at.deviance.value):
        return None
    at = _score(criterion, at)
    for _ in range(_MOST_NEWTON_STEPS):
        scales = criterion.scoring_matrix(at).diagonal() ** -0.5
        differences = np.minimum(_DIFFERENCE * scales, 1e-3 * criterion.longest_steps(at.point))
        neighbours = [
            criterion.evaluate(at.point + move, at, probe=True) for move in np.diag(differences)
        ]
        gradients = np.reshape([near.gradient for near in neighbours], (len(start), len(start)))
        hessian = (gradients - at.gradient) / differences[:, None]
        if not np.isfinite(hessian).all():
            return None
        hessian = (hessian + hessian.T) / 2
        step, is_saddle = _newton_step(hessian, scales, at.gradient)
        left = float(-step @ at.gradient)
        is_there = left < _THERE and not is_saddle
        found = Optimum(at, is_there, hessian, scales, neighbours, differences, at.point + step)
        if is_there:
            break
        if (moved := _descend(criterion, at, step)) is None:
            # Rounding error can hide the last of the way, or feign a saddle.
            return replace(found, converged=left < 100 * _THERE, beyond=at.point)
        at = moved
    return found


def _score(criterion: Criterion, at: Evaluation) -> Evaluation:
    """Once the steps are short, the last scoring matrix learns from each, as in BFGS."""
    learned = None
    for _ in range(_MOST_SCORING_STEPS if len(at.point) else 0):
        matrix = criterion.scoring_matrix(at) if learned is None else learned
        _, step, fault = dposv(matrix, -at.gradient)
        left = float(-step @ at.gradient)
        if fault or not left > _NEAR or (moved := _descend(criterion, at, step)) is None:
            break
        moved_by, changed_by = moved.point - at.point, moved.gradient - at.gradient
        expected, at, learned = matrix @ moved_by, moved, None
        curvature, foreseen = moved_by @ changed_by, moved_by @ expected
        if left < _LOCAL and curvature > 0.2 * foreseen:
            learned = matrix + changed_by[:, None] * (changed_by / curvature)
            learned -= expected[:, None] * (expected / foreseen)
    return at


def _newton_step(hessian: Floats, scales: Floats, gradient: Floats) -> tuple[Floats, bool]:
    values, vectors = _eigen(hessian * scales * scales[:, None])
    slopes = (gradient * scales) @ vectors
    moves = -slopes / np.maximum(np.abs(values), 100 * _FLAT)
    # At an SD of 0 the slope is 0 too, whether or not that is a minimum.
    is_saddle = bool(len(values)) and values[0] < _DOWNHILL
    if is_saddle:
        moves[0] -= np.copysign(0.5 / np.sqrt(-values[0]), slopes[0])
    return scales * (vectors @ moves), is_saddle


def _descend(criterion: Criterion, at: Evaluation, step: Floats) -> Evaluation | None:
    step = step / max(1.0, (np.abs(step) / criterion.longest_steps(at.point)).max())
    for _ in range(_MOST_HALVINGS):
        moved = criterion.evaluate(at.point + step, at)
        if moved.deviance.value < at.deviance.value + 0.05 * (step @ at.gradient):
            return moved
        step = step / 2
    return None


def positive_part(matrix: Floats, floor: float) -> Floats:
    values, vectors = _eigen(matrix)
    return (vectors * np.maximum(values, floor)) @ vectors.T


def _eigen(matrix: Floats) -> tuple[Floats, Floats]:
    # On matrices this small, NumPy's checks would take longer than LAPACK's work.
    return dsyev(matrix)[:2] if len(matrix) else (np.empty(0), matrix)
