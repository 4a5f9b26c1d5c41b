"""Unbounded coordinates for SDs, correlations and a family's parameters, as in `effects.stan`.

Functions of `points` take coordinates along the last axis.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from prestudy.engines.locate import Location
from prestudy.engines.record import Problem
from prestudy.model.arithmetic import Floats, logit
from prestudy.model.distributions import Distribution
from prestudy.model.matrices import Grouping
from prestudy.model.model import cor_names, sd_names


@dataclass(frozen=True)
class CovarianceCoordinates:
    """asinh(SD / unit) for each column, then atanh of each canonical partial correlation.

    An SD whose prior vanishes or explodes at 0 cannot be mirrored there, and has log for asinh.
    """

    # The standard error of one level's effect: the likelihood is flat in smaller SDs, and
    # depends on the logarithm of larger ones, as asinh does.
    units: Floats
    sd_priors: tuple[Distribution, ...]
    # Each partial correlation's column and row in the Cholesky factor.
    pairs: tuple[tuple[int, int], ...]
    # With its Jacobian, the LKJ prior is a product of (1 - partial²) to these powers.
    shapes: Floats

    @classmethod
    def of(cls, grouping: Grouping, problem: Problem, curvatures: Floats) -> Self:
        columns = grouping.columns.values
        information = (columns.T * curvatures) @ columns / len(grouping.levels)
        # The ridge is for columns that the rows cannot tell apart.
        ridge = np.diag(1e-6 * information.diagonal() + 1e-300)
        units = np.sqrt(np.linalg.inv(information + ridge).diagonal())
        names = cor_names(grouping)
        block_ends = {column: block.stop for block in grouping.blocks for column in block}
        shapes = [
            problem.priors[name].arguments[0] + (block_ends[column] - column - 2) / 2
            for (column, _), name in names.items()
        ]
        sd_priors = tuple(problem.priors[name] for name in sd_names(grouping))
        return cls(units, sd_priors, tuple(names), np.array(shapes))

    @cached_property
    def mirrored(self) -> list[bool]:
        return [prior.name not in ("gamma", "inv_gamma", "lognormal") for prior in self.sd_priors]

    def sds(self, points: Floats) -> Floats:
        own = points[..., : len(self.units)]
        return self.units * np.where(self.mirrored, np.sinh(own), np.exp(own))

    def first_guess(self) -> list[Location]:
        return [Location(1.0, 0.3)] * len(self.units) + [Location(0.0, 0.4)] * len(self.pairs)

    def root(self, points: Floats) -> Floats:
        size = len(self.units)
        root = self.sds(points)[..., None] * np.eye(size)
        for position, (column, row) in enumerate(self.pairs, start=size):
            root[..., row, column] = np.tanh(points[..., position]) * root[..., row, row]
            root[..., row, row] /= np.cosh(points[..., position])
        return root

    def precision(self, point: Floats) -> Floats:
        inverse = np.linalg.inv(self.root(point))
        return inverse.T @ inverse

    def log_prior(self, points: Floats) -> Floats:
        size = len(self.units)
        log_cosh = np.log(np.cosh(points))
        sds = self.sds(points)
        densities = sum(prior.log_kernel(sds[:, at]) for at, prior in enumerate(self.sd_priors))
        jacobian = np.where(self.mirrored, log_cosh[:, :size], points[:, :size]).sum(axis=1)
        return densities + jacobian - 2 * log_cosh[:, size:] @ self.shapes


@dataclass(frozen=True)
class AuxiliaryCoordinates:
    """The logarithm of sigma, of the shape, or of each gap between thresholds."""

    problem: Problem

    @property
    def kind(self) -> str | None:
        return self.problem.layout.model.family.auxiliary

    @cached_property
    def category_counts(self) -> Floats:
        categories = self.problem.layout.model.categories
        return np.bincount(self.problem.response.astype(int) - 1, minlength=categories).astype(
            float
        )

    @cached_property
    def _below_cuts(self) -> Floats:
        smoothed = self.category_counts + 0.5
        return np.cumsum(smoothed)[:-1] / smoothed.sum()

    @cached_property
    def cut_weights(self) -> Floats:
        """The weighted mean of the cut points that is nearly independent of their gaps."""
        beside = self.category_counts[:-1] + self.category_counts[1:] + 1
        weights = beside * self._below_cuts * (1 - self._below_cuts)
        return weights / weights.sum()

    def smoothed_response(self) -> Floats:
        """The response on the scale of the linear predictor; not for the logit link."""
        family = self.problem.layout.model.family
        return family.on_link_scale(self.problem.response + (0 if self.kind == "sigma" else 0.5))

    def first_guess(self) -> list[Location]:
        match self.kind:
            case "sigma":
                values = np.array([self.smoothed_response().std() or 1.0])
            case "shape":
                values = np.array([2.0])
            case "thresholds":
                values = np.diff(logit(self._below_cuts))
            case _:
                values = np.empty(0)
        return [Location(float(np.log(value)), 0.2) for value in values]

    def values(self, point: Floats) -> Floats:
        """What the family's functions take: for an ordinal model, centred cut points."""
        if self.kind != "thresholds":
            return np.exp(point)
        from_first = np.concatenate([[0], np.cumsum(np.exp(point))])
        return from_first - self.cut_weights @ from_first

    def noise(self, point: Floats) -> float:
        return float(np.exp(point[0])) if self.kind == "sigma" else 1.0

    def log_prior(self, points: Floats) -> Floats:
        jacobian = points.sum(axis=1)
        if self.kind in ("sigma", "shape"):
            return jacobian + self.problem.priors[self.kind].log_kernel(np.exp(points[:, 0]))
        # The thresholds' priors, roughly: they matter only for the gap to an empty category.
        return jacobian - np.log1p(np.exp(2 * points) / 25).sum(axis=1) * 2
