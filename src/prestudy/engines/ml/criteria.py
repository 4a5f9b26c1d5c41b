"""REML and the Laplace approximation, as functions of well-scaled coordinates."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from prestudy.engines.arrangement import group_entries, new_unknowns, new_workspace
from prestudy.engines.condensing import condensed
from prestudy.engines.core.deviance import Deviance, laplace_deviance, reml
from prestudy.engines.core.elimination import assemble
from prestudy.engines.core.records import CUMULATIVE
from prestudy.engines.ml.optimizer import Evaluation, positive_part
from prestudy.engines.structure import Structure
from prestudy.engines.terms import Terms
from prestudy.model.arithmetic import Floats

# In standard errors of one level's effect.
_FIRST_SD, _NO_SD = 2.0, 2e-3
# On the scale of the linear predictor.
_LONGEST_FIXED_STEP = 4.0
_EVALUATIONS = 30


@dataclass(frozen=True)
class Covariances:
    """The entries of a Cholesky factor for each block of effects, on orthonormal columns.

    Signs are free, so an SD of 0 is an ordinary point and needs no bound.
    """

    # What each coordinate adds to the roots, (coordinates, groupings, columns, columns).
    basis: Floats
    start: Floats
    # For each block: its coordinates, which fill a lower triangle, and its size.
    blocks: list[tuple[slice, int]]
    # For each column: the standard error of one level's effect.
    units: Floats

    @classmethod
    def of(cls, structure: Structure, informations: list[Floats]) -> Self:
        widths = structure.tiers.widths
        shape = (len(widths), *[widths.max(initial=0)] * 2)
        basis, blocks, units = [], [], np.ones(shape[:2])
        start: list[float] = []
        for at, information in enumerate(informations):
            for block in structure.groupings[at].blocks:
                own, size = slice(block.start, block.stop), len(block)
                whitening = np.linalg.inv(np.linalg.cholesky(information[own, own]))
                units[at, own] = information.diagonal()[own] ** -0.5
                blocks.append((slice(len(start), len(start) + size * (size + 1) // 2), size))
                for row in range(size):
                    for column in range(row + 1):
                        basis.append(np.zeros(shape))
                        basis[-1][at, own, block.start + column] = whitening[row]
                        start.append(_FIRST_SD * (row == column))
        return cls(np.reshape(basis, (len(start), *shape)), np.array(start), blocks, units)

    @cached_property
    def _flat(self) -> Floats:
        return self.basis.reshape(len(self.basis), np.prod(self.basis.shape[1:]))

    def roots(self, points: Floats) -> Floats:
        return (points @ self._flat).reshape(*points.shape[:-1], *self.basis.shape[1:])

    def gradient(self, roots: Floats, deviance: Deviance) -> Floats:
        return 2 * self._flat @ (deviance.by_covariance @ roots).ravel()

    def scoring_matrix(self, point: Floats, deviance: Deviance, freedom: float = np.inf) -> Floats:
        """Fisher's, as if levels were independent, and the curvature towards an SD of 0."""
        count, groupings, width, _ = self.basis.shape
        half = self.basis @ self.roots(point).mT
        changes = (half + half.mT).reshape(count, groupings, 1, width**2)
        information = deviance.information.reshape(groupings, width**2, width**2)
        flat = changes.reshape(self._flat.shape)
        traces = flat @ deviance.traces.ravel()
        matrix = (changes @ information).reshape(flat.shape) @ flat.T
        matrix -= traces[:, None] * (traces / freedom)
        bending = (deviance.by_covariance @ self.basis).reshape(flat.shape) @ self._flat.T
        return matrix + positive_part(2 * bending, 1e-3 / (1 + float(point @ point)))

    def longest_steps(self, point: Floats) -> Floats:
        return np.full(len(point), 1 + 2 * np.sqrt(point @ point))

    def is_singular(self, point: Floats) -> bool:
        for coordinates, size in self.blocks:
            lower = np.zeros((size, size))
            lower[np.tri(size, dtype=bool)] = point[coordinates]
            if np.linalg.eigvalsh(lower @ lower.T)[0] < _NO_SD**2:
                return True
        return False

    def vanishing(self, point: Floats) -> np.ndarray:
        """For each grouping's columns, whether the SD is 0."""
        return np.square(self.roots(point)).sum(axis=-1) < (_NO_SD * self.units) ** 2


