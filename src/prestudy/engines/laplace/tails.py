"""How long a tail each drawn group effect needs.

If a level has no events, or only events, nothing but its SD bounds its effect on one side; with one
or two, its likelihood falls slowly there. Quadrature follows such a tail, but the Gaussian from
which the other groupings are drawn is too narrow, and the more so the larger their SD.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prestudy.arrays import Floats, Integers, sum_by
from prestudy.engines.posterior import Posterior
from prestudy.numerics.records import Coordinates
from prestudy.numerics.sketch import Sketch

# The stretch for each standard error in an SD, and in the length over which a likelihood falls.
_WITH_SD, _WITH_LENGTH = 0.4, 0.5
_MOST_STRETCH = 1.2
# From the peak: on the link's scale, or for a family with a scale of its own.
_FAR, _FAR_SIGMAS = 30.0, 4.0


@dataclass(frozen=True)
class Tails:
    coordinates: Coordinates
    # For each effect, in the order of their normal numbers: the coordinate of its SD, one over its
    # standard error in the sketch, and the stretch that its likelihood alone would need.
    sds: Integers
    roots: Floats
    most: Floats

    @classmethod
    def of(cls, posterior: Posterior, sketch: Sketch) -> Self:
        terms = posterior.terms
        strata, entries = terms.strata, terms.entries
        drawn = slice(entries.bounds[1], entries.n_of_groups)
        values, count = entries.values[:, drawn], strata.n_effects - strata.firsts[1]
        effects = strata.n_effects - 1 - entries.unknowns[:, drawn].astype(np.int64).ravel()

        def by_effect(per_entry: Floats) -> Floats:
            return sum_by(effects, per_entry.ravel(), count)

        # How steeply each term's log likelihood falls, far below its peak and far above it.
        far = _FAR_SIGMAS * sketch.sigma if terms.family.has_scale else _FAR
        below, above = (
            np.abs(terms.expand(sketch.x, sketch.auxiliary, terms.likelihood.offset + shift).slopes)
            for shift in (-far, far)
        )
        up, down = np.maximum(values, 0), np.maximum(-values, 0)
        slopes = np.minimum(
            by_effect(up * below[:, None] + down * above[:, None]),
            by_effect(up * above[:, None] + down * below[:, None]),
        )
        roots = np.sqrt(by_effect(sketch.curvatures[:, None] * values**2)) / sketch.sigma

        positions = np.zeros(count, dtype=np.int64)
        positions[effects] = entries.positions[:, drawn].ravel()
        first_sds = np.cumsum(strata.widths) - strata.widths
        sds = first_sds[strata.grouping[positions]] + positions - strata.block[positions]
        most = np.minimum(_WITH_LENGTH * roots / (slopes + 1e-9), _MOST_STRETCH)
        return cls(posterior.coordinates, sds, roots, most)

    def stretches(self, points: Floats) -> Floats:
        """As (effects, points)."""
        units, is_mirrored = self.coordinates.units[:, None], self.coordinates.mirrored[:, None]
        of_sds = points[: len(units)]
        sds = units * np.where(is_mirrored, np.sinh(of_sds), np.exp(of_sds))
        return np.minimum(_WITH_SD * self.roots[:, None] * sds[self.sds], self.most[:, None])
