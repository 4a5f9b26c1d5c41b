"""Other codings of the same columns, in which they are orthogonal."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from prestudy.arrays import Floats
from prestudy.model.matrices import Columns, Matrices


def orthonormal_basis(columns: Columns, blocks: Iterable[range]) -> Floats:
    """What to multiply the columns by, for each block's to be orthogonal with a mean square of 1.

    The intercept comes first, then the others in an order that the formula's has no part in.
    """
    basis = np.eye(len(columns.names))
    for block in blocks:
        order = sorted(block, key=lambda at: (len(columns.terms[at]), sorted(columns.terms[at])))
        triangle = np.linalg.qr(columns.values[:, order] / np.sqrt(len(columns.values)), mode="r")
        basis[np.ix_(order, order)] = np.linalg.inv(np.sign(np.diag(triangle))[:, None] * triangle)
    return basis


def in_bases(matrices: Matrices, bases: Mapping[str, Floats]) -> Matrices:
    """With the named groupings' columns multiplied by their bases."""
    groupings = (
        replace(g, columns=replace(g.columns, values=g.columns.values @ bases[g.name]))
        if g.name in bases
        else g
        for g in matrices.groupings
    )
    return replace(matrices, groupings=tuple(groupings))
