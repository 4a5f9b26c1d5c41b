"""The estimates' normal sampling distribution, which gives errors and degrees of freedom.

It is worked out for several fits at once, which are along the first axis of every array.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.ml.covariances import Covariances, blocks_of
from prestudy.engines.ml.maximum import Maximum, Peak
from prestudy.engines.naming import name_covariances, name_family, name_fixed
from prestudy.numerics.optimizer import FLAT

# Under separation the optimiser stops where some linear predictor's standard error is in the
# hundreds, so a fit that stays below this needs no search for one.
_SUSPECT_ERROR = 5.0


class _Sampling:
    def __init__(self, maxima: Sequence[Maximum]) -> None:
        self.maxima, self.structure = maxima, maxima[0].structure
        self.peaks = Peak._make(map(np.array, zip(*(one.peak for one in maxima), strict=True)))
        blocks = blocks_of(self.structure.arrangement)
        self.covariances = Covariances(self.peaks.basis, self.peaks.units, blocks)
        self.best = self.peaks.beyond[:, : self.covariances.count]
        self.singular = self.covariances.are_singular(self.best)

    @property
    def changes(self) -> Floats:
        """As in `Coefficients`."""
        return np.empty((len(self.maxima), 0, 0, 0))

    def _covariance_root(self, free: slice = slice(None)) -> Floats:
        """Of those coordinates, given the others. As in lmerTest, flat directions do not vary."""
        scales = self.peaks.scales[:, free, None]
        values, vectors = np.linalg.eigh(self.peaks.hessian[:, free, free] * scales * scales.mT)
        return scales * vectors * np.sqrt(2 / np.where(values > FLAT, values, np.inf))[:, None]

    @cached_property
    def best_roots(self) -> Floats:
        """For each fit, relative to any sigma."""
        return np.moveaxis(self._roots(np.zeros((*self.best.shape, 1)))[..., 0], -1, 0)

    def _roots(self, moves: Floats) -> Floats:
        """With the fits and draws last. An SD that is 0 but for the tolerance becomes 0."""
        roots = self.covariances.roots(self.best[:, None] + moves.mT)
        roots *= ~self.covariances.vanishing(self.best)[:, None, ..., None]
        return roots.transpose(2, 3, 4, 0, 1).copy()

    def _name_fixed(self, fixed: Floats, auxiliary: Floats) -> dict[str, Floats]:
        centered = (self.peaks.fixed_back @ (self.peaks.origin[..., None] + fixed)).swapaxes(0, 1)
        means = self.peaks.column_means.T[..., None]
        return name_fixed(self.maxima[0].problem.layout, means, centered, auxiliary.swapaxes(0, 1))


class RemlSampling(_Sampling):
    """Its dimensions are the fixed effects', the covariances', and one for sigma given those."""

    @property
    def dimensions(self) -> int:
        return self.structure.n_fixed + self.covariances.count + 1

    @property
    def sigma(self) -> Floats:
        return np.sqrt(self.peaks.fixed_vector)

    @property
    def suspect(self) -> np.ndarray:
        return np.zeros(len(self.maxima), dtype=bool)

    @cached_property
    def _fixed_root(self) -> Floats:
        return self.sigma[..., None] * np.linalg.cholesky(self.peaks.fixed_matrix)

    @cached_property
    def _root(self) -> Floats:
        return self._covariance_root()

    @cached_property
    def _log_sigma_slopes(self) -> Floats:
        """Along all but the fixed effects' dimensions."""
        size = self.structure.n_fixed
        freedom = np.array([[len(maximum.problem.response) - size] for maximum in self.maxima])
        through = (self.peaks.variance_slopes[:, None] @ self._root)[:, 0] / 2
        return np.hstack([through, 1 / np.sqrt(2 * freedom)])

    @property
    def changes(self) -> Floats:
        slopes, size = self.peaks.matrix_slopes, self.structure.n_fixed
        slopes = (self._root.mT @ slopes.reshape(*slopes.shape[:2], size**2)).reshape(slopes.shape)
        whitening = (self.sigma[..., None] * np.linalg.inv(self._fixed_root))[:, None]
        changes = 2 * self._log_sigma_slopes[..., None, None] * np.eye(size)
        changes[:, :-1] += whitening @ slopes @ whitening.mT
        return changes

    def values(self, normals: Floats) -> dict[str, Floats]:
        """For each parameter, (fits, draws), from (dimensions, draws)."""
        size = self.structure.n_fixed
        fixed = self.peaks.unknowns[..., None] + self._fixed_root @ normals[:size]
        sigma = self.sigma * np.exp(self._log_sigma_slopes[:, None] @ normals[size:])[:, 0]
        roots = self._roots(self._root @ normals[size:-1]) * sigma
        named = self._name_fixed(fixed, fixed[:, :0])
        return named | name_covariances(self.structure, roots) | {"sigma": sigma}


class LaplaceSampling(_Sampling):
    @property
    def dimensions(self) -> int:
        return self.peaks.beyond.shape[1]

    @property
    def sigma(self) -> Floats:
        return np.ones((len(self.maxima), 1))

    @property
    def suspect(self) -> np.ndarray:
        """Of separation."""
        free = self._free
        ranges = np.array([maximum.structure.ranges[free] for maximum in self.maxima])
        variances = np.linalg.inv(self.peaks.fixed_matrix[:, free, free]).diagonal(0, 1, 2)
        # Rounding can make a vast variance negative, and its root then is no number.
        errors = np.sqrt(variances[:, : ranges.shape[1]]) * ranges
        return ~(errors < _SUSPECT_ERROR).all(axis=1)

    @property
    def _free(self) -> slice:
        """The unknowns that were searched: all but an ordinal model's intercept, the first."""
        return slice(self.covariances.count - self.dimensions, None)

    @cached_property
    def _root(self) -> Floats:
        model, count = self.structure.layout.model, self.covariances.count
        # clmm and glmmTMB take the observed information in all parameters.
        if model.is_ordinal or not model.family.fast_path:
            return self._covariance_root()
        # glmer.nb and glm.nb take the shape as known.
        root, end = np.zeros(self.peaks.hessian.shape), count + self.structure.n_fixed
        root[:, end:, end:] = self._covariance_root(slice(end, None))
        # Like glm, lme4 takes the expected information for a singular fit.
        is_plain = self.singular | (count == 0)
        if not is_plain.all():
            root[~is_plain, :end, :end] = self._covariance_root(slice(end))[~is_plain]
        expected = self.peaks.fixed_matrix[is_plain, : end - count, : end - count]
        root[is_plain, count:end, count:end] = np.linalg.inv(np.linalg.cholesky(expected)).mT
        return root

    def values(self, normals: Floats) -> dict[str, Floats]:
        structure, count, moves = self.structure, self.covariances.count, self._root @ normals
        unknowns = self.peaks.unknowns[..., None].repeat(normals.shape[1], axis=2)
        unknowns[:, self._free] += moves[:, count:]
        fixed, auxiliary = np.split(unknowns, [structure.n_fixed], axis=1)
        if structure.layout.model.is_ordinal:
            # An unused category has no width, or at either end lies infinitely far out.
            far = np.full_like(auxiliary[:, :1], np.inf)
            auxiliary = np.hstack([-far, auxiliary, far])[:, np.cumsum(self.maxima[0].used)[:-1]]
        values = self._name_fixed(fixed, auxiliary)
        values |= name_covariances(structure, self._roots(moves[:, :count]))
        return values | name_family(structure.layout, np.exp(auxiliary.swapaxes(0, 1)))


Sampling = RemlSampling | LaplaceSampling
