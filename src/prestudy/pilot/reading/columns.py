"""A column as it was found, and where each of its values stood."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from prestudy.arrays import Integers
from prestudy.errors import InputError
from prestudy.model.model import MAX_ROWS

# Text, or a number that the source stored as one, and whose decimal mark is thus not in doubt.
Cell = str | float

# Exact spellings, since "none", "null" and "na" are levels in someone's study.
_MISSING = frozenset(
    {"", ".", "NA", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NaT", "NULL", r"\N"}
    # Excel's "not available" in its European languages, and its failed calculations.
    | {"#N/A", "#NV", "#N/D", "#N/B", "#I/T", "#SAKNAS!", "#PUUTTUU!", "#NULL!", "#DIV/0!"}
)


@dataclass(frozen=True)
class Column:
    """Each distinct value is held, and so interpreted, once."""

    name: str
    values: list[Cell]
    # Each row's position in `values`.
    codes: Integers
    # The file, and each row's line in it.
    source: str
    lines: Integers
    # The categories of a pandas Categorical, and whether they are declared to be ordered.
    categories: tuple[Cell, ...] = ()
    ordered: bool = False

    def error(self, position: int, problem: str) -> InputError:
        """An error at the first row that holds `values[position]`."""
        line = self.lines[np.argmax(self.codes == position)]
        said = f"'{self.name}' has the value '{label(self.values[position])}', {problem}"
        return InputError(said, place=f"{self.source}:{line}")

    def counts(self) -> Integers:
        return np.bincount(self.codes, minlength=len(self.values))

    def missing(self, levels: Collection[str]) -> NDArray[np.bool_]:
        """Which rows have no value. A mark that was declared a level is one."""
        marks = _MISSING.difference(levels, self.categories) | {""}
        return np.array([value in marks for value in self.values], dtype=bool)[self.codes]

    def rows(self, kept: NDArray[np.bool_]) -> "Column":
        codes, used = pd.factorize(self.codes[kept])
        values = [self.values[position] for position in used.tolist()]
        return replace(self, values=values, codes=codes, lines=self.lines[kept])


@dataclass(frozen=True)
class Table:
    source: str
    columns: dict[str, Column]
    # The decimal mark that the kind of file implies, if any.
    decimal: str | None = None
    notes: tuple[str, ...] = ()


def make_column(name: str, cells: pd.Series, source: str, lines: Integers) -> Column:
    categories: tuple[Cell, ...] = ()
    ordered = False
    if isinstance(cells.dtype, pd.CategoricalDtype):
        categories, ordered = tuple(map(to_cell, cells.cat.categories)), bool(cells.cat.ordered)
    elif cells.dtype == object and pd.api.types.infer_dtype(cells) != "string":
        # Hashing would take True for 1, and fail on a list.
        cells = pd.Series([to_cell(cell) for cell in cells], dtype=object)
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    values = [to_cell(value) for value in distinct.tolist()]
    return Column(name, values, codes, source, lines, categories, ordered)


def to_cell(value: Any) -> Cell:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, float | np.floating | Decimal):
        return float(value) if value == value else ""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    # Whole numbers become text, which keeps every digit of a long id.
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


def clean(text: str) -> str:
    """One spelling for text that looks the same: accents composed, spaces plain and trimmed."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(text.replace("\0", "").split())


def label(value: Cell) -> str:
    if isinstance(value, str):
        return value
    return str(int(value)) if value.is_integer() else f"{value:.15g}"


def listed(names: Collection[str]) -> str:
    return ", ".join(list(names)[:8]) + (", ..." if len(names) > 8 else "")


def check_row_count(rows: int, source: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"has more than {MAX_ROWS:,} rows, which is the limit", place=source)
