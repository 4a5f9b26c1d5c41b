"""What the coordinates are drawn from: margins of any shape, joined by a Gaussian copula."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from prestudy.arrays import Floats
from prestudy.engines.laplace.weighted import Weights, smoother

# A margin is given by its quantiles at these normal scores, and tabulated on a finer grid.
_KNOTS = np.linspace(-2, 2, 6)
_SMOOTHING = smoother(ndtr(_KNOTS), bandwidth=0.45, degree=2)
_STEP, _REACH = 0.1, 8.0
_GRID = np.arange(-_REACH, _REACH + _STEP / 2, _STEP)
_BETWEEN, _MIDDLES = (_GRID[1:] + _GRID[:-1]) / 2, (_KNOTS[1:] + _KNOTS[:-1]) / 2
_SPREAD_SLOPES = np.array([np.interp(_BETWEEN, _MIDDLES, row) for row in np.eye(len(_MIDDLES))])
# Slopes that grow with the score give exponential tails, which is what a log SD has.
_BEYOND = np.maximum(_BETWEEN - _MIDDLES[-1], 0)
_TAILS = 1 + 0.4 * (_BEYOND + _BEYOND[::-1])
# The slope of a log shape where only its prior bounds it.
_ON_THE_LEVEL = 6.0
# The sketch's widths are conditional ones, and a first look should be too wide.
_FIRST_INFLATION = 1.35


@dataclass(frozen=True)
class Proposal:
    # (coordinates, grid), of the logarithm where a coordinate is `positive`.
    tables: Floats
    positive: np.ndarray
    # Of the normal scores' covariance.
    root: Floats
    # See `Posterior`.
    has_long_tail: bool

    @classmethod
    def from_sketch(
        cls, centers: Floats, widths: Floats, mirrored: np.ndarray, has_long_tail: bool
    ) -> Self:
        positive = np.zeros(len(centers), dtype=bool)
        positive[: len(mirrored)] = mirrored
        widths = _FIRST_INFLATION * widths
        cut_off = np.where(positive, ndtr(-centers / widths), 0)[:, None]
        knots = centers[:, None] + widths[:, None] * ndtri(cut_off + (1 - cut_off) * ndtr(_KNOTS))
        knots[positive] = np.log(knots[positive])
        return cls(_tabulate(knots, has_long_tail), positive, np.eye(len(centers)), has_long_tail)

    def draw(self, normals: Floats) -> tuple[Floats, Floats]:
        """From (coordinates, draws): the points, and their log density less a fixed constant."""
        places = np.clip((self.root @ normals + _REACH) / _STEP, 0, len(_BETWEEN) - 1e-9)
        below = places.astype(np.int64)
        flat = below + len(_GRID) * np.arange(len(places))[:, None]
        starts = self.tables.take(flat)
        rises = self.tables.take(flat + 1) - starts
        points = starts + (places - below) * rises
        log_density = -(np.square(normals) / 2 + np.log(rises)).sum(axis=0)
        log_density -= np.log(self.root.diagonal()).sum() + points[self.positive].sum(axis=0)
        points[self.positive] = np.exp(points[self.positive])
        return points, log_density

    def adapted(self, points: Floats, weights: Weights, widening: float = 0) -> "Proposal":
        """Like the weighted points. If too few carry the weight, it moves only part of the way."""
        size = len(points)
        if not size:
            return self
        for _ in range(20):
            if weights.ess >= min(20 + 5 * size, len(weights.shares) / 4):
                break
            weights = Weights.from_logs(0.75 * np.log(weights.shares))
        values = points.copy()
        values[self.positive] = np.log(values[self.positive])
        tables = _tabulate(weights.quantiles(values, _SMOOTHING), self.has_long_tail)
        scores = np.array([np.interp(*pair, _GRID) for pair in zip(values, tables, strict=True)])
        scores -= (scores @ weights.shares)[:, None]
        covariance = (scores * weights.shares) @ scores.T
        correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        # A correlation within its sampling error is more likely noise than shape.
        noise = 1 / weights.ess
        shrunk = correlation * correlation**2 / (correlation**2 + noise)
        values, vectors = np.linalg.eigh(shrunk)
        shrunk = (vectors * np.maximum(values, noise)) @ vectors.T
        inflation = 1 + 0.15 / np.sqrt(size) + widening
        return replace(self, tables=tables, root=inflation * np.linalg.cholesky(shrunk))


def _tabulate(knots: Floats, has_long_tail: bool) -> Floats:
    slopes = np.diff(knots, axis=1) / (_KNOTS[1] - _KNOTS[0])
    slopes = np.maximum(slopes, 0.1 * slopes.mean(axis=1, keepdims=True))
    spread = np.exp(np.log(slopes) @ _SPREAD_SLOPES) * _TAILS
    if has_long_tail:
        # The likelihood is nearly normal in 1 / shape. So in the log it levels off, at a Poisson's.
        left = 1 / spread[-1] - _BEYOND
        spread[-1] = np.maximum(spread[-1], 1 / np.maximum(left, 1 / _ON_THE_LEVEL))
    tables = np.zeros((len(knots), len(_GRID)))
    tables[:, 1:] = np.cumsum(_STEP * spread, axis=1)
    inner = np.searchsorted(_GRID, _KNOTS[2:4] - _STEP / 2)
    return tables + (knots[:, 2:4] - tables[:, inner]).mean(axis=1, keepdims=True)
