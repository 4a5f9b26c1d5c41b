"""The estimates' normal sampling distribution, which gives errors and degrees of freedom."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from prestudy.engines.core.records import CUMULATIVE, NEGBINOMIAL
from prestudy.engines.ml.criteria import Laplace, Reml
from prestudy.engines.ml.optimizer import Optimum
from prestudy.engines.naming import name_covariances, name_fixed
from prestudy.engines.record import Problem
from prestudy.model.arithmetic import Floats


@dataclass(frozen=True)
class RemlSampling:
    """Its dimensions are the fixed effects', the covariances', and one for sigma given those."""

    criterion: Reml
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
        return self.optimum.covariance_root()

    @cached_property
    def _slopes(self) -> tuple[Floats, Floats]:
        """Of log sigma and of the fixed effects' covariance, along all but their dimensions."""
        optimum, size = self.optimum, len(self._fixed_root)
        deviances = [near.deviance for near in (optimum.at, *optimum.neighbours)]
        variances = np.array([deviance.fixed_vector[0] for deviance in deviances])
        covariances = np.array([d.fixed_matrix.ravel() for d in deviances]) * variances[:, None]
        along = (self._root / optimum.differences[:, None]).T
        own = (2 * self.criterion.freedom) ** -0.5
        log_sigma = np.append(along @ np.log(variances[1:] / variances[0]) / 2, own)
        covariance = np.vstack(
            [along @ (covariances[1:] - covariances[0]), 2 * own * covariances[0]]
        )
        return log_sigma, covariance.reshape(-1, size, size)

    def values(self, normals: Floats) -> dict[str, Floats]:
        terms, size = self.criterion.terms, len(self._fixed_root)
        fixed = terms.origin + self.optimum.at.x[-1 - size : -1]
        fixed = fixed[:, None] + self._fixed_root @ normals[:size]
        sigma = self.sigma * np.exp(self._slopes[0] @ normals[size:])
        roots = _roots(self.criterion, self.optimum, self._root @ normals[size:-1]) * sigma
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
        variance = self.sigma**2 * self.criterion.freedom / rows
        return float(-rows / 2 * (1 + np.log(2 * np.pi * variance)))


@dataclass(frozen=True)
class LaplaceSampling:
    criterion: Laplace
    optimum: Optimum
    # Which categories of an ordinal response occur; only those were fitted.
    used: np.ndarray
    sigma: float = 1.0

    @property
    def dimensions(self) -> int:
        return len(self.optimum.at.point)

    @cached_property
    def _root(self) -> Floats:
        criterion, optimum = self.criterion, self.optimum
        kind, count = criterion.terms.likelihood.kind, criterion.count
        if kind == CUMULATIVE:
            return optimum.covariance_root()
        # glmer.nb and glm.nb take the shape as known.
        root, end = np.zeros((self.dimensions,) * 2), self.dimensions - (kind == NEGBINOMIAL)
        root[end:, end:] = optimum.covariance_root(slice(end, None))
        if count and not criterion.covariances.is_singular(optimum.beyond):
            root[:end, :end] = optimum.covariance_root(slice(end))
            return root
        # Like glm, lme4 takes the expected information for a singular fit.
        expected = optimum.at.deviance.fixed_matrix[: end - count, : end - count]
        root[count:end, count:end] = np.linalg.inv(np.linalg.cholesky(expected)).T
        return root

    def values(self, normals: Floats) -> dict[str, Floats]:
        terms, count = self.criterion.terms, self.criterion.count
        moves, size = self._root @ normals, len(terms.origin)
        unknowns = np.zeros((size + terms.likelihood.n_cuts, normals.shape[1]))
        unknowns[self.criterion.free] = self.optimum.at.point[count:, None] + moves[count:]
        cuts = unknowns[size:]
        if terms.likelihood.kind == CUMULATIVE:
            # An unused category has no width, or at either end lies infinitely far out.
            edges = np.pad(cuts, ((1, 1), (0, 0)), constant_values=((-np.inf, np.inf), (0, 0)))
            cuts = edges[np.cumsum(self.used)[:-1]]
        values = name_fixed(terms.structure, terms.origin[:, None] + unknowns[:size], cuts)
        values |= name_covariances(
            terms.structure, _roots(self.criterion, self.optimum, moves[:count])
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


def _roots(criterion: Reml | Laplace, optimum: Optimum, moves: Floats) -> Floats:
    """With the draws last. An SD that is 0 but for the optimiser's tolerance becomes 0."""
    covariances, best = criterion.covariances, optimum.beyond[: len(moves)]
    roots = covariances.roots(best + moves.T) * ~covariances.vanishing(best)[..., None]
    return roots.transpose(1, 2, 3, 0)
