"""How far the drawn effects' means lie from the sketch's, as the SDs vary.

Where events are rare, a larger SD needs a much lower intercept, and on the logit scale it needs
larger slopes and group effects too. A quadratic likelihood knows neither. The draws then miss that
part of the posterior, and their weights do not show it. But a mirrored pair's log weights differ by
twice the sum, over the effects, of the miss times the pair's normal number.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.laplace.weighted import Weights

_BENDS = (-np.inf, 0.0, 1.0, 2.0)
# A pair that differs by more says little about how far off it is.
_MOST_TELLING = 12.0
# The effects' normal numbers are nearly uncorrelated, so fitting each in turn settles at once.
_SWEEPS = 2


@dataclass(frozen=True)
class Drift:
    """In conditional SDs: for each effect a sum of broken lines, one in each SD's coordinate."""

    centers: Floats
    scales: Floats
    # (effects, features)
    coefficients: Floats
    # The root mean square, over the posterior, of the largest miss that was found.
    miss: float

    @classmethod
    def fit(
        cls, sds: Floats, weights: Weights, normals: Floats, shifts: Floats, gaps: Floats
    ) -> Self:
        """`gaps` are half the pairs' differences, with the draws already moved by `shifts`.

        `normals` and `shifts` are (effects, points).
        """
        centers, scales = weights.moments(sds)
        features = _features(sds, centers, scales)
        # Far points count too: they are the ones that may have been missed.
        roots = (weights.shares / weights.shares.max()) ** 0.15 * (np.abs(gaps) < _MOST_TELLING)
        normals, left = roots * normals, roots * np.nan_to_num(gaps, posinf=0, neginf=0)
        squares = np.array([(features * drawn**2) @ features.T for drawn in normals])
        inverses = np.linalg.inv(squares + 0.05 * np.eye(len(features)))
        missed = np.zeros((len(normals), len(features)))
        for _ in range(_SWEEPS):
            for effect, drawn in enumerate(normals):
                left = left + drawn * (missed[effect] @ features)
                missed[effect] = inverses[effect] @ (features @ (drawn * left))
                left = left - drawn * (missed[effect] @ features)

        moments = (features * weights.shares) @ features.T
        found = ((missed @ moments) * missed).sum(axis=1)
        noise = np.var(left) * (inverses * moments).sum(axis=(1, 2))
        real = np.maximum(found - noise, 0)
        # A miss within its sampling error is not followed: with many effects those would add up.
        followed = missed * (real / (found + 1e-300))[:, None]
        earlier = np.einsum("efg,eg->ef", inverses, (normals**2 * shifts) @ features.T)
        return cls(centers, scales, earlier + followed, float(np.sqrt(real.max())))

    def at(self, points: Floats) -> Floats:
        sds = points[: len(self.centers)]
        return self.coefficients @ _features(sds, self.centers, self.scales)

    def heights(self, points: Floats) -> Floats:
        """By how many posterior SDs each point's highest SD lies above its mean, if at all."""
        scores = (points[: len(self.centers)] - self.centers[:, None]) / self.scales[:, None]
        return scores.max(axis=0, initial=0)


def _features(sds: Floats, centers: Floats, scales: Floats) -> Floats:
    scores = (sds - centers[:, None]) / scales[:, None]
    lines = [np.maximum(scores, bend) - max(bend, 0) for bend in _BENDS]
    return np.vstack([np.ones(sds.shape[1]), *lines])
