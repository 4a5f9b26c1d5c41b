"""Set up REML and the Laplace approximation in well-scaled coordinates."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from prestudy.engines.arrangement import Arrangement, group_entries, new_unknowns, new_workspace
from prestudy.engines.condensing import condensed
from prestudy.engines.core.criterion import Criterion
from prestudy.engines.core.elimination import assemble
from prestudy.engines.core.optimizer import Optimum, minimize
from prestudy.engines.core.records import CUMULATIVE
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
    def of(cls, arrangement: Arrangement, curvatures: Floats) -> Self:
        widths = arrangement.tiers.widths
        shape = (len(widths), *[widths.max(initial=0)] * 2)
        basis, blocks, units = [], [], np.ones(shape[:2])
        start: list[float] = []
        for at, information in enumerate(arrangement.level_information(curvatures)):
            for block in arrangement.groupings[at].blocks:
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
        return self.basis.reshape(len(self.basis), math.prod(self.basis.shape[1:]))

    def roots(self, points: Floats) -> Floats:
        return (points @ self._flat).reshape(*points.shape[:-1], *self.basis.shape[1:])

    def is_singular(self, point: Floats) -> bool:
        return any(_least_sd(point[own], size) < _NO_SD for own, size in self.blocks)

    def vanishing(self, point: Floats) -> np.ndarray:
        """For each grouping's columns, whether the SD is 0."""
        return np.square(self.roots(point)).sum(axis=-1) < (_NO_SD * self.units) ** 2


def _least_sd(entries: Floats, size: int) -> float:
    """In any direction, from the entries of a Cholesky factor."""
    if size == 1:
        return abs(entries[0])
    lower = np.zeros((size, size))
    lower[np.tri(size, dtype=bool)] = entries
    return np.linalg.svd(lower, compute_uv=False)[-1]


@dataclass(frozen=True)
class Search:
    terms: Terms
    covariances: Covariances
    criterion: Criterion
    start: Floats
    # The fixed effects and cut points that are part of a point.
    free: slice

    def run(self) -> Optimum:
        return minimize(self.criterion, self.start, new_unknowns(self.terms.tiers))


def reml_search(terms: Terms, condense: bool) -> Search:
    structure = terms.structure
    covariances = _normal_covariances(structure.arrangement)
    terms = condensed(terms, _EVALUATIONS) if condense else terms
    work, likelihood = new_workspace(terms.tiers), terms.likelihood
    sums = (likelihood.count, likelihood.linear, likelihood.squares)
    assemble(terms.tiers, terms.entries, *sums, work.matrix)
    freedom = float(len(structure.fixed) - structure.n_fixed)
    arrays = (terms.tiers, work, terms.entries, terms.entries, likelihood)
    criterion = Criterion(*arrays, covariances.basis, freedom, np.empty(0))
    return Search(terms, covariances, criterion, covariances.start, slice(0))


@lru_cache(maxsize=1)
def _normal_covariances(arrangement: Arrangement) -> Covariances:
    return Covariances.of(arrangement, np.ones(arrangement.rows))


def laplace_search(terms: Terms) -> Search:
    structure, work = terms.structure, new_workspace(terms.tiers)
    covariances = Covariances.of(structure.arrangement, terms.first_curvatures())
    # Cut points do an ordinal model's intercept's work.
    free = slice(int(terms.likelihood.kind == CUMULATIVE), None)
    fixed = np.concatenate([np.zeros(structure.n_fixed), terms.first_cuts])
    sizes = np.sqrt(np.einsum("ij,ij->j", structure.fixed, structure.fixed) / len(structure.fixed))
    longest = _LONGEST_FIXED_STEP / np.concatenate([sizes, np.ones(structure.n_cuts)])[free]
    arrays = (terms.tiers, work, terms.entries, group_entries(terms.entries), terms.likelihood)
    criterion = Criterion(*arrays, covariances.basis, np.inf, longest)
    start = np.concatenate([covariances.start, fixed[free]])
    return Search(terms, covariances, criterion, start, free)
