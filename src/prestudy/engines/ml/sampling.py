"""The estimates' normal sampling distribution, which gives errors and degrees of freedom."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dsyev
from scipy.special import gammaln

from prestudy.engines.core.optimizer import FLAT, Optimum
from prestudy.engines.core.records import CUMULATIVE, NEGBINOMIAL
from prestudy.engines.ml.search import Search
from prestudy.engines.naming import name_covariances, name_fixed
from prestudy.engines.record import Problem
from prestudy.model.arithmetic import Floats


@dataclass(frozen=True)
class RemlSampling:
    """Its dimensions are the fixed effects', the covariances', and one for sigma given those."""

    search: Search
    optimum: Optimum

    @property
    def dimensions(self) -> int:
        return len(self._fixed_root) + len(self._root) + 1

    @cached_property
    def sigma(self) -> float:
        return float(np.sqrt(self.optimum.at.deviance.fixed_vector[0]))

    @cached_property
    def _fixed_root(self) -> Floats:
        return self.sigma * np.linalg.cholesky(self.optimum.at.deviance.fixed_matrix)

    @cached_property
    def _root(self) -> Floats:
        return _covariance_root(self.optimum)

    @cached_property
    def _slopes(self) -> tuple[Floats, Floats]:
        """Of log sigma and of the fixed effects' covariance, along all but their dimensions."""
        curvature, matrix = self.optimum.curvature, self.optimum.at.deviance.fixed_matrix
        own = (2 * self.search.criterion.freedom) ** -0.5
        log_sigma = np.append(curvature.variance_slopes @ self._root / 2, own)
        covariance = 2 * log_sigma[:, None, None] * matrix
        covariance[:-1] += (curvature.matrix_slopes.T @ self._root).T
        return log_sigma, self.sigma**2 * covariance

    def values(self, normals: Floats) -> dict[str, Floats]:
        terms, size = self.search.terms, len(self._fixed_root)
        fixed = terms.origin + self.optimum.at.x[-1 - size : -1]
        fixed = fixed[:, None] + self._fixed_root @ normals[:size]
        sigma = self.sigma * np.exp(self._slopes[0] @ normals[size:])
        roots = _roots(self.search, self.optimum, self._root @ normals[size:-1]) * sigma
        named = name_fixed(terms.structure, fixed, fixed[:0])
        return named | name_covariances(terms.structure, roots) | {"sigma": sigma}

    def freedoms(self, slopes: Floats) -> Floats:
        """Satterthwaite's, from each quantity's slopes in the dimensions."""
        contrasts = np.linalg.solve(self._fixed_root.T, slopes[:, : len(self._fixed_root)].T).T
        changes = ((contrasts @ self._slopes[1]) * contrasts).sum(axis=2)
        return 2 * np.square(slopes).sum(axis=1) ** 2 / np.square(changes).sum(axis=0)

    def log_likelihood(self, problem: Problem) -> float:
        if len(self._root):
            return -self.optimum.at.deviance.value / 2
        # For lm, R reports the likelihood itself.
        rows = len(problem.response)
        variance = self.sigma**2 * self.search.criterion.freedom / rows
        return float(-rows / 2 * (1 + np.log(2 * np.pi * variance)))


@dataclass(frozen=True)
class LaplaceSampling:
    search: Search
    optimum: Optimum
    # Which categories of an ordinal response occur; only those were fitted.
    used: np.ndarray
    sigma: float = 1.0

    @property
    def dimensions(self) -> int:
        return len(self.optimum.at.point)

    @cached_property
    def _root(self) -> Floats:
        search, optimum = self.search, self.optimum
        kind, count = search.terms.likelihood.kind, len(search.covariances.start)
        if kind == CUMULATIVE:
            return _covariance_root(optimum)
        # glmer.nb and glm.nb take the shape as known.
        root, end = np.zeros((self.dimensions,) * 2), self.dimensions - (kind == NEGBINOMIAL)
        root[end:, end:] = _covariance_root(optimum, slice(end, None))
        if count and not search.covariances.is_singular(optimum.beyond):
            root[:end, :end] = _covariance_root(optimum, slice(end))
            return root
        # Like glm, lme4 takes the expected information for a singular fit.
        expected = optimum.at.deviance.fixed_matrix[: end - count, : end - count]
        root[count:end, count:end] = np.linalg.inv(np.linalg.cholesky(expected)).T
        return root

    def values(self, normals: Floats) -> dict[str, Floats]:
        terms, count = self.search.terms, len(self.search.covariances.start)
        moves, size = self._root @ normals, len(terms.origin)
        unknowns = np.zeros((size + terms.likelihood.n_cuts, normals.shape[1]))
        unknowns[self.search.free] = self.optimum.at.point[count:, None] + moves[count:]
        cuts = unknowns[size:]
        if terms.likelihood.kind == CUMULATIVE:
            # An unused category has no width, or at either end lies infinitely far out.
            edges = np.pad(cuts, ((1, 1), (0, 0)), constant_values=((-np.inf, np.inf), (0, 0)))
            cuts = edges[np.cumsum(self.used)[:-1]]
        values = name_fixed(terms.structure, terms.origin[:, None] + unknowns[:size], cuts)
        values |= name_covariances(
            terms.structure, _roots(self.search, self.optimum, moves[:count])
        )
        return values | ({"shape": np.exp(cuts[0])} if terms.likelihood.kind == NEGBINOMIAL else {})

    def freedoms(self, slopes: Floats) -> Floats:
        return np.full(len(slopes), np.inf)

    def log_likelihood(self, problem: Problem) -> float:
        """With the terms in the data alone, which the core leaves out."""
        response, trials, constant = problem.response, problem.layout.trials, 0.0
        family = problem.layout.model.family
        if family.link == "log" or family.needs_trials:
            constant -= gammaln(response + 1).sum()
        if family.needs_trials:
            constant += (gammaln(trials + 1) - gammaln(trials - response + 1)).sum()
        return float(constant - self.optimum.at.deviance.value / 2)


def _covariance_root(optimum: Optimum, free: slice = slice(None)) -> Floats:
    """Of those coordinates, given the others. As in lmerTest, flat directions do not vary."""
    scales = optimum.curvature.scales[free]
    scaled = optimum.curvature.hessian[free, free] * scales * scales[:, None]
    # On matrices this small, NumPy's checks would take longer than LAPACK's work.
    values, vectors = dsyev(scaled)[:2] if len(scales) else (scales, scaled)
    return scales[:, None] * vectors * np.sqrt(2 / np.where(values > FLAT, values, np.inf))


def _roots(search: Search, optimum: Optimum, moves: Floats) -> Floats:
    """With the draws last. An SD that is 0 but for the optimiser's tolerance becomes 0."""
    covariances, best = search.covariances, optimum.beyond[: len(moves)]
    roots = covariances.roots(best + moves.T) * ~covariances.vanishing(best)[..., None]
    return roots.transpose(1, 2, 3, 0)
