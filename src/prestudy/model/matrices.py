"""Model matrices as R's `model.matrix` builds them, with brms's column names.

A column of the data is a factor if it is a pandas Categorical; its first level is the reference.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from prestudy.arrays import Floats, Integers
from prestudy.errors import InputError, unknown_name
from prestudy.model.arithmetic import evaluate
from prestudy.model.formula import Formula, GroupTerms, Term, Terms

Coding = Literal["treatment", "centered", "sum"]
# A frame's columns by name, without its overhead: arrays, and Categoricals for the factors.
Table = Mapping[str, Any]

MAX_FIXED_COLUMNS = 200
MAX_VARYING_COLUMNS = 16
MAX_GROUPINGS = 8
_ROWS_AT_ONCE = 2**16

_BRMS_SPELLING = str.maketrans(
    {"+": "P", "-": "M", "*": "MU", "/": "D", "^": "E", "=": "EQ", "$": "USD"}
    | dict.fromkeys(" ()[],\"'?", "")
)


@dataclass(frozen=True)
class Columns:
    names: tuple[str, ...]
    values: Floats
    # The term that each column comes from; () for the intercept.
    terms: tuple[Term, ...]
    # By name, what each of the term's predictors adds to it, such as ("armb", "week").
    pieces: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def moderators(self, name: str) -> list[str]:
        """The predictors that interact with this column's term. Of any other name, none."""
        inner = {*self.terms[self.names.index(name)]} if name in self.names else set()
        return sorted(
            {other for term in self.terms if inner and inner < {*term} for other in term} - inner
        )


@dataclass(frozen=True, eq=False)
class Grouping:
    """All the effects that vary by one grouping factor."""

    name: str
    # The variables whose combinations are its levels.
    by: tuple[str, ...]
    levels: tuple[str, ...]
    # Each row's position in `levels`.
    index: Integers
    columns: Columns
    # Runs of columns whose effects are correlated with one another.
    blocks: tuple[range, ...]

    def groups_like(self, other: "Grouping") -> bool:
        """Whether the two divide the rows in the same way, whatever their names."""
        pairs = np.unique(self.index * len(other.levels) + other.index)
        return len(pairs) == len(self.levels) == len(other.levels)


@dataclass(frozen=True)
class Matrices:
    fixed: Columns
    # In the alphabetical order of their names, as in brms.
    groupings: tuple[Grouping, ...]
    offset: Floats


def build_matrices(
    formula: Formula, data: Table, codings: Mapping[str, Coding], known: Sequence[Grouping] = ()
) -> Matrices:
    """`known` are groupings that were built from the same columns before."""
    for name in formula.inputs:
        if name not in data:
            raise InputError(unknown_name("variable", name, map(str, data)))
    by_grouping: dict[frozenset[str], list[GroupTerms]] = {}
    for group in sorted(formula.groups, key=lambda group: group.name):
        by_grouping.setdefault(frozenset(group.by), []).append(group)
    if len(by_grouping) > MAX_GROUPINGS:
        raise InputError(f"has {len(by_grouping)} grouping factors; the limit is {MAX_GROUPINGS}")
    made = {frozenset(grouping.by): grouping for grouping in known}
    return Matrices(
        fixed=build_columns(formula.fixed, data, codings, MAX_FIXED_COLUMNS),
        groupings=tuple(
            made.get(by) or _grouping(groups, data, codings) for by, groups in by_grouping.items()
        ),
        offset=build_offset(formula, data),
    )


def build_columns(
    terms: Terms, data: Table, codings: Mapping[str, Coding], limit: int = MAX_FIXED_COLUMNS
) -> Columns:
    """Many rows are built a part at a time, or the matrix would be held twice."""
    rows = count_rows(data)
    if rows <= _ROWS_AT_ONCE:
        return _build_columns(terms, data, codings, limit)
    data = as_table(data)
    for start in range(0, rows, _ROWS_AT_ONCE):
        span = slice(start, start + _ROWS_AT_ONCE)
        some = {name: column[..., span] for name, column in data.items()}
        part = _build_columns(terms, some, codings, limit)
        if not start:
            values = np.empty((*part.values.shape[:-2], rows, len(part.names)))
        values[..., span, :] = part.values
    return replace(part, values=values)


def _build_columns(terms: Terms, data: Table, codings: Mapping[str, Coding], limit: int) -> Columns:
    parts = (
        [Columns(("Intercept",), np.ones((count_rows(data), 1)), ((),))] if terms.intercept else []
    )
    factors = {name for name in terms.predictors if is_factor(data[name])}
    for term, in_full in zip(terms.terms, factors_coded_in_full(terms, factors), strict=True):
        widths = (len(data[name].categories) - (name not in in_full) for name in factors & {*term})
        if sum(len(part.names) for part in parts) + math.prod(widths) > limit:
            raise InputError(
                f"with '{':'.join(term)}', the model has more than {limit} columns, which is the "
                "limit. Should a factor with many levels be a group term, as in (1 | id)?"
            )
        coded = [
            _coded(name, data[name], None if name in in_full else codings.get(name, "treatment"))
            for name in term
        ]
        parts.append(_product(term, coded))
    return _joined(parts, count_rows(data))


def build_offset(formula: Formula, data: Table) -> Floats:
    for name in formula.offset_variables:
        if is_factor(data[name]):
            raise InputError(f"the offset needs numbers, but '{name}' is a factor")
    values = {name: np.asarray(data[name], float) for name in formula.offset_variables}
    offset = np.zeros(count_rows(data))
    for tree in formula.offsets:
        offset = offset + evaluate(tree, values, "variable")
    if not np.isfinite(offset).all():
        raise InputError("the offset is not a finite number in every row; is it the log of 0?")
    return offset


