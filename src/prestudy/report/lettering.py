"""Text measured and fitted without drawing it. Lengths are in inches."""

import re
from functools import cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from prestudy.report.style import SMALL_SIZE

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
