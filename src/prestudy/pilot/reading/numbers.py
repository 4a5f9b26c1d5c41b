"""Numbers as they are written with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable

import numpy as np

from prestudy.arrays import Floats
from prestudy.pilot.reading.columns import Cell, Column, label

_OTHER = {".": ",", ",": "."}
_EXPONENT = r"(?:[eE][+\-−]?[0-9]+)?"
_WRITTEN = {
    mark: re.compile(
        rf"[+\-−–]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other} '’][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+){_EXPONENT}"
    )
    for mark, other in _OTHER.items()
}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "−": "-", "–": "-"} | dict.fromkeys(f"{other} '’"))
    for mark, other in _OTHER.items()
}
# 1.234 and 1,234: the only numbers that both marks read, and differently.
_AMBIGUOUS = re.compile(r"[+\-−–]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_SHOWS_THOUSANDS = re.compile(r"[.,][0-9]{3}[.,]")
# Also what is meant as a number, but cannot be read as one: 12%, € 5, <0.1, (3), Inf.
_NUMBER_LIKE = re.compile(
    r"[-+−–<>≤≥~'(€$£ ]*(?:[.,]?[0-9][0-9.,'’ ]*" + _EXPONENT + r"|[Ii]nf(?:inity)?)[-%)€$£ ]*"
)
_MISSING_CODES = (-9999, -999, -99, -9, 99, 999, 9999)


def is_number_like(value: Cell) -> bool:
    return not isinstance(value, str) or _NUMBER_LIKE.fullmatch(value) is not None


def holds_numbers(column: Column) -> bool:
    """Whether numbers make up half of the rows or of the distinct values."""
    numeric = np.array([is_number_like(value) for value in column.values])
    return bool(numeric.mean() >= 0.5 or numeric[column.codes].mean() >= 0.5)


def evident_mark(columns: Iterable[Column]) -> str | None:
    """The decimal mark that these columns show, if they agree on one."""
    marks = {_first_mark(column) for column in columns} - {None}
    return marks.pop() if len(marks) == 1 else None


def read_numbers(
    column: Column, stated: str | None, likely: str | None, advice: str = ""
) -> Floats:
    """The column's distinct values as numbers.

    `stated` is the user's decimal mark, and `likely` the one that the rest of the file suggests.
    `advice` is added to the error for a value that is no number.
    """
    mark = stated or _first_mark(column) or likely
    if not stated:
        _check_unambiguous(column, mark)
    written, table = _WRITTEN[mark or "."], _TO_PYTHON[mark or "."]
    numbers = []
    for position, value in enumerate(column.values):
        if isinstance(value, str) and not written.fullmatch(value):
            raise column.error(position, _why_no_number(value, mark or ".", advice))
        numbers.append(float(value.translate(table)) if isinstance(value, str) else value)
    if not (finite := np.isfinite(numbers)).all():
        raise column.error(int(np.argmin(finite)), "which is not a finite number")
    return np.array(numbers)


def missing_code_notes(name: str, numbers: Floats) -> list[str]:
    """Point out a 999 or the like that lies far from all other values."""
    suspect = np.isin(numbers, _MISSING_CODES)
    if suspect.all():
        return []
    low, high = numbers[~suspect].min(), numbers[~suspect].max()
    reach = max(high - low, 1)
    return [
        f"'{name}' has the outlying value {label(code)}, which was read as a number. If it "
        "stands for a missing value, replace it with NA."
        for code in np.unique(numbers[suspect]).tolist()
        if not low - reach <= code <= high + reach
    ]


def _first_mark(column: Column) -> str | None:
    """The decimal mark of the first value that only one of the two can read."""
    for value in column.values:
        if isinstance(value, str) and ("." in value or "," in value):
            marks = [mark for mark, written in _WRITTEN.items() if written.fullmatch(value)]
            if len(marks) == 1:
                return marks[0]
    return None


def _check_unambiguous(column: Column, mark: str | None) -> None:
    """Take 1,234 for a thousand only in a column that also has the likes of 1,234.5."""
    texts = [value if isinstance(value, str) else "" for value in column.values]
    for position, found in enumerate(map(_AMBIGUOUS.fullmatch, texts)):
        if found and found[1] != mark:
            if any(map(_SHOWS_THOUSANDS.search, texts)):
                return
            raise column.error(
                position,
                f"in which '{found[1]}' may mark decimals or thousands. Give --decimal "
                f"'{found[1]}' for decimals, or --decimal '{_OTHER[found[1]]}' for thousands",
            )


def _why_no_number(value: str, mark: str, advice: str) -> str:
    if _WRITTEN[_OTHER[mark]].fullmatch(value):
        return (
            f"but its decimal mark is taken to be '{mark}'. Use one mark throughout the column; "
            "--decimal says which"
        )
    return f"which is not a number. Correct it, or write NA if it is missing{advice}"
