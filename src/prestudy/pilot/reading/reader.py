"""A pilot's columns, each read as what the formula makes it: outcome, number, factor or id."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd

from prestudy.arrays import Floats
from prestudy.errors import InputError, unknown_name
from prestudy.families.family import Family
from prestudy.model.formula import Formula
from prestudy.pilot.reading.columns import Column, Table, clean, label, listed
from prestudy.pilot.reading.factors import read_factor
from prestudy.pilot.reading.numbers import (
    evident_mark,
    holds_numbers,
    missing_code_notes,
    read_numbers,
)
from prestudy.pilot.reading.response import check_range, code_response
from prestudy.pilot.reading.sources import read_table

Levels = Mapping[str, Sequence[str]]

# Levels that may not be meant as levels: 10 mg, EUR 5, a date, a dash or a question mark.
_DOUBTFUL_LEVEL = re.compile(r"\W*[0-9]|[A-Z]{3} [0-9]|[-–—?]+$|#|(?i:null|na|missing)$")


@dataclass(frozen=True)
class Pilot:
    # The response and the formula's inputs: numbers as floats, factors and ids as Categoricals.
    data: pd.DataFrame
    # Of an ordinal response, which is numbered from 1; 0 for the other families.
    categories: int
    # What was dropped, coded or merged, in sentences for the user.
    notes: tuple[str, ...]


def read_pilot(
    source: Path | str | pd.DataFrame,
    formula: Formula,
    family: Family,
    levels: Levels = MappingProxyType({}),
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
) -> Pilot:
    """Read the rows that have every variable of the formula. `decimal` is '.' or ','."""
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not '{decimal}'")
    levels = _checked_levels(levels, formula)
    table = read_table(source, (formula.response, *formula.inputs), sheet, encoding)
    columns, notes = _complete_rows(table, levels)
    outcome = columns.pop(formula.response)
    numeric = [name for name in columns if _is_numeric(columns[name], formula, levels)]
    likely = evident_mark([outcome, *(columns[name] for name in numeric)]) or table.decimal

    def numbers(column: Column, advice: str = "") -> Floats:
        distinct = read_numbers(column, decimal, likely, advice)
        notes.extend(missing_code_notes(column.name, distinct))
        return distinct[column.codes]

    response = code_response(outcome, family, levels.get(formula.response), numbers)
    notes += response.notes
    data = {formula.response: response.values}
    for name, column in columns.items():
        if name in numeric:
            advice = f". If '{name}' is a factor, list its levels with --levels {name}=..."
            data[name] = numbers(column, "" if name in _always_numeric(formula) else advice)
        else:
            data[name], said = _factor(column, levels.get(name), name in formula.predictors)
            notes += said
    trials = data[formula.trials] if isinstance(formula.trials, str) else formula.trials or np.inf
    check_range(outcome, response.values, family, np.asarray(trials))
    return Pilot(pd.DataFrame(data), response.categories, (*table.notes, *notes))


def _always_numeric(formula: Formula) -> tuple[str, ...]:
    trials = (formula.trials,) if isinstance(formula.trials, str) else ()
    return (*formula.offset_variables, *trials)


def _checked_levels(levels: Levels, formula: Formula) -> dict[str, list[str]]:
    names = {clean(name): name for name in (formula.response, *formula.inputs)}
    checked = {}
    for key, given in levels.items():
        if clean(key) not in names:
            raise InputError(f"--levels: {unknown_name('variable', key, names)}")
        name, texts = names[clean(key)], [clean(str(level)) for level in given]
        if name in _always_numeric(formula):
            raise InputError(f"--levels: '{name}' gives trials or an offset, so it is no factor")
        if isinstance(given, str) or not (texts and all(texts)) or len(set(texts)) < len(texts):
            raise InputError(f"--levels: '{name}' needs a list of levels, none empty or repeated")
        checked[name] = texts
    return checked


def _complete_rows(table: Table, levels: Levels) -> tuple[dict[str, Column], list[str]]:
    missing = {name: column.missing(levels.get(name, ())) for name, column in table.columns.items()}
    dropped = np.any(list(missing.values()), axis=0)
    if not len(dropped):
        raise InputError("has no rows of data", place=table.source)
    if not dropped.any():
        return dict(table.columns), []
    where = ", ".join(f"{rows.sum():,} in '{name}'" for name, rows in missing.items() if rows.any())
    if dropped.all():
        raise InputError(f"every row has a missing value: {where}", place=table.source)
    note = f"Dropped {dropped.sum():,} of {len(dropped):,} rows for missing values: {where}."
    return {name: column.rows(~dropped) for name, column in table.columns.items()}, [note]


def _is_numeric(column: Column, formula: Formula, levels: Levels) -> bool:
    if column.name in _always_numeric(formula):
        return True
    if column.name in levels or column.categories or column.name not in formula.predictors:
        return False
    return holds_numbers(column)


def _factor(
    column: Column, levels: Sequence[str] | None, is_predictor: bool
) -> tuple[pd.Categorical, list[str]]:
    declared, notes = read_factor(column, levels)
    factor = declared.remove_unused_categories()
    if unused := declared.categories.difference(factor.categories, sort=False).tolist():
        notes.append(f"These levels of '{column.name}' never occur: {listed(unused)}.")
    if levels is None and not column.categories:
        notes += _doubts(column, len(factor.categories), is_predictor)
    if levels is None and is_predictor:
        notes += _lone_levels(column.name, factor)
    return factor, notes


def _lone_levels(name: str, factor: pd.Categorical) -> list[str]:
    """A level with one row among well-filled ones is often a typing error."""
    rows = np.bincount(factor.codes)
    lone = factor.categories[rows == 1].tolist()
    if not lone or len(factor) < 5 * len(rows):
        return []
    return [f"These levels of '{name}' occur in one row only, and may be typos: {listed(lone)}."]


def _doubts(column: Column, size: int, is_predictor: bool) -> list[str]:
    for text in map(label, column.values):
        # Ids are often numbers, so only the marks count against them.
        if _DOUBTFUL_LEVEL.match(text) and (is_predictor or not re.search("[0-9]", text)):
            return [
                f"'{column.name}' was read as a factor with {size:,} levels, one of them '{text}'. "
                "If that is meant as a number or a missing value, write it as one."
            ]
    return []
