"""The outcome as numbers: 0 or 1 for a binary one, 1 to K for an ordinal one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from prestudy.arrays import Floats
from prestudy.errors import InputError
from prestudy.families.family import Family
from prestudy.model.model import MAX_CATEGORIES
from prestudy.pilot.reading.columns import Column, label, listed
from prestudy.pilot.reading.factors import FALSE_WORDS, TRUE_WORDS, level_label, read_factor
from prestudy.pilot.reading.numbers import holds_numbers

_YES = TRUE_WORDS | {"t", "y", "yes", "ja", "oui", "si", "sì", "sí", "sim", "tak", "ano", "1"}
_NO = FALSE_WORDS | {"f", "n", "no", "nein", "non", "nee", "nej", "nei", "não", "nie", "ne", "0"}


@dataclass(frozen=True)
class Response:
    values: Floats
    categories: int = 0
    notes: tuple[str, ...] = ()


def code_response(
    column: Column,
    family: Family,
    levels: Sequence[str] | None,
    numbers: Callable[[Column], Floats],
) -> Response:
    """`numbers` reads a column's rows as numbers."""
    is_ordinal = family.is_ordinal
    if levels is None and is_ordinal and column.ordered:
        levels = [level_label(value) for value in column.categories]
    if levels is not None:
        return _by_levels(column, family, levels)
    if is_ordinal:
        _require_numbers(column, "Give its levels from lowest to highest", "low,middle,high")
        return _ordinal(column, numbers(column))
    if response := _yes_or_no(column):
        return response
    if family.is_binary:
        if len(column.categories) == 2:
            return _by_levels(column, family, [level_label(value) for value in column.categories])
        _require_numbers(column, "Say which level is 0 and which is 1", "failure,success")
    return Response(numbers(column))


def check_range(column: Column, values: Floats, family: Family, trials: Floats) -> None:
    invalid = np.flatnonzero(~family.support.accepts(values, trials).astype(bool))
    if len(invalid):
        problem = f"but for the {family.name} family it must be {family.support.expects}"
        if family.is_binary:
            problem += f". For two other codes, give them as --levels {column.name}=failure,success"
        raise column.rows(np.arange(len(values)) == invalid[0]).error(0, problem)


def _require_numbers(column: Column, advice: str, example: str) -> None:
    if not holds_numbers(column):
        found = listed(list(dict.fromkeys(map(label, column.values))))
        raise InputError(
            f"the outcome '{column.name}' is text ({found}). {advice}, as in "
            f"--levels {column.name}={example}",
            place=column.source,
        )


def _yes_or_no(column: Column) -> Response | None:
    words = []
    for value in column.values:
        words.append(level_label(value))
        if words[-1].casefold() not in _YES and words[-1].casefold() not in _NO:
            return None
    codes = [int(word.casefold() in _YES) for word in words]
    values = np.array(codes, dtype=float)[column.codes]
    if set(words) <= {"0", "1"}:
        return Response(values)
    coding = sorted(set(zip(codes, words, strict=True)))
    return Response(values, notes=(_coding_note(column.name, coding),))


def _by_levels(column: Column, family: Family, levels: Sequence[str]) -> Response:
    is_ordinal = family.is_ordinal
    if not (is_ordinal or (family.is_binary and len(levels) == 2)):
        raise InputError(
            f"--levels for the outcome '{column.name}' must be two for the bernoulli family, or "
            "the ordered categories for the cumulative family"
        )
    factor, notes = read_factor(column, levels)
    first = int(is_ordinal)
    notes.append(_coding_note(column.name, list(enumerate(levels, first))))
    return Response(factor.codes.astype(float) + first, len(levels) * first, tuple(notes))


def _coding_note(name: str, coding: list[tuple[int, str]]) -> str:
    return f"'{name}' was coded as {', '.join(f'{word} = {code}' for code, word in coding)}."


def _ordinal(column: Column, values: Floats) -> Response:
    shift = max(0.0, 1 - np.floor(values.min()))
    categories = values.max() + shift
    if (fractional := values != np.floor(values)).any():
        raise column.error(column.codes[np.argmax(fractional)], "but a category is a whole number")
    if categories > MAX_CATEGORIES:
        raise column.error(
            column.codes[np.argmax(np.abs(values))],
            f"which makes {categories:.0f} categories; the limit is {MAX_CATEGORIES}",
        )
    notes = []
    if shift:
        notes.append(
            f"'{column.name}' starts at {1 - shift:g}, so {shift:g} was added to number its "
            "categories from 1."
        )
    if unused := np.setdiff1d(np.arange(1 - shift, values.max()), values).tolist():
        notes.append(
            f"'{column.name}' has {categories:g} categories, of which these never occur: "
            f"{listed([label(value) for value in unused])}. If they are not on the scale, list "
            "those that are in --levels."
        )
    return Response(values + shift, int(categories), tuple(notes))
