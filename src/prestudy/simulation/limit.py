"""Where a model's maximum likelihood estimates tend to, when the responses follow another model.

They solve the score equations with each response replaced by its expectation (White 1982). This
is for the log and logit links; a normal response needs only least squares.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from prestudy.arrays import Floats, inv_logit
from prestudy.model.model import Layout

_NODES, _MASSES = hermegauss(60)
_MOST_STEPS, _TOLERANCE, _TINY = 100, 1e-11, 1e-300


@dataclass(frozen=True)
class Expectation:
    """Of a count; or of being in each category, of which a binary response has two."""

    layout: Layout
    # Of the layout's rows.
    weights: Floats
    # Of the negative binomial; infinite for the other families.
    shape: float

    def of(self, linear: Floats, variance: Floats, thresholds: Floats) -> Floats:
        """Averaged over normal noise of this variance in the linear predictor."""
        if self.layout.model.family.link.name == "log":
            return np.exp(linear + variance / 2)[:, None]
        if not variance.any():
            return self._means(linear, thresholds)[0]
        total = sum(
            mass * self._means(linear + node * np.sqrt(variance), thresholds)[0]
            for node, mass in zip(_NODES, _MASSES, strict=True)
        )
        return total / _MASSES.sum()

    def fit(self, expected: Floats, start: Floats) -> Floats | None:
        """The slopes, then any thresholds, by Fisher scoring; None if that does not converge."""
        matrices = self.layout.matrices
        columns = self.layout.model.slopes(matrices.fixed).values
        size, estimates = columns.shape[1], start
        # Thresholds move the linear predictor as far as they move themselves.
        sizes = np.r_[np.sqrt(self.weights @ columns**2), np.ones(len(start) - size)]
        for _ in range(_MOST_STEPS):
            means, by_linear, by_threshold = self._means(
                columns @ estimates[:size] + matrices.offset, estimates[size:]
            )
            if not (np.isfinite(means).all() and means.min() >= 0):
                return None
            root = np.sqrt(self.weights[:, None] / (means + means**2 / self.shape + _TINY))
            slopes = np.dstack([by_linear[..., None] * columns[:, None], by_threshold]) / sizes
            step = np.linalg.lstsq(
                (root[..., None] * slopes).reshape(-1, len(start)),
                (root * (expected - means)).ravel(),
            )[0]
            step /= sizes
            moves = columns @ step[:size]
            length = np.sqrt(self.weights @ moves**2) + np.abs(step[size:]).max(initial=0)
            estimates = estimates + step / max(length, 1)
            if length < _TOLERANCE:
                return estimates
        return None

    def _means(self, linear: Floats, thresholds: Floats) -> tuple[Floats, Floats, Floats]:
        """As (rows, categories), with their derivatives by the predictor and by each threshold."""
        if self.layout.model.family.link.name == "log":
            means = np.exp(linear)[:, None]
            return means, means, np.empty((len(linear), 1, 0))
        gaps = np.r_[-np.inf, thresholds if len(thresholds) else 0, np.inf] - linear[:, None]
        below, above = inv_logit(gaps), inv_logit(-gaps)
        density = below * above
        # The difference of two chances, in a form that keeps its digits where both are near 1.
        means = below[:, 1:] * above[:, :-1] - below[:, :-1] * above[:, 1:]
        bounds = np.diff(np.eye(gaps.shape[1]), axis=0)[:, 1 : len(thresholds) + 1]
        by_threshold = bounds * density[:, None, 1 : len(thresholds) + 1]
        return means, -np.diff(density), by_threshold
