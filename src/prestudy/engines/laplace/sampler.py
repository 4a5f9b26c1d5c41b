"""Weighted draws from one posterior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prestudy.engines.core.quadrature import Rule, Runs
from prestudy.engines.core.records import NORMAL
from prestudy.engines.core.sketch import Sketch
from prestudy.engines.core.weights import Weighed, weigh
from prestudy.engines.laplace.numbers import even_normals
from prestudy.engines.laplace.proposal import Proposal
from prestudy.engines.laplace.runs import sort_into_runs
from prestudy.engines.laplace.weighted import Weights
from prestudy.engines.naming import name_covariances, name_fixed
from prestudy.engines.posterior import Posterior
from prestudy.model.arithmetic import Floats


@dataclass(frozen=True)
class Sample:
    """Each point of the coordinates has two draws of the effects, one the other's mirror image."""

    # (dimensions, points)
    points: Floats
    # (draws, dimensions)
    normals: Floats
    weighed: Weighed
    # (points, 2)
    log_weights: Floats

    @cached_property
    def weights(self) -> Weights:
        """Of the points."""
        return Weights.from_logs(np.logaddexp(*self.log_weights.T))

    @cached_property
    def draw_weights(self) -> Weights:
        return Weights.from_logs(self.log_weights.ravel())

    def resample(
        self, count: int, generator: np.random.Generator
    ) -> tuple[Floats, Floats, np.ndarray]:
        """Equally weighted draws: their points, their normals, and their numbers."""
        chosen = self.draw_weights.resample(count, generator)
        return self.points[:, chosen // 2], self.normals[chosen], chosen


@dataclass(frozen=True)
class Sampler:
    posterior: Posterior
    sketch: Sketch
    generator: np.random.Generator

    @property
    def is_normal(self) -> bool:
        return self.posterior.terms.likelihood.kind == NORMAL

    @property
    def leaf_width(self) -> int:
        """The number of effects in each integral by quadrature."""
        return 0 if self.is_normal else int(self.posterior.structure.tiers.starts[1])

    @property
    def drawn_effects(self) -> int:
        """The number of group effects that are not integrated out."""
        firsts = self.posterior.structure.tiers.firsts
        return 0 if self.is_normal else int(firsts[-1] - firsts[1])

    def draw(self, proposal: Proposal, count: int, rule: Rule) -> Sample:
        n_fixed, size = self.posterior.structure.n_fixed, len(proposal.root)
        even = even_normals(n_fixed + size + self.drawn_effects, count, self.generator)
        points, log_density = proposal.draw(even[n_fixed : n_fixed + size])
        # The fixed effects get wider tails, where intervals end.
        stretch = 0.35 / n_fixed**0.25
        fixed = np.sinh(stretch * even[:n_fixed]) / stretch
        log_ratio = (
            np.square(even[:n_fixed]) - np.square(fixed) + np.log1p(np.square(stretch * fixed))
        )
        normals = np.empty((2 * count, len(even) - size))
        normals[::2, :n_fixed], normals[::2, n_fixed:] = fixed.T, even[n_fixed + size :].T
        normals[1::2] = -normals[::2]
        weighed = self.weigh(points, normals, rule)
        of_points = log_ratio.sum(axis=0) / 2 - log_density
        return Sample(
            points, normals, weighed, weighed.log_weights.reshape(-1, 2) + of_points[:, None]
        )

    def weigh(
        self, points: Floats, normals: Floats, rule: Rule, keep_effects: bool = False
    ) -> Weighed:
        return weigh(
            *self.posterior.arguments,
            *(self.sketch, self._runs, rule),
            *(np.ascontiguousarray(points.T), normals),
            int(self.generator.integers(2**31)),
            keep_effects,
        )

    def effects(self, weighed: Weighed) -> dict[str, Floats]:
        """The fixed effects and thresholds, for each draw."""
        structure = self.posterior.structure
        unknowns = weighed.unknowns[:, -1 - structure.n_fixed - structure.n_cuts : -1].T
        fixed = unknowns[: structure.n_fixed] + self.posterior.terms.origin[:, None]
        return name_fixed(structure, fixed, unknowns[structure.n_fixed :])

    def others(self, points: Floats, weighed: Weighed) -> dict[str, Floats]:
        """The other parameters, for each point."""
        structure = self.posterior.structure
        values = name_covariances(structure, weighed.roots.transpose(1, 2, 3, 0).copy())
        auxiliary = structure.layout.model.family.auxiliary
        return values | ({auxiliary: np.exp(points[-1])} if auxiliary in ("sigma", "shape") else {})

    @cached_property
    def _runs(self) -> Runs:
        return sort_into_runs(self.posterior.terms)
