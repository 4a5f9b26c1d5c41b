"""Where a model's maximum likelihood estimates tend to, when the responses follow another model.

They solve the score equations with each response replaced by its expectation (White 1982). This
is for a family that is multinomial or declares its variance; a normal one needs only least squares.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from prestudy.arrays import Floats
from prestudy.model.model import Layout

_NODES, _MASSES = hermegauss(60)
_MOST_STEPS, _TOLERANCE, _TINY = 100, 1e-11, 1e-300


@dataclass(frozen=True)
class Expectation:
    """Of the response; or of being in each category, of which a binary response has two."""

    layout: Layout
    # Of the layout's rows.
    weights: Floats
    # The values of the family's parameters, on which its variance may depend.
    parameters: Floats

    def of(self, linear: Floats, variance: Floats, thresholds: Floats) -> Floats:
        """Averaged over normal noise of this variance in the linear predictor."""
        if not variance.any():
            return self._means(linear, thresholds)[0]
        total = sum(
            mass * self._means(linear + node * np.sqrt(variance), thresholds)[0]
            for node, mass in zip(_NODES, _MASSES, strict=True)
        )
        return total / _MASSES.sum()

    def fit(self, expected: Floats, start: Floats) -> Floats | None:
        """The slopes, then any thresholds, by Fisher scoring; None if that does not converge."""
        matrices, variance = self.layout.matrices, self.layout.model.family.variance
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
            # A multinomial's score is that of a Poisson count in each category.
            variances = variance(means, self.parameters) if variance else means
            root = np.sqrt(self.weights[:, None] / (variances + _TINY))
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
        link = self.layout.model.family.link
        if not self.layout.model.family.is_multinomial:
            column = linear[:, None]
            return link.inverse(column), link.slope(column), np.empty((len(linear), 1, 0))
        gaps = np.r_[-np.inf, thresholds if len(thresholds) else 0, np.inf] - linear[:, None]
        below, above, density = link.inverse(gaps), link.inverse(-gaps), link.slope(gaps)
        # The difference of two chances, in a form that keeps its digits where both are near 1.
        means = below[:, 1:] * above[:, :-1] - below[:, :-1] * above[:, 1:]
        bounds = np.diff(np.eye(gaps.shape[1]), axis=0)[:, 1 : len(thresholds) + 1]
        by_threshold = bounds * density[:, None, 1 : len(thresholds) + 1]
        return means, -np.diff(density), by_threshold