def as_table(data: "pd.DataFrame | Table") -> Table:
    if not isinstance(data, pd.DataFrame):
        return data
    return {name: c.array if is_factor(c) else c.to_numpy() for name, c in data.items()}


def count_rows(data: Table) -> int:
    """Without any predictor, there is one combination of them."""
    return np.shape(next(iter(data.values()), [0]))[-1]


def is_factor(column: Any) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def brms_name(text: str) -> str:
    return text.translate(_BRMS_SPELLING)


def factors_coded_in_full(terms: Terms, factors: set[str]) -> list[set[str]]:
    """For each term, its factors that get one column for every level, by R's rule.

    A factor gets contrasts if what is left of the term without it lies within an earlier term.
    Without an intercept, the first factor of all stands in for it.
    """
    in_full = []
    lacks_intercept = not terms.intercept
    for position, term in enumerate(terms.terms):
        earlier = [set(), *map(set, terms.terms[:position])]
        in_term = [name for name in term if name in factors]
        full = {name for name in in_term if not any({*term} - {name} <= other for other in earlier)}
        if lacks_intercept and in_term:
            full.add(in_term[0])
            lacks_intercept = False
        in_full.append(full)
    return in_full


def _coded(name: str, column: Any, coding: Coding | None) -> tuple[list[str], Floats]:
    """One predictor's column names and values; no coding means a column for every level."""
    if not is_factor(column):
        return [name], np.asarray(column, float)[..., None]
    levels = [str(level) for level in column.categories.tolist()]
    if len(levels) < 2:
        raise InputError(f"'{name}' has the single level '{levels[0]}', so it has no effect to fit")
    identity = np.eye(len(levels))
    match coding:
        case None:
            labels, contrasts = levels, identity
        case "treatment":
            labels, contrasts = levels[1:], identity[:, 1:]
        case "centered":
            labels, contrasts = levels[1:], identity[:, 1:] - 1 / len(levels)
        case "sum":
            labels = [str(number) for number in range(1, len(levels))]
            contrasts = identity[:, :-1] - identity[:, -1:]
    return [name + label for label in labels], contrasts.take(column.codes, axis=0)


def _product(term: Term, coded: list[tuple[list[str], Floats]]) -> Columns:
    """Every product of one column from each predictor, the first predictor varying fastest."""
    pieces: list[tuple[str, ...]] = [(brms_name(name),) for name in coded[0][0]]
    values = coded[0][1]
    for next_names, next_values in coded[1:]:
        pieces = [(*first, brms_name(second)) for second in next_names for first in pieces]
        products = next_values[..., :, None] * values[..., None, :]
        values = products.reshape(*products.shape[:-2], len(pieces))
    names = tuple(map(":".join, pieces))
    return Columns(names, values, (term,) * len(names), dict(zip(names, pieces, strict=True)))


def _joined(parts: list[Columns], rows: int) -> Columns:
    names = tuple(name for part in parts for name in part.names)
    for position, name in enumerate(names):
        if name in names[:position]:
            raise InputError(
                f"two of the model's effects are both called '{name}'. Drop the repeated term, "
                "or rename a variable or level"
            )
    terms = tuple(term for part in parts for term in part.terms)
    pieces = {name: piece for part in parts for name, piece in part.pieces.items()}
    shape = max(((rows,), *(part.values.shape[:-1] for part in parts)), key=len)
    values, filled = np.empty((*shape, len(names))), 0
    for part in parts:
        values[..., filled : filled + len(part.names)] = part.values
        filled += len(part.names)
    return Columns(names, values, terms, pieces)


def _grouping(groups: list[GroupTerms], data: Table, codings: Mapping[str, Coding]) -> Grouping:
    parts = [build_columns(group.effects, data, codings, MAX_VARYING_COLUMNS) for group in groups]
    blocks: list[range] = []
    start = 0
    for group, part in zip(groups, parts, strict=True):
        size = len(part.names) if group.correlated else 1
        blocks += [range(at, at + size) for at in range(start, start + len(part.names), size)]
        start += len(part.names)
    if start > MAX_VARYING_COLUMNS:
        raise InputError(
            f"{start} effects vary by '{groups[0].name}'; the limit is {MAX_VARYING_COLUMNS}"
        )
    index, levels = _levels(data, groups[0].by)
    name = brms_name(groups[0].name)
    return Grouping(
        name, groups[0].by, levels, index, _joined(parts, count_rows(data)), tuple(blocks)
    )


def _levels(data: Table, by: tuple[str, ...]) -> tuple[Integers, tuple[str, ...]]:
    """Each row's level, and the names of the levels that occur."""
    index = level_index(data, by)
    rows = first_rows(index)
    labels = [map(str, data[name][rows].tolist()) for name in by]
    return index, tuple(map("_".join, zip(*labels, strict=True)))


def level_index(data: Table, by: Sequence[str]) -> Integers:
    """Each row's place among the combinations of these variables that occur."""
    index = _ranks(data[by[0]])
    for name in by[1:]:
        codes = _ranks(data[name])
        index = _ranks(index * (codes.max() + 1) + codes)
    return index


def _ranks(column: Any) -> Integers:
    """Each value's place among the distinct ones."""
    if column.dtype == np.int64 and column.min() >= 0 and column.max() <= 4 * len(column):
        return (np.cumsum(np.bincount(column) > 0) - 1).take(column)
    return pd.factorize(column, sort=True)[0]


def first_rows(codes: Integers) -> Integers:
    """Where each of the codes 0, 1, 2, ... first occurs."""
    rows = np.empty(codes.max() + 1, dtype=np.int64)
    rows[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    return rows
