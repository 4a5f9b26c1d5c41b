"""Correlated effects on nearly collinear columns, such as a calendar year's, in orthogonal ones.

The likelihood is the same in any coding of a block's columns. But the core works on their cross
products, which lose too many digits when a slope's variable lies far from 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from prestudy.model.arithmetic import Floats
from prestudy.model.matrices import Grouping
from prestudy.model.model import Layout

# Of a column's sum of squares, the share that earlier columns leave. Below the first, the column
# depends on them, and no coding helps.
_DEPENDENT, _NEARLY_DEPENDENT = 1e-14, 1e-3


@lru_cache(maxsize=1)
def recode(layout: Layout) -> tuple[Layout, dict[str, Floats]]:
    """And for each grouping that has changed, the matrix that takes its effects back."""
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
    if not back:
        return layout, back
    return replace(layout, matrices=replace(layout.matrices, groupings=tuple(groupings))), back


def _orthogonalising(columns: Floats) -> Floats | None:
    """None where the columns serve as they are."""
    squares = columns.T @ columns
    try:
        lower = np.linalg.cholesky(squares)
    except np.linalg.LinAlgError:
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
