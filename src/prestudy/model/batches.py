"""Several data sets of one design, handled at once: NumPy's calls cost more than small arrays do.

In such a *batch*, a column that differs between the sets has a first axis for them, and so has
each matrix that is built from one.
"""

from dataclasses import replace

from prestudy.arrays import Floats
from prestudy.model.matrices import Columns, Grouping, Matrices, Table
from prestudy.model.model import Layout


def table_of_set(table: Table, at: int) -> Table:
    return {name: _of_set(column, at) for name, column in table.items()}


def layout_of_set(layout: Layout, at: int) -> Layout:
    """What the sets share stays the very same object, so that caches know it."""
    shared = layout.matrices
    fixed, offset = _columns_of_set(shared.fixed, at), _of_set(shared.offset, at)
    groupings = tuple(_grouping_of_set(grouping, at) for grouping in shared.groupings)
    trials = _of_set(layout.trials, at)
    is_same = fixed is shared.fixed and offset is shared.offset and trials is layout.trials
    if is_same and groupings == shared.groupings:
        return layout
    return Layout(layout.model, Matrices(fixed, groupings, offset), trials)


def _of_set(column: Floats, at: int) -> Floats:
    return column[at] if column.ndim == 2 else column


def _columns_of_set(columns: Columns, at: int) -> Columns:
    if columns.values.ndim == 2:
        return columns
    return replace(columns, values=columns.values[at])


def _grouping_of_set(grouping: Grouping, at: int) -> Grouping:
    columns = _columns_of_set(grouping.columns, at)
    return grouping if columns is grouping.columns else replace(grouping, columns=columns)
