"""The rows of one replication of a design: units, factors and covariates, less what is lost."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from prestudy.arrays import Integers
from prestudy.errors import InputError
from prestudy.model.distributions import Distribution
from prestudy.model.matrices import Table, first_rows
from prestudy.model.model import MAX_ROWS
from prestudy.model.nesting import ranks_within
from prestudy.simulation.allocation import allocate
from prestudy.simulation.covariates import draw_covariate
from prestudy.simulation.streams import Keys, Streams, combine, text_key
from prestudy.study.design import Design, Factor


@dataclass(frozen=True, eq=False)
class Rows:
    table: Table
    # For each unit and factor, and for `row`: each row's random key.
    keys: dict[str, Keys]

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.table)


@dataclass(frozen=True)
class Outline:
    """All of a design's rows, before anything is lost or a covariate is drawn."""

    rows: Rows
    # As in `keys`: each row's member or level.
    index: dict[str, Integers]


@dataclass
class _Members:
    """The members of one unit, in the order of their ids."""

    keys: Keys
    # Each parent's number of members.
    counts: Integers
    # Each member's level of the factors between this unit or its ancestors.
    levels: dict[str, Integers] = field(default_factory=dict)


def build_rows(design: Design, streams: Streams, complete: bool = False) -> Rows:
    """`complete` keeps the rows that `missing` and `dropout` would lose."""
    return fill_outline(design, build_outline(design, streams), streams, complete)


def build_outline(design: Design, streams: Streams) -> Outline:
    members: dict[str, _Members] = {}
    for name in _parents_first(design):
        members[name] = _members(design, name, members, streams)
    index = _cross(design, members)
    for unit, of_unit in members.items():
        index |= {factor: levels[index[unit]] for factor, levels in of_unit.levels.items()}
    index |= _counterbalance(design, members, index)

    keys = {name: of_unit.keys[index[name]] for name, of_unit in members.items()}
    keys |= {name: _level_keys(factor)[index[name]] for name, factor in design.factors.items()}
    within = [name for name, factor in design.factors.items() if factor.is_within]
    keys["row"] = combine(0, index["row"])
    for name in sorted([*members, *within]):
        keys["row"] = combine(keys["row"], keys[name])

    columns: dict[str, Any] = {name: index[name] + 1 for name in design.units}
    for name, factor in design.factors.items():
        if factor.levels:
            columns[name] = pd.Categorical.from_codes(
                index[name], dtype=_categories(*factor.levels)
            )
        else:
            columns[name] = np.array(factor.values)[index[name]]
    return Outline(Rows(columns, keys), index)


def fill_outline(
    design: Design, outline: Outline, streams: Streams, complete: bool = False
) -> Rows:
    table, keys = dict(outline.rows.table), outline.rows.keys
    if not complete and design.loses_rows:
        kept = np.flatnonzero(_kept(design, outline.index, keys, streams))
        table = {name: values[kept] for name, values in table.items()}
        keys = {name: values[kept] for name, values in keys.items()}
    for name, covariate in design.covariates.items():
        table[name] = draw_covariate(name, covariate, keys, streams)
    if design.trials:
        table["trials"] = np.full(len(keys["row"]), design.trials)
    return Rows(table, keys)


@lru_cache
def _categories(*levels: str) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(levels)


def _parents_first(design: Design) -> list[str]:
    return list(dict.fromkeys(unit for name in design.units for unit in design.lineage(name)[::-1]))


def _members(design: Design, name: str, known: dict[str, _Members], streams: Streams) -> _Members:
    unit = design.units[name]
    parent_keys = known[unit.parent].keys if unit.parent else np.zeros(1, dtype=np.uint64)
    if isinstance(unit.n, Distribution):
        sizes = np.maximum(
            np.round(unit.n.quantile(streams.uniforms(f"size {name}", parent_keys))), 1
        )
    else:
        sizes = np.full(len(parent_keys), float(unit.n))
    parent, place = _expand(sizes)
    members = _Members(combine(parent_keys[parent], place), sizes.astype(np.int64))
    if unit.parent:
        members.levels = {
            factor: levels[parent] for factor, levels in known[unit.parent].levels.items()
        }
    if between := {n: factor for n, factor in design.factors.items() if factor.between == name}:
        # Turns go on from one parent to the next of its kind, and each kind starts where the
        # members before it would have stopped, so that odd sizes favour no level.
        kind = _kinds(members)
        members.levels |= allocate(between, ranks_within(kind) + first_rows(kind)[kind])
    return members


def _expand(counts: np.ndarray) -> tuple[Integers, Integers]:
    """For each of `sum(counts)` items: its owner, and its place among that owner's items."""
    if not counts.sum() <= MAX_ROWS:
        raise InputError(f"a data set would have more than {MAX_ROWS:,} rows, which is the limit")
    counts = counts.astype(np.int64)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _cross(design: Design, members: dict[str, _Members]) -> dict[str, Integers]:
    """For each row: its member of each unit, its level of each within factor, and its repeat."""
    index: dict[str, Integers] = {}
    n_rows = 1
    within = {name: len(f.options) for name, f in design.factors.items() if f.is_within}
    for name in (*members, *within, "row"):
        counts = (
            members[name].counts
            if name in members
            else np.array([float(within.get(name, design.repeats))])
        )
        parent_name = design.units[name].parent if name in members else None
        parent = index[parent_name] if parent_name else np.zeros(n_rows, dtype=np.int64)
        row, place = _expand(counts[parent])
        index = {other: values[row] for other, values in index.items()}
        index[name] = (np.cumsum(counts) - counts).astype(np.int64)[parent[row]] + place
        n_rows = len(row)
    return index


def _counterbalance(
    design: Design, members: dict[str, _Members], index: dict[str, Integers]
) -> dict[str, Integers]:
    """Factors that rotate over the same units form one Latin square of their combinations."""
    squares: dict[frozenset[str], dict[str, Factor]] = defaultdict(dict)
    for name, factor in design.factors.items():
        if factor.counterbalance:
            squares[frozenset(factor.counterbalance)][name] = factor
    levels: dict[str, Integers] = {}
    for over, factors in squares.items():
        places = (
            ranks_within(_kinds(members[other]))[index[other]] if other in members else index[other]
            for other in over
        )
        levels |= allocate(factors, np.sum(list(places), axis=0))
    return levels


def _kinds(members: _Members) -> Integers:
    """A number from 0 for each combination of the members' levels of between factors."""
    kind = np.zeros(len(members.keys), dtype=np.int64)
    for levels in members.levels.values():
        kind = pd.factorize(kind * (levels.max() + 1) + levels)[0]
    return kind


def _level_keys(factor: Factor) -> Keys:
    return np.array([text_key(str(option)) for option in factor.options], dtype=np.uint64)


def _kept(
    design: Design, index: dict[str, Integers], keys: dict[str, Keys], streams: Streams
) -> np.ndarray:
    kept = streams.uniforms("missing", keys["row"]) >= design.missing
    if design.thinned:
        kept &= streams.uniforms("thinned", keys["row"]) >= design.thinned
    if dropout := design.dropout:
        if dropout.by:
            by_arm = [dropout.cumulative[level] for level in design.factors[dropout.by].options]
            gone = np.array(by_arm)[index[dropout.by], index[dropout.along]]
        else:
            gone = np.array(dropout.cumulative)[index[dropout.along]]
        kept &= streams.uniforms("dropout", keys[dropout.unit]) >= gone
    return kept
