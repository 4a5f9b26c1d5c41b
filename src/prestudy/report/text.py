"""Numbers and levels in words, for figures and the page."""

import math
from collections.abc import Iterable, Sequence

from prestudy.words import counted


def shown(value: float | str, digits: int = 4) -> str:
    """A level or a number, on one line."""
    if isinstance(value, str):
        return "".join(letter if letter.isprintable() else " " for letter in value)
    is_whole = 10**digits <= abs(value) < 1e9
    return (f"{value:,.0f}" if is_whole else f"{value + 0.0:,.{digits}g}").replace("-", "−")


def distinctly(values: Iterable[float | str]) -> list[str]:
    """With as many digits as it takes to tell the values apart."""
    listed = list(values)
    for digits in range(4, 18):
        labels = [shown(value, digits) for value in listed]
        if len(set(labels)) == len(labels):
            break
    return labels


def with_error(value: float, error: float) -> str:
    """Rounded to the error's first digit."""
    if not error > 0:
        return shown(value, 3)
    decimals = max(-math.floor(math.log10(error)), 0)
    if decimals > 6 or abs(value) > 1e7:
        return f"{shown(value)} ± {shown(error, 2)}"
    return f"{value:,.{decimals}f} ± {error:,.{decimals}f}"


def replications(counts: Sequence[int]) -> str:
    """From each cell's."""
    fewer = f"{min(counts):,} to " * (min(counts) < max(counts))
    return fewer + counted(max(counts), "replication") + " per cell" * (len(counts) > 1)


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part).replace(" \n", "\n")