@lru_cache(maxsize=1)
def _normal_covariances(structure: Structure) -> Covariances:
    return Covariances.of(structure, structure.level_information(np.ones(len(structure.fixed))))


class Reml:
    def __init__(self, terms: Terms, condense: bool) -> None:
        structure = terms.structure
        self.covariances = _normal_covariances(structure)
        self.terms = terms = condensed(terms, _EVALUATIONS) if condense else terms
        self.work, likelihood = new_workspace(terms.tiers), terms.likelihood
        sums = (likelihood.count, likelihood.linear, likelihood.squares)
        assemble(terms.tiers, terms.entries, *sums, self.work.matrix)
        self.freedom = float(len(structure.fixed) - structure.n_fixed)
        self.start = self.covariances.start
        self.longest_steps = self.covariances.longest_steps

    def evaluate(self, point: Floats, near: Evaluation | None, probe: bool = False) -> Evaluation:
        roots, x = self.covariances.roots(point), new_unknowns(self.terms.tiers)
        deviance = reml(self.terms.tiers, self.work, self.freedom, roots, x)
        return Evaluation(point, self.covariances.gradient(roots, deviance), deviance, x)

    def scoring_matrix(self, at: Evaluation) -> Floats:
        # With the rows for the freedom, what sigma takes cannot leave the matrix indefinite.
        return self.covariances.scoring_matrix(at.point, at.deviance, self.freedom + 1)


class Laplace:
    """The covariances' coordinates, then the fixed effects and cut points."""

    def __init__(self, terms: Terms) -> None:
        structure = terms.structure
        self.terms, self.work = terms, new_workspace(terms.tiers)
        self.covariances = Covariances.of(
            structure, structure.level_information(terms.first_curvatures())
        )
        self._varying = group_entries(terms.entries)
        self.count = len(self.covariances.start)
        # Cut points do an ordinal model's intercept's work.
        self.free = slice(int(terms.likelihood.kind == CUMULATIVE), None)
        fixed = np.concatenate([np.zeros(structure.n_fixed), terms.first_cuts])
        self.start = np.concatenate([self.covariances.start, fixed[self.free]])
        sizes = np.sqrt(
            np.square(structure.fixed).T @ np.ones(len(structure.fixed)) / len(structure.fixed)
        )
        sizes = np.concatenate([sizes, np.ones(structure.n_cuts)])
        self._longest = _LONGEST_FIXED_STEP / sizes[self.free]

    def evaluate(self, point: Floats, near: Evaluation | None, probe: bool = False) -> Evaluation:
        terms, fixed = self.terms, point[self.count :]
        x = near.x.copy() if near else new_unknowns(terms.tiers)
        x[len(x) - 1 - len(fixed) : -1] = fixed
        roots = self.covariances.roots(point[: self.count])
        deviance = laplace_deviance(
            terms.tiers,
            self.work,
            terms.entries,
            self._varying,
            terms.likelihood,
            roots,
            x,
            not probe,
        )
        gradients = [self.covariances.gradient(roots, deviance), deviance.fixed_vector[self.free]]
        return Evaluation(point, np.concatenate(gradients), deviance, x)

    def scoring_matrix(self, at: Evaluation) -> Floats:
        matrix, own = np.zeros((len(at.point),) * 2), slice(self.count)
        matrix[own, own] = self.covariances.scoring_matrix(at.point[own], at.deviance)
        matrix[self.count :, self.count :] = 2 * at.deviance.fixed_matrix[self.free, self.free]
        return matrix

    def longest_steps(self, point: Floats) -> Floats:
        return np.concatenate([self.covariances.longest_steps(point[: self.count]), self._longest])
