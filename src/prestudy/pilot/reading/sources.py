"""Each kind of source, read as far as the formula's columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from prestudy.errors import InputError, unknown_name
from prestudy.pilot.reading.columns import Table, check_row_count, listed, make_column
from prestudy.pilot.reading.delimited import read_delimited
from prestudy.pilot.reading.header import MAX_HEADER_ROW, best_header, find_columns
from prestudy.pilot.reading.rows import Row, collect

MAX_MEGABYTES = 500
# A workbook is compressed, and has to be unpacked whole.
MAX_WORKBOOK_MEGABYTES = 50

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_UNSUPPORTED = (".sav", ".dta", ".rds", ".rda", ".rdata", ".sas7bdat", ".numbers", ".zip", ".gz")


def read_table(
    source: Path | str | pd.DataFrame, names: Sequence[str], sheet: str | None, encoding: str
) -> Table:
    if isinstance(source, pd.DataFrame):
        return _read_frame(source, names, "data frame")
    path = Path(source)
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise InputError(
            f"{suffix} files cannot be read; use CSV, xlsx or Parquet", place=str(path)
        )
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError("is not a workbook, so --sheet does not apply", place=str(path))
    try:
        _check_size(path, MAX_WORKBOOK_MEGABYTES if suffix in _WORKBOOKS else MAX_MEGABYTES)
        if suffix in _WORKBOOKS:
            return _read_workbook(path, names, sheet)
        if suffix in _PARQUET:
            return _read_parquet(path, names)
        return read_delimited(path, names, encoding)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}", place=str(path)) from None


def _check_size(path: Path, limit: int) -> None:
    megabytes = path.stat().st_size / 1e6
    if megabytes > limit:
        raise InputError(
            f"is {megabytes:,.0f} MB; the limit for this kind of file is {limit} MB. "
            "Save only the columns that the formula needs",
            place=str(path),
        )


def _read_frame(frame: pd.DataFrame, names: Sequence[str], source: str) -> Table:
    check_row_count(len(frame), source)
    if indexed := [name for name in frame.index.names if name in names and name not in frame]:
        frame = frame.reset_index(indexed)
    positions = find_columns([str(name) for name in frame.columns], names, source)
    rows = np.arange(1, len(frame) + 1)
    return Table(
        source,
        {
            name: make_column(name, frame.iloc[:, at], source, rows)
            for name, at in positions.items()
        },
    )


def _read_parquet(path: Path, names: Sequence[str]) -> Table:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            check_row_count(file.metadata.num_rows, str(path))
            stored = file.schema_arrow.names
            table = file.read(
                [stored[at] for at in find_columns(stored, names, str(path)).values()]
            )
    except ArrowException as error:
        raise InputError(f"is not a Parquet file: {error}", place=str(path)) from None
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return _read_frame(frame, names, str(path))


def _read_workbook(path: Path, names: Sequence[str], sheet: str | None) -> Table:
    from python_calamine import CalamineError

    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(unknown_name("sheet", sheet, book.sheet_names), place=str(path))
            chosen = sheet or _only_sheet(book, names, path)
            rows = list(_sheet_rows(book, chosen))
            source = f"{path}[{chosen}]" if len(book.sheet_names) > 1 else str(path)
    except CalamineError as error:
        raise InputError(f"cannot be read as a workbook: {error}", place=str(path)) from None
    header = best_header(rows[:MAX_HEADER_ROW], names)
    positions = find_columns(header.cells, names, f"{source}:{header.line}")
    return Table(source, collect(rows[header.line :], positions, source))


def _only_sheet(book: pd.ExcelFile, names: Sequence[str], path: Path) -> str:
    """The sheet that has the formula's columns or, failing that, the most of them."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    found = {
        sheet: best_header(_sheet_rows(book, sheet, MAX_HEADER_ROW), names).found
        for sheet in book.sheet_names
    }
    complete = [sheet for sheet, count in found.items() if count == len(names)]
    if len(complete) > 1:
        raise InputError(
            f"the sheets {listed(complete)} each have these columns; choose one with --sheet",
            place=str(path),
        )
    return max(found, key=found.__getitem__)


def _sheet_rows(book: pd.ExcelFile, sheet: str, most: int | None = None) -> Iterator[Row]:
    cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=most)
    return enumerate(cells.to_numpy().tolist(), start=1)
