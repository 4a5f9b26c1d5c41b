"""Weighted draws from one posterior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.laplace.drift import Drift
from prestudy.engines.laplace.numbers import even_normals, with_long_tails
from prestudy.engines.laplace.proposal import Proposal
from prestudy.engines.laplace.runs import sort_into_runs
from prestudy.engines.laplace.tails import Tails
from prestudy.engines.laplace.weighted import Weights
from prestudy.engines.naming import name_covariances, name_family, name_fixed
from prestudy.engines.posterior import LONG_TAILED, Posterior
from prestudy.engines.record import Problem
from prestudy.numerics.quadrature import LANES, Rule, Runs
from prestudy.numerics.sketch import Sketch
from prestudy.numerics.weights import Weighed, weigh

# For half the difference of a pair's log weights. Below the first there is no drift to speak of;
# above the second the drawn group effects' is followed too, given this many points for each.
_ALIKE, _UNLIKE, _POINTS_FOR_EACH = 0.3, 0.5, 32
# Of the effects' tails.
_STRETCH = 0.35
# The fixed effects widen by this much for each posterior SD by which an SD is above its mean, and
# by this power of a falling shape.
_WITH_SDS, _WITH_SHAPE = 0.15, 0.4
# A Gaussian this many times narrower than the posterior holds a slope at 0.
_PINNING = 1e5


@dataclass(frozen=True)
class Sample:
    """Each point of the coordinates has two draws of the effects, one the other's mirror image."""

    proposal: Proposal
    rule: Rule
    # (dimensions, points)
    points: Floats
    # Of the first normal numbers, in both of a pair: (effects, points).
    shifts: Floats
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

    def some_pairs(self, generator: np.random.Generator) -> tuple[Floats, Floats, np.ndarray]:
        """Equally weighted points to fill the lanes: those, their pairs' normals and numbers."""
        points = self.weights.resample(LANES // 2, generator)
        chosen = (2 * points[:, None] + np.arange(2)).ravel()
        return self.points[:, points], self.normals[chosen], chosen

    def resample(self, count: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Equally weighted draws: their points and their normals."""
        chosen = self.draw_weights.resample(count, generator)
        return self.points[:, chosen // 2], self.normals[chosen]


@dataclass(frozen=True)
class Sampler:
    posterior: Posterior
    sketch: Sketch
    runs: Runs
    generator: np.random.Generator
    pinned: int | None = None

    @classmethod
    def of(cls, problem: Problem, seed: int) -> Self:
        posterior = Posterior(problem, condense=not problem.keep_effects)
        sketch = posterior.sketch()
        runs = sort_into_runs(posterior.terms, sketch.roots)
        return cls(posterior, sketch, runs, np.random.default_rng(seed))

    def pinned_at_zero(self, slope: int, sd: float) -> Self:
        """Its weights are for the posterior density where that slope, of about this SD, is 0."""
        precisions, scores = self.sketch.prior_precision.copy(), self.sketch.prior_score.copy()
        precisions[slope] = (_PINNING / sd) ** 2
        scores[slope] = -self.posterior.terms.origin[slope] * precisions[slope]
        sketch = self.sketch._replace(prior_precision=precisions, prior_score=scores)
        return replace(self, sketch=sketch, pinned=slope)

    @property
    def is_normal(self) -> bool:
        return self.posterior.terms.family.is_normal

    @property
    def leaf_width(self) -> int:
        """The number of effects in each integral by quadrature."""
        return 0 if self.is_normal else int(self.posterior.structure.strata.starts[1])

    @property
    def drawn_effects(self) -> int:
        """The number of group effects that are not integrated out."""
        strata = self.posterior.structure.strata
        return 0 if self.is_normal else int(strata.n_effects - strata.firsts[1])

    @cached_property
    def _tails(self) -> Tails:
        return Tails.of(self.posterior, self.sketch)

    def draw(
        self, proposal: Proposal, count: int, rule: Rule, drift: Drift | None = None
    ) -> Sample:
        n_fixed, size = self.posterior.structure.n_fixed, len(proposal.root)
        even = even_normals(n_fixed + size + self.drawn_effects, count, self.generator)
        points, log_density = proposal.draw(even[n_fixed : n_fixed + size])
        # The effects get longer tails, where intervals end.
        fixed, of_fixed = with_long_tails(even[:n_fixed], _STRETCH)
        least = self._tails.stretches(points) if self.drawn_effects else 0.0
        drawn, of_drawn = with_long_tails(even[n_fixed + size :], _STRETCH, least)
        widening = self._widening(points, drift)
        log_density += of_fixed + of_drawn - n_fixed * np.log(widening)
        normals = np.empty((2 * count, len(even) - size))
        normals[::2, :n_fixed], normals[::2, n_fixed:] = (widening * fixed).T, drawn.T
        normals[1::2] = -normals[::2]
        shifts = drift.at(points) if drift else np.zeros((n_fixed, count))
        normals[:, : len(shifts)] += np.repeat(shifts.T, 2, axis=0)
        weighed = self.weigh(points, normals, rule)
        # The core takes the normal numbers to be standard ones.
        log_weights = weighed.log_weights - np.einsum("ij,ij->i", normals, normals) / 2
        log_weights = log_weights.reshape(-1, 2) - log_density[:, None]
        return Sample(proposal, rule, points, shifts, normals, weighed, log_weights)

    def _widening(self, points: Floats, drift: Drift | None) -> Floats:
        """Of the fixed effects, where the data say less about them than in the sketch."""
        widening = np.ones(points.shape[1])
        if drift:
            widening += _WITH_SDS / self.posterior.structure.n_fixed**0.5 * drift.heights(points)
        family = self.posterior.terms.family
        if any(kind.levels_off for kind in family.parameters) and not family.has_scale:
            fallen = self.sketch.centers[LONG_TAILED] - points[LONG_TAILED]
            widening *= np.exp(_WITH_SHAPE * np.maximum(fallen, 0))
        return widening

    def leaf_variances(self, sample: Sample) -> Floats:
        """For each point, the sum over the effects that are integrated out."""
        roots = sample.weighed.roots[:, self.posterior.structure.strata.grouping[0]]
        return np.square(roots).sum(axis=(1, 2))

    def towards_large_sds(self, sample: Sample) -> Sample:
        """Reweighted so that a third of it is the twentieth where the first stratum varies most."""
        order = np.argsort(-self.leaf_variances(sample))
        beyond = np.empty(len(order))
        beyond[order] = sample.weights.shares[order].cumsum()
        return replace(sample, log_weights=sample.log_weights - np.log(beyond + 0.02)[:, None])

    def drift(self, sample: Sample) -> Drift | None:
        """None if the pairs' weights are so alike that there can be none to speak of."""
        gaps = (sample.log_weights[:, 0] - sample.log_weights[:, 1]) / 2
        unlike = np.sqrt(sample.weights.shares @ np.fmin(gaps**2, 100))
        if not sample.shifts.any() and unlike < _ALIKE:
            return None
        shifts, dimensions = sample.shifts, sample.normals.shape[1]
        if unlike > _UNLIKE and len(gaps) >= _POINTS_FOR_EACH * dimensions:
            shifts = np.pad(shifts, ((0, dimensions - len(shifts)), (0, 0)))
        sds = sample.points[: len(self.posterior.coordinates.units)]
        normals = sample.normals[::2, : len(shifts)].T - shifts
        return Drift.fit(sds, sample.weights, normals, shifts, gaps)

    def weigh(
        self, points: Floats, normals: Floats, rule: Rule, keep_effects: bool = False
    ) -> Weighed:
        weighed = weigh(
            *self.posterior.arguments,
            *(self.sketch, self.runs, rule),
            *(np.ascontiguousarray(points.T), normals),
            int(self.generator.integers(2**31)),
            keep_effects,
        )
        if self.pinned is not None:
            # That slope was not really drawn, so its Gaussian's density is no part of the weight.
            precision = self.sketch.prior_precision[self.pinned]
            weighed.log_weights[:] += (
                np.log(precision / (2 * np.pi)) - normals[:, self.pinned] ** 2
            ) / 2
        return weighed

    def effects(self, weighed: Weighed) -> dict[str, Floats]:
        """The fixed effects and thresholds, for each draw."""
        structure = self.posterior.structure
        fixed = weighed.unknowns[:, structure.fixed_in_x].T + self.posterior.terms.origin[:, None]
        thresholds = weighed.auxiliary.T.repeat(
            len(weighed.unknowns) // len(weighed.auxiliary), axis=1
        )
        return name_fixed(structure.layout, structure.column_means, fixed, thresholds)

    def others(self, weighed: Weighed) -> dict[str, Floats]:
        """The other parameters, for each point."""
        structure = self.posterior.structure
        values = name_covariances(structure, weighed.roots.transpose(1, 2, 3, 0).copy())
        return values | name_family(structure.layout, weighed.auxiliary.T)
