"""Nearly collinear columns, such as a calendar year's and its interactions', as orthogonal ones.

The likelihood is the same in any coding of the fixed effects, or of a block of correlated ones. But
the core works on their cross products, which lose too many digits when a variable lies far from 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf

from prestudy.arrays import Floats
from prestudy.model.matrices import Grouping
from prestudy.model.model import Layout

# Of a column's sum of squares, the share that earlier columns leave. Below the first, the column
# depends on them, and no coding helps.
_DEPENDENT, _NEARLY_DEPENDENT = 1e-14, 1e-3


class Recoded(NamedTuple):
    layout: Layout
    # For each grouping that has changed, the matrix that takes its effects back.
    back: dict[str, Floats]
    # Likewise for the fixed effects, and the means that the model's own columns are centred on.
    fixed_back: Floats
    column_means: Floats


@lru_cache(maxsize=1)
def recode(layout: Layout) -> Recoded:
    groupings: list[Grouping] = []
    back: dict[str, Floats] = {}
    for grouping in layout.matrices.groupings:
        columns, matrix = grouping.columns, np.eye(len(grouping.columns.names))
        for block in (slice(b.start, b.stop) for b in grouping.blocks if len(b) > 1):
            if (own := _orthogonalising(columns.values[:, block])) is not None:
                matrix[block, block], back[grouping.name] = own, matrix
        if grouping.name in back:
            columns = replace(columns, values=columns.values @ matrix)
        groupings.append(replace(grouping, columns=columns) if grouping.name in back else grouping)
    fixed, means = layout.matrices.fixed, layout.column_means
    fixed_back, slopes = np.eye(len(means)), slice(int(layout.model.formula.centered), None)
    # A normal outcome's fixed effects are solved for, not searched, and keep enough digits.
    if len(means[slopes]) > 1 and not layout.model.family.is_normal:
        centered = fixed.values - means
        if (own := _orthogonalising(centered[:, slopes])) is not None:
            fixed_back[slopes, slopes] = own
            fixed = replace(fixed, values=centered @ fixed_back)
    if back or fixed is not layout.matrices.fixed:
        matrices = replace(layout.matrices, fixed=fixed, groupings=tuple(groupings))
        layout = replace(layout, matrices=matrices)
    return Recoded(layout, back, fixed_back, means)


def _orthogonalising(columns: Floats) -> Floats | None:
    """None where the columns serve as they are."""
    squares = columns.T @ columns
    # On matrices this small, NumPy's checks would take longer than LAPACK's work.
    lower, has_failed = dpotrf(squares, lower=True)
    if has_failed:
        return None
    if not _DEPENDENT < (lower.diagonal() ** 2 / squares.diagonal()).min() < _NEARLY_DEPENDENT:
        return None
    return np.linalg.inv(lower / lower.diagonal()).T


def stacked(back: Mapping[str, Floats], groupings: Sequence[Grouping]) -> Floats:
    """In the shape of the roots: (groupings, columns, columns)."""
    widest = max(len(grouping.columns.names) for grouping in groupings)
    matrices = np.tile(np.eye(widest), (len(groupings), 1, 1))
    for matrix, grouping in zip(matrices, groupings, strict=True):
        if (own := back.get(grouping.name)) is not None:
            matrix[: len(own), : len(own)] = own
    return matrices
