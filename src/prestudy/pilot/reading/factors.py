"""Factors and ids: which values are the same level, and the order of the levels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from prestudy.errors import unknown_name
from prestudy.pilot.reading.columns import Cell, Column, label, listed

# As Excel writes TRUE and FALSE in its European languages.
TRUE_WORDS = frozenset(
    {"true", "wahr", "vrai", "vero", "verdadero", "verdadeiro", "waar", "sant", "sand", "sann"}
    | {"tosi", "prawda", "pravda", "igaz", "истина"}
)
FALSE_WORDS = frozenset(
    {"false", "falsch", "faux", "falso", "onwaar", "falskt", "falsk", "usann", "epätosi"}
    | {"fałsz", "nepravda", "hamis", "ложь"}
)

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:[.,][0-9]+)?")
# Three zeros are left alone, since 1.000 may be a thousand.
_WHOLE_WITH_DECIMALS = re.compile(r"(-?[0-9]+)[.,](?:0{1,2}|0{4,})")
_ROUNDED_BY_EXCEL = re.compile(r"[0-9][.,][0-9]{1,5}E\+[1-9][0-9]")


def read_factor(column: Column, levels: Sequence[str] | None) -> tuple[pd.Categorical, list[str]]:
    """The factor and notes on it. Given `levels` are all kept, whether they occur or not."""
    labels = [level_label(value) for value in column.values]
    if levels is None and all(text.casefold() in TRUE_WORDS | FALSE_WORDS for text in labels):
        labels = _true_or_false(labels)
    merged = _merged(labels, column, levels or ())
    _check_ids(merged, column, levels or ())
    if levels is None:
        levels = _in_order(set(merged), column)
    else:
        merged = _as_given(merged, column, levels)
    position = {level: at for at, level in enumerate(levels)}
    codes = np.array([position[level] for level in merged])[column.codes]
    return pd.Categorical.from_codes(codes, list(levels)), _merge_notes(column.name, labels, merged)


def level_label(value: Cell) -> str:
    whole = _WHOLE_WITH_DECIMALS.fullmatch(label(value))
    return whole[1] if whole else label(value)


def _true_or_false(labels: list[str]) -> list[str]:
    """Spell a logical column as R does, unless two words mean the same and so may be levels."""
    spelled = ["TRUE" if text.casefold() in TRUE_WORDS else "FALSE" for text in labels]
    return spelled if len(set(map(str.casefold, labels))) == len(set(spelled)) else labels


def _folded(text: str) -> str:
    """Without case, letter width, a final full stop, or spaces that keep no numbers apart."""
    plain = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
    return re.sub(r"(?<![0-9]) | (?![0-9])", "", plain)


def _unpadded(text: str) -> str | Decimal:
    """The same for 7 and 007, for P7 and P07, and for 1.1 and 1.10."""
    if _PLAIN_NUMBER.fullmatch(text):
        return Decimal(text.replace(",", "."))
    return re.sub(r"(?<![0-9.,])0+(?=[0-9])", "", _folded(text))


def _merged(labels: list[str], column: Column, given: Sequence[str]) -> list[str]:
    """Give labels that differ only in case or spacing their commonest spelling."""
    rows: dict[str, int] = defaultdict(int)
    for text, count in zip(labels, column.counts().tolist(), strict=True):
        rows[text] += count
    commonest: dict[str, str] = {}
    for text in sorted(rows, key=lambda text: (-rows[text], text)):
        commonest.setdefault(_folded(text), text)
    kept = set(given)
    return [text if text in kept else commonest[_folded(text)] for text in labels]


def _check_ids(labels: list[str], column: Column, given: Sequence[str]) -> None:
    first: dict[str | Decimal, str] = {}
    kept = set(given)
    for position, text in enumerate(labels):
        if _ROUNDED_BY_EXCEL.fullmatch(text):
            raise column.error(
                position,
                "a long id that Excel has rounded. Format the column as text and save again",
            )
        other = first.setdefault(_unpadded(text), text)
        if _folded(other) != _folded(text) and not {text, other} <= kept:
            raise column.error(
                position,
                f"but also '{other}', which is the same number written another way. Spell them "
                "alike if they are one level, and rename one if they are two",
            )


def _as_given(labels: list[str], column: Column, levels: Sequence[str]) -> list[str]:
    exact = set(levels)
    similar = defaultdict(list)
    for level in levels:
        similar[_unpadded(level)].append(level)
    matched = []
    for position, text in enumerate(labels):
        matches = [text] if text in exact else similar[_unpadded(text)]
        if len(matches) != 1:
            advice = unknown_name("level", text, levels).partition("'. ")[2]
            raise column.error(position, f"which is not one of its --levels. {advice}")
        matched.append(matches[0])
    return matched


def _in_order(labels: set[str], column: Column) -> list[str]:
    if column.categories:
        declared = {level_label(value): at for at, value in enumerate(column.categories)}
        if labels <= declared.keys():
            return sorted(labels, key=declared.__getitem__)
    if all(map(_PLAIN_NUMBER.fullmatch, labels)):
        return sorted(labels, key=_unpadded)
    return sorted(labels, key=_collation)


def _collation(text: str) -> tuple[list[tuple[bool, str]], str]:
    """R's alphabetical order: signs before digits and letters, and accents only break ties."""
    letters = unicodedata.normalize("NFD", text.casefold())
    return [(sign.isalnum(), sign) for sign in letters if not unicodedata.combining(sign)], letters


def _merge_notes(name: str, labels: list[str], merged: list[str]) -> list[str]:
    spellings = defaultdict(set)
    for text, level in zip(labels, merged, strict=True):
        spellings[level].add(text)
    changes = [
        f"'{text}' as '{level}'"
        for level, texts in spellings.items()
        if len(texts) > 1
        for text in sorted(texts - {level})
    ]
    if not changes:
        return []
    return [
        f"In '{name}', these spellings were merged: {listed(changes)}. "
        "To keep them apart, list each in --levels."
    ]
