"""How far the first fixed effect's mean lies from the sketch's, as the SDs vary.

Where events are rare, a larger SD needs a much lower intercept, which a quadratic likelihood does
not know. The draws then miss that part of the posterior, and their weights do not show it. But a
mirrored pair's log weights differ by twice the miss times the pair's normal number.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prestudy.engines.laplace.weighted import Weights
from prestudy.model.arithmetic import Floats

_BENDS = (-np.inf, 0.0, 1.0, 2.0)
# A pair that differs by more says little about how far off it is.
_MOST_TELLING = 12.0


@dataclass(frozen=True)
class Drift:
    """In conditional SDs: a sum of broken lines, one in each SD's coordinate."""

    centers: Floats
    scales: Floats
    coefficients: Floats
    # The root mean square of the miss that was found, over the posterior.
    miss: float

    @classmethod
    def fit(
        cls, sds: Floats, weights: Weights, normals: Floats, shifts: Floats, gaps: Floats
    ) -> Self:
        """`gaps` are half the pairs' differences, with the draws already moved by `shifts`."""
        centers, scales = weights.moments(sds)
        features = _features(sds, centers, scales)
        # Far points count too: they are the ones that may have been missed.
        roots = (weights.shares / weights.shares.max()) ** 0.15 * (np.abs(gaps) < _MOST_TELLING)
        design = features * (roots * normals)
        inverse = np.linalg.inv(design @ design.T + 0.05 * np.eye(len(design)))
        gaps = roots * np.nan_to_num(gaps, posinf=0, neginf=0)
        missed = inverse @ (design @ gaps)
        noise = np.var(gaps - missed @ design) * ((inverse @ features) * features).sum(axis=0)
        miss = np.sqrt(max(weights.shares @ ((missed @ features) ** 2 - noise), 0))
        return cls(centers, scales, missed + inverse @ (design @ (roots * normals * shifts)), miss)

    def at(self, points: Floats) -> Floats:
        sds = points[: len(self.centers)]
        return self.coefficients @ _features(sds, self.centers, self.scales)


def _features(sds: Floats, centers: Floats, scales: Floats) -> Floats:
    scores = (sds - centers[:, None]) / scales[:, None]
    lines = [np.maximum(scores, bend) - max(bend, 0) for bend in _BENDS]
    return np.vstack([np.ones(sds.shape[1]), *lines])
