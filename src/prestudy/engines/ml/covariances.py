"""The coordinates in which `ml` searches for the group effects' covariances."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from prestudy.arrays import Floats
from prestudy.engines.arrangement import Arrangement

# In standard errors of one level's effect.
_FIRST_SD, _NO_SD = 2.0, 2e-3


class Block(NamedTuple):
    """Effects that are correlated with one another."""

    grouping: int
    columns: range
    # They fill a lower triangle, row by row.
    coordinates: range


@dataclass(frozen=True)
class Covariances:
    """The entries of a Cholesky factor for each block of effects, on orthonormal columns.

    Signs are free, so an SD of 0 is an ordinary point and needs no bound. `basis` and `units` may
    have a first axis for several fits, and then so have the points.
    """

    # What each coordinate adds to the roots, (coordinates, groupings, columns, columns).
    basis: Floats
    # For each column: the standard error of one level's effect.
    units: Floats
    blocks: list[Block]

    @classmethod
    def of(cls, arrangement: Arrangement, curvatures: Floats) -> Self:
        blocks, information = arrangement.once(blocks_of), arrangement.level_information(curvatures)
        widest = max(map(len, information), default=0)
        count = blocks[-1].coordinates.stop if blocks else 0
        basis = np.zeros((count, len(information), widest, widest))
        units = np.ones(basis.shape[1:3])
        for at, columns, coordinates in blocks:
            span, places = slice(columns.start, columns.stop), iter(coordinates)
            # On matrices this small, NumPy's checks would take longer than LAPACK's work.
            lower, has_failed = dpotrf(information[at][span, span], lower=True)
            if has_failed:
                raise np.linalg.LinAlgError("the rows say nothing about the group effects")
            units[at, span] = information[at].diagonal()[span] ** -0.5
            for row, whitening in enumerate(dtrtri(lower, lower=True)[0]):
                for column in columns[: row + 1]:
                    basis[next(places), at, span, column] = whitening
        return cls(basis, units, blocks)

    @property
    def count(self) -> int:
        return self.basis.shape[-4]

    @property
    def start(self) -> list[float]:
        rows = (row for block in self.blocks for row in range(len(block.columns)))
        return [_FIRST_SD * (row == column) for row in rows for column in range(row + 1)]

    def roots(self, points: Floats) -> Floats:
        shape = self.basis.shape[-3:]
        flat = self.basis.reshape(*self.basis.shape[:-3], math.prod(shape))
        return (points @ flat).reshape(*points.shape[:-1], *shape)

    def are_singular(self, points: Floats) -> np.ndarray:
        """For each fit, whether some direction has an SD of 0."""
        found = np.zeros(len(points), dtype=bool)
        for _, columns, coordinates in self.blocks:
            lower = np.zeros((len(points), len(columns), len(columns)))
            lower[:, np.tri(len(columns), dtype=bool)] = points[:, coordinates]
            found |= np.linalg.svd(lower, compute_uv=False)[:, -1] < _NO_SD
        return found

    def vanishing(self, points: Floats) -> np.ndarray:
        """For each fit, grouping and column, whether the SD is 0."""
        variances = np.square(self.roots(points[:, None])[:, 0]).sum(axis=-1)
        return variances < (_NO_SD * self.units) ** 2


def blocks_of(arrangement: Arrangement) -> list[Block]:
    blocks, used = [], 0
    for at, grouping in enumerate(arrangement.groupings):
        for columns in grouping.blocks:
            size = len(columns) * (len(columns) + 1) // 2
            blocks.append(Block(at, columns, range(used, used + size)))
            used += size
    return blocks
