"""From the rows under a header, in a text file or a sheet, to the formula's columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from prestudy.errors import InputError
from prestudy.pilot.reading.columns import Column, check_row_count, make_column

# A row's line, and its cells.
Row = tuple[int, list[Any]]

# What people write in front of a row of formulas under their data.
_SUMMARIES = frozenset(
    {"total", "totals", "grand total", "sum", "mean", "average", "totale", "totaal", "totalt"}
    | {"summe", "gesamt", "ergebnis", "mittelwert", "somme", "moyenne", "suma", "summa"}
)
_MOST_SUMMARY_ROWS = 5


def collect(rows: Iterable[Row], positions: dict[str, int], source: str) -> dict[str, Column]:
    """Blank rows are skipped, and cells that a short row lacks are missing."""
    width = max(positions.values()) + 1
    cells: dict[int, list[Any]] = {position: [] for position in (0, *positions.values())}
    lines: list[int] = []
    for line, row in rows:
        if is_blank(row):
            continue
        row += [""] * (width - len(row))
        for position, column in cells.items():
            column.append(row[position])
        lines.append(line)
        check_row_count(len(lines), source)
    for column in cells.values():
        _check_no_summary(column, lines, source)
    numbered = np.array(lines, dtype=np.int64)
    return {
        name: make_column(name, pd.Series(cells[position], dtype=object), source, numbered)
        for name, position in positions.items()
    }


def is_blank(cells: Sequence[Any]) -> bool:
    for cell in cells:  # noqa: SIM110 (a generator for each row would double the time)
        if not isinstance(cell, str) or cell.strip():
            return False
    return True


def _check_no_summary(cells: list[Any], lines: list[int], source: str) -> None:
    """Refuse a row of totals or means, which would pass for one more observation."""
    for cell, line in zip(cells[-_MOST_SUMMARY_ROWS:], lines[-_MOST_SUMMARY_ROWS:], strict=True):
        if str(cell).casefold().strip(": ") in _SUMMARIES and cells.count(cell) == 1:
            raise InputError(
                f"the row '{cell}' looks like a summary and not an observation; delete it",
                place=f"{source}:{line}",
            )
