"""Text for a terminal. Users' names are never read as markup."""

import math
import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 0) -> None:
    """The first `left` columns are flush left, the others flush right."""
    lines = [header, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = (" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        cells = (
            t + gap if at < left else gap + t
            for at, (t, gap) in enumerate(zip(line, gaps, strict=True))
        )
        print("  ".join(cells).rstrip())


def to_precision(value: float, error: float) -> str:
    """With the decimals that show two digits of its error."""
    if math.isnan(value):
        return "?"
    if not (math.isfinite(error) and error > 0):
        return f"{value:.3g}"
    return f"{value:.{max(0, 1 - math.floor(math.log10(error)))}f}"


def tell(message: str) -> None:
    """Beside the result, so that it stays out of a pipe."""
    print(message, file=sys.stderr)
