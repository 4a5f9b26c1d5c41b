"""Nearly collinear columns, such as a calendar year's and its interactions', as orthogonal ones.

The likelihood is the same in any coding of the fixed effects, or of a block of correlated ones. But
the core works on their cross products, which lose too many digits when a variable lies far from 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf

from prestudy.arrays import Floats
from prestudy.engines.structure import Structure
from prestudy.model.matrices import Columns, Grouping
from prestudy.model.orthogonal import in_bases, orthonormal_basis

# Of a column's sum of squares, the share that earlier columns leave. Below the first, the column
# depends on them, and no coding helps.
_DEPENDENT, _NEARLY_DEPENDENT = 1e-14, 1e-3


class Recoded(NamedTuple):
    # None if no column has changed.
    structure: Structure | None
    # For each grouping that has changed, the matrix that takes its effects back.
    back: dict[str, Floats]
    # Likewise for the fixed effects, and the means that the model's own columns are centred on.
    fixed_back: Floats
    column_means: Floats


def recode(structure: Structure) -> Recoded:
    layout = structure.layout
    back = {}
    for grouping in layout.matrices.groupings:
        values, wide = grouping.columns.values, (b for b in grouping.blocks if len(b) > 1)
        if chosen := [b for b in wide if _nearly_collinear(values[:, b.start : b.stop])]:
            back[grouping.name] = _orthogonalising(grouping.columns, chosen)
    fixed, means = layout.matrices.fixed, layout.column_means
    fixed_back: Floats = np.eye(len(means))
    slopes = range(int(layout.model.formula.centered), len(means))
    # A normal outcome's fixed effects are solved for, not searched, and keep enough digits.
    is_searched = len(slopes) > 1 and not layout.model.family.is_normal
    if is_searched and _nearly_collinear(structure.fixed[:, slopes.start :]):
        fixed_back = _orthogonalising(replace(fixed, values=structure.fixed), [slopes])
        fixed = replace(fixed, values=structure.fixed @ fixed_back)
    if back or fixed is not layout.matrices.fixed:
        layout = replace(layout, matrices=replace(in_bases(layout.matrices, back), fixed=fixed))
        return Recoded(Structure(layout, structure.arrangement), back, fixed_back, means)
    return Recoded(None, back, fixed_back, means)


def _orthogonalising(columns: Columns, blocks: Sequence[range]) -> Floats:
    """Each column keeps its units."""
    basis = orthonormal_basis(columns, blocks)
    return basis / basis.diagonal()


def _nearly_collinear(columns: Floats) -> bool:
    squares = columns.T @ columns
    # On matrices this small, NumPy's checks would take longer than LAPACK's work.
    lower, has_failed = dpotrf(squares, lower=True)
    least = 0.0 if has_failed else (lower.diagonal() ** 2 / squares.diagonal()).min()
    return _DEPENDENT < least < _NEARLY_DEPENDENT


def stacked(back: Mapping[str, Floats], groupings: Sequence[Grouping]) -> Floats:
    """In the shape of the roots: (groupings, columns, columns)."""
    widest = max(len(grouping.columns.names) for grouping in groupings)
    matrices = np.tile(np.eye(widest), (len(groupings), 1, 1))
    for matrix, grouping in zip(matrices, groupings, strict=True):
        if (basis := back.get(grouping.name)) is not None:
            matrix[: len(basis), : len(basis)] = basis
    return matrices
