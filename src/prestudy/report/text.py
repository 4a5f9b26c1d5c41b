"""Words and numbers, measured and fitted without drawing them. Lengths are in inches."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from prestudy.report.style import SMALL_SIZE
from prestudy.words import counted

_LINE_SPACING = 1.3
_WORD = re.compile(r"[^ ]+ *")
_PART_OF_WORD = re.compile(r"[^_:]*[_:]+|[^_:]+")


def text_width(text: str, size: float = SMALL_SIZE) -> float:
    return max(sum(map(_advance, line.rstrip())) for line in text.split("\n")) * size / 72


def text_height(text: str, size: float = SMALL_SIZE) -> float:
    return (text.count("\n") + 1) * size * _LINE_SPACING / 72 if text else 0.0


def wrap(text: str, width: float, size: float = SMALL_SIZE, most: int = 40) -> str:
    """In at most `most` lines, losing the middle if need be: names tend to differ at their ends."""
    lines = [line for part in text.split("\n") for line in _lines(part, width, size)]
    if len(lines) <= most:
        return "\n".join(lines)
    head, tail = lines[most - 1], " ".join(text.split())[-200:]
    while head and text_width(head + "…", size) > width / 2:
        head = head[:-1]
    while tail and text_width(tail, size) > width / 2:
        tail = tail[1:]
    return "\n".join([*lines[: most - 1], f"{head}…{tail}"])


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


@cache
def _advance(letter: str) -> float:
    """As a share of the font size. The bars give a space a width."""
    font = FontProperties(size=100)
    between, bars = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{letter}|", "||")
    )
    return (between - bars) / 100


def _lines(text: str, width: float, size: float) -> list[str]:
    """Broken at spaces; a word that is too long, after `_` or `:`, and failing that anywhere."""
    pieces = [text]
    for split in (_WORD.findall, _PART_OF_WORD.findall, list):
        pieces = [
            part
            for piece in pieces
            for part in (split(piece) if text_width(piece, size) > width else [piece])
        ]
    lines = [""]
    for piece in pieces:
        if lines[-1] and text_width(lines[-1] + piece, size) > width:
            lines.append("")
        lines[-1] += piece
    return [line.rstrip() for line in lines]
