"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from prestudy.errors import InputError
from prestudy.pilot.reading.columns import Table
from prestudy.pilot.reading.header import MAX_HEADER_ROW, Header, best_header, find_columns
from prestudy.pilot.reading.rows import Row, collect, is_blank

# The comma comes last, so that a file of one column keeps its decimal commas.
_SEPARATORS = ";\t|,"
_MAX_HEADER_CHARACTERS = 1_000_000


def read_delimited(path: Path, names: Sequence[str], encoding: str) -> Table:
    text, source = _decoded(path, encoding), str(path)
    separator, header = _separator_and_header(text[:_MAX_HEADER_CHARACTERS], names)
    positions = find_columns(header.cells, names, f"{source}:{header.line}")
    width = len(header.cells)
    notes: tuple[str, ...] = ()
    if _has_row_names(_body(text, separator, header, source), width, separator):
        positions, width = {name: at + 1 for name, at in positions.items()}, width + 1
        notes = ("The header is one cell short, so the first column was taken for R's row names.",)
    rows = _no_wider(_body(text, separator, header, source), width, source)
    return Table(source, collect(rows, positions, source), "." if separator == "," else None, notes)


def _decoded(path: Path, encoding: str) -> str:
    try:
        return path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"unknown encoding '{encoding}'; try utf-8, cp1252 or utf-16") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"is not {encoding.removesuffix('-sig')} text. Save it as 'CSV UTF-8', or give "
            "--encoding: cp1252 for Excel's plain CSV in western Europe, cp1250 in central "
            "Europe, utf-16 for its 'Unicode Text'",
            place=f"{path}:{line}",
        ) from None


def _separator_and_header(start: str, names: Sequence[str]) -> tuple[str, Header]:
    """The separator under which some row holds the formula's names."""
    declared = re.match(r'"?sep=(.)', start, re.IGNORECASE)
    separators = declared[1] if declared else _SEPARATORS
    headers = [(mark, best_header(_first_rows(start, mark), names)) for mark in separators]
    best = max(headers, key=lambda pair: pair[1].rank)
    # Spaces are write.table's default, but would also split a title into the names it mentions.
    if best[1].found < len(names):
        spaced = best_header(_first_rows(start, " "), names)
        if spaced.found > best[1].found and (spaced.found == len(names) or best[1].rank[1] == 1):
            return " ", spaced
    return best


def _first_rows(start: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(start, None), delimiter=separator, skipinitialspace=True)
    rows = []
    # The wrong separator can leave a quote open.
    with suppress(csv.Error):
        for row in islice(reader, MAX_HEADER_ROW):
            rows.append((reader.line_num, row))
    return rows


def _body(text: str, separator: str, header: Header, source: str) -> Iterator[Row]:
    # Split lazily: StringIO would hold a second copy, at four bytes a character.
    lines = (found[0] for found in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    reader = csv.reader(
        islice(lines, header.line, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = header.line + 1
    try:
        for row in reader:
            yield line, row
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"a quotation mark is not closed, or is misplaced ({error})", place=f"{source}:{line}"
        ) from None


def _has_row_names(rows: Iterator[Row], width: int, separator: str) -> bool:
    """Whether this is R's write.table, which gives its distinct row names no header."""
    sample = [row for _, row in islice(rows, 1000) if not is_blank(row)]
    if any(len(row) != width + 1 for row in sample) or is_blank([row[-1] for row in sample]):
        return False
    labels = [row[0] for row in sample]
    # An unquoted decimal comma adds a cell too, but leaves no rising numbers in front.
    if separator == "," and all(re.fullmatch("-?[0-9]{1,18}", label) for label in labels):
        return sorted(set(labels), key=int) == labels
    return len(set(labels)) == len(labels)


def _no_wider(rows: Iterator[Row], width: int, source: str) -> Iterator[Row]:
    for line, row in rows:
        if len(row) > width and not is_blank(row[width:]):
            raise InputError(
                f"this row has {len(row)} cells, but the header has {width}. A value that holds "
                "the separator, such as a decimal comma, needs quotation marks",
                place=f"{source}:{line}",
            )
        yield line, row
