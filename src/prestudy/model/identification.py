"""Checks that the rows of a design or a pilot can tell the model's parameters apart."""

import numpy as np

from prestudy.errors import InputError
from prestudy.model.arithmetic import Floats
from prestudy.model.matrices import Grouping, first_rows
from prestudy.model.model import Layout
from prestudy.model.nesting import check_size

_TOLERANCE = 1e-9
# Cross products are quicker, but lose half the digits.
_CLEARLY = 1e-8


def check_identified(layout: Layout) -> None:
    """Refuse confounded fixed effects, and group effects that the rows cannot show."""
    check_fixed_effects(layout)
    groupings = layout.matrices.groupings
    check_size(groupings, *layout.matrices.fixed.values.shape)
    for position, grouping in enumerate(groupings):
        if len(grouping.levels) < 2:
            raise InputError(f"'{grouping.name}' has a single level, so nothing can vary by it")
        _check_slopes_vary(grouping)
        if layout.model.family.is_normal and len(grouping.levels) == len(grouping.index):
            raise InputError(
                f"each '{grouping.name}' has one row, so its effects are confounded with sigma. "
                "Drop the group term, or measure each more than once"
            )
        for other in groupings[:position]:
            if grouping.groups_like(other) and set(grouping.columns.names) & set(
                other.columns.names
            ):
                raise InputError(
                    f"'{grouping.name}' and '{other.name}' group the rows in the same way, so "
                    "their effects are confounded. Drop one of the two group terms"
                )


def check_fixed_effects(layout: Layout) -> None:
    """Of one data set, or of each in a stack."""
    fixed = layout.matrices.fixed
    rows, size = fixed.values.shape[-2:]
    if rows < size:
        raise InputError(f"{rows} rows are too few for {size} fixed effects")
    sets = fixed.values.reshape(-1, rows, size)
    squares = sets.mT @ sets
    lengths = np.sqrt(squares.diagonal(axis1=1, axis2=2)) + 1e-150
    least = np.linalg.eigvalsh(squares / lengths[:, None] / lengths[..., None])[:, 0]
    for values in sets[~(least > _CLEARLY)]:
        if problem := _dependence(values, fixed.names):
            raise InputError(f"the fixed effects are confounded (rank-deficient): {problem}")


def _dependence(values: Floats, names: tuple[str, ...]) -> str | None:
    """Describe the first column that is a combination of the columns before it."""
    lengths = np.linalg.norm(values, axis=0)
    scaled = values / np.where(lengths > 0, lengths, 1)
    triangle = np.asarray(np.linalg.qr(scaled, mode="r"))
    for position, name in enumerate(names):
        if lengths[position] == 0:
            return f"'{name}' is 0 in every row, as when a level or a combination never occurs"
        if abs(triangle[position, position]) < _TOLERANCE:
            weights = np.linalg.solve(triangle[:position, :position], triangle[:position, position])
            others = [f"'{names[at]}'" for at in np.flatnonzero(np.abs(weights) > 1e-6)]
            return f"'{name}' cannot be told apart from {', '.join(others)}"
    return None


def _check_slopes_vary(grouping: Grouping) -> None:
    columns = grouping.columns
    constant = _same_columns(
        columns.values, columns.values[first_rows(grouping.index)[grouping.index]]
    )
    # Without an intercept, `(0 + arm | id)` only gives each arm its own SD, which is sound.
    if "Intercept" not in columns.names:
        return
    for name, term, is_constant in zip(columns.names, columns.terms, constant, strict=True):
        if term and is_constant:
            raise InputError(
                f"'{':'.join(term)}' is constant within each '{grouping.name}', so its slope "
                f"'{name}' cannot vary by '{grouping.name}'. Drop it from that group term"
            )


def _same_columns(first: Floats, second: Floats) -> np.ndarray:
    return (first == second).all(axis=0)
