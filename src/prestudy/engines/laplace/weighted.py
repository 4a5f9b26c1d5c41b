"""Summaries of weighted draws, and how far the weights can be trusted."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from prestudy.arrays import Floats

# Raw quantiles are taken at these normal scores, and then smoothed.
_SCORES = np.linspace(-3.5, 3.5, 71)
_SHARES = ndtr(_SCORES)
# In interquartile ranges, and in standard errors.
_TAME, _LEEWAY = 1.0, 1.0


class Smoother(NamedTuple):
    probabilities: Floats
    # From the raw quantiles to those.
    matrix: Floats


def smoother(probabilities: Floats, bandwidth: float, degree: int) -> Smoother:
    """Local polynomials in the normal score.

    A normal distribution's quantiles lie on a line there, so smoothing leaves them unbiased.
    """
    distances = (_SCORES - ndtri(probabilities)[:, None]) / bandwidth
    # A raw quantile counts by the draws that lie near it.
    roots = np.exp(-(distances**2) / 4 - _SCORES**2 / 8)
    powers = distances[..., None] ** np.arange(degree + 1)
    return Smoother(probabilities, (np.linalg.pinv(roots[..., None] * powers)[:, 0] * roots).T)


@dataclass(frozen=True)
class Weights:
    # They sum to 1.
    shares: Floats

    @classmethod
    def from_logs(cls, logs: Floats) -> Self:
        """NaN, from a draw too far out to compute, counts as 0."""
        weights = np.exp(np.fmax(logs - np.fmax.reduce(logs), -np.inf))
        return cls(weights / weights.sum())

    @cached_property
    def ess(self) -> float:
        return float(1 / (self.shares @ self.shares))

    def moments(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean and SD of each row."""
        means = values @ self.shares
        return means, np.sqrt(np.square(values - means[:, None]) @ self.shares)

    def quantiles(self, values: Floats, smoothing: Smoother) -> Floats:
        order = values.argsort(axis=1)
        shares = self.shares[order]
        below = shares.cumsum(axis=1) - shares / 2
        raw = np.sort(values, axis=1)
        raw = np.reshape(
            [np.interp(_SHARES, *cdf) for cdf in zip(below, raw, strict=True)], (-1, len(_SHARES))
        )
        # A heavy tail would leak into the middle. On this scale it is tame, and a normal
        # distribution hardly bends.
        middle = len(_SCORES) // 2
        centers, spreads = raw[:, [middle]], _TAME * (raw[:, [middle + 7]] - raw[:, [middle - 7]])
        smooth = np.sinh(np.arcsinh((raw - centers) / (spreads + 1e-300)) @ smoothing.matrix)
        # Smoothing is only to take out noise, so it stays within the raw quantiles' error.
        errors = _LEEWAY * np.sqrt(
            smoothing.probabilities * (1 - smoothing.probabilities) / self.ess
        )
        ends = smoothing.probabilities + np.array([-errors, errors])
        places = np.interp(ends, _SHARES, np.arange(len(_SHARES)))
        lower = np.minimum(places.astype(int), len(_SHARES) - 2)
        limits = (raw[:, lower] + (places - lower) * np.diff(raw)[:, lower]).swapaxes(0, 1)
        return np.sort(np.clip(centers + spreads * smooth, *limits), axis=1)

    def pareto_k(self) -> float:
        """The shape of the largest weights' tail (Vehtari et al. 2024; Zhang & Stephens 2009)."""
        size = int(min(len(self.shares) / 5, 3 * np.sqrt(len(self.shares))))
        tail = np.sort(self.shares)[-size - 1 :]
        excess = tail[1:] - tail[0]
        points = 30 + int(np.sqrt(size))
        grid = 1 - np.sqrt(points / (np.arange(points) + 0.5))
        grid = 1 / excess[-1] + grid / (3 * excess[int(size / 4 + 0.5) - 1])
        shapes = np.log1p(-grid[:, None] * excess).mean(axis=1)
        likelihoods = Weights.from_logs(size * (np.log(-grid / shapes) - shapes - 1))
        shape = np.log1p(-(likelihoods.shares @ grid) * excess).mean()
        return float((size * shape + 5) / (size + 10))

    def resample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Systematically, from a shuffled list: every kth Sobol point would lie in one corner."""
        order = generator.permutation(len(self.shares))
        marks = (np.arange(count) + generator.random()) / count
        return order[np.searchsorted(self.shares[order].cumsum()[:-1], marks)]
