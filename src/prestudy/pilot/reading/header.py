"""Finding the header row, and the formula's columns in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from prestudy.errors import InputError, unknown_name
from prestudy.pilot.reading.columns import clean

# How far down a file the header may be.
MAX_HEADER_ROW = 100


@dataclass(frozen=True)
class Header:
    cells: tuple[str, ...]
    line: int
    # How many of the formula's names it holds.
    found: int

    @property
    def rank(self) -> tuple[int, int]:
        """A title may mention a name too, but it fills fewer cells."""
        return self.found, sum(map(bool, self.cells))


def best_header(rows: Iterable[tuple[int, Sequence[object]]], names: Sequence[str]) -> Header:
    """The first of the numbered rows that is most like a header with these names."""
    wanted = [_folded(name) for name in names]
    headers = []
    for line, row in rows:
        cells = tuple(clean(str(cell)) for cell in row)
        present = set(map(_folded, cells))
        headers.append(Header(cells, line, sum(name in present for name in wanted)))
    return max(headers, key=lambda header: header.rank, default=Header((), 1, 0))


def find_columns(cells: Sequence[str], names: Sequence[str], place: str) -> dict[str, int]:
    """Each name's position. Case, and spacing within a name, count only where they decide."""
    cells, exact = [clean(cell) for cell in cells], {clean(name) for name in names}
    if not any(cells):
        raise InputError("is empty", place=place)
    positions = {}
    for name in names:
        matches = [at for at, cell in enumerate(cells) if cell == clean(name)] or [
            at
            for at, cell in enumerate(cells)
            if _folded(cell) == _folded(name) and cell not in exact
        ]
        if not matches:
            raise InputError(unknown_name("column", name, filter(None, cells)), place=place)
        if len(matches) > 1:
            which = " and ".join(f"{at + 1} ('{cells[at]}')" for at in matches)
            raise InputError(f"columns {which} could each be '{name}'; rename one", place=place)
        positions[name] = matches[0]
    return positions


def _folded(name: str) -> str:
    return clean(name).casefold().replace(" ", "")
