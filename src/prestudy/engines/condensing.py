"""A balanced design's normal likelihood as that of a few made-up rows, exactly.

Levels with the same information can be mixed by any rotation, since their effects are independent
and alike. In a balanced design a rotation leaves just a few of them tied to the other unknowns.
The rest are idle: they matter only by their number and by their responses' sum of squares.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from prestudy.arrays import Floats, Integers, products_by
from prestudy.engines.arrangement import make_strata
from prestudy.engines.structure import Structure
from prestudy.engines.terms import Terms
from prestudy.numerics.records import NORMAL, Entries, Strata

# Multiplications that the search costs for each row, and that any elimination does.
_SEARCH_COST, _FIXED_COST = 1000, 10_000
_MOST_PATTERNS, _PROBES = 24, 12
_ROUNDING, _SAME_INFORMATION = 1e-10, 1e-11


@dataclass(frozen=True)
class _Pattern:
    """The levels of one grouping that have the same information."""

    levels: Integers
    # Orthonormal columns that span the mixtures which are tied to other unknowns.
    tied: Floats
    # Rows whose cross product is the information, and what takes a level's sums to their responses.
    rows: Floats
    to_responses: Floats

    @property
    def idle(self) -> int:
        return len(self.levels) - self.tied.shape[1]


@dataclass(frozen=True)
class _Condensed:
    strata: Strata
    entries: Entries
    # From the terms' sums to the responses of the tied rows, which come last.
    to_responses: Floats
    # For each grouping: its terms' levels and columns, and the patterns with idle levels.
    idle: list[tuple[Integers, Floats, list[_Pattern]]]


def condensed(terms: Terms, evaluations: int) -> Terms:
    """The terms themselves, unless that many eliminations would be quicker otherwise."""
    likelihood = terms.likelihood
    saved = evaluations * (_cost(terms.strata) - _FIXED_COST) if likelihood.form == NORMAL else 0
    if saved < _SEARCH_COST * len(terms.row) or not (found := terms.structure.once(_condense)):
        return terms
    responses = []
    for index, columns, patterns in found.idle:
        sums = products_by(index, columns.T, likelihood.response[:, None])[..., 0]
        for pattern in patterns:
            untied = sums[pattern.levels] @ pattern.to_responses
            untied -= pattern.tied @ (pattern.tied.T @ untied)
            responses.append(_root(untied.T @ untied)[0].ravel())
    linear = np.concatenate([*responses, found.to_responses @ likelihood.response])
    made_up = likelihood._replace(offset=0 * linear, response=linear, count=np.ones(len(linear)))
    return replace(terms, strata=found.strata, entries=found.entries, likelihood=made_up)


def find_patterns(information: Floats) -> tuple[Integers, Integers]:
    """Number the levels' distinct information, but for rounding; and give a level that has each."""
    size = np.sqrt(information.diagonal(axis1=1, axis2=2).mean(axis=0)) + 1e-150
    scaled = (information / np.outer(size, size)).reshape(len(information), -1)
    # Sorting by a sum with irrational weights brings equal matrices together.
    order = np.argsort(scaled @ np.sqrt(np.pi + np.arange(scaled.shape[1])))
    is_new = np.append(True, np.abs(np.diff(scaled[order], axis=0)).max(axis=1) > _SAME_INFORMATION)
    return np.cumsum(is_new)[np.argsort(order)] - 1, order[is_new]


def tied_mixtures(ties: Floats, scale: float) -> Floats:
    """Orthonormal mixtures of a pattern's levels that span their ties to other unknowns, which are
    (levels, any) and no larger than `scale`."""
    vectors, sizes, _ = np.linalg.svd(ties, full_matrices=False)
    return vectors[:, sizes > _ROUNDING * scale]


def unit_columns(columns: Floats) -> Floats:
    return columns / (np.abs(columns).max(axis=0) + 1e-300)


def _cost(strata: Strata) -> int:
    starts, depth = strata.starts.tolist(), int(strata.path_length)
    return sum(
        clusters * ((depth - start) ** 3 - (depth - end) ** 3) // 6
        for clusters, start, end in zip(strata.clusters.tolist(), starts, starts[1:], strict=False)
    )


def _condense(structure: Structure) -> _Condensed | None:
    term, rows = structure.distinct
    weights, fixed = np.bincount(term).astype(float), structure.fixed[rows]
    groupings = [(g.index[rows], g.columns.values[rows].T.copy()) for g in structure.groupings]
    information = [products_by(index, (c * weights).T, c.T) for index, c in groupings]
    alike = [find_patterns(by_level) for by_level in information]
    if any(len(examples) > _MOST_PATTERNS for _, examples in alike):
        return None

    # Random values of the other unknowns show all the mixtures of levels that they are tied to.
    generator = np.random.default_rng(0)
    scaled = [unit_columns(columns.T).T for _, columns in groupings]
    probes = [
        sum(_probe(generator, index.max() + 1).take(index, axis=1) * column for column in columns)
        for (index, _), columns in zip(groupings, scaled, strict=True)
    ]
    everything = sum(probes, _probe(generator, fixed.shape[1]) @ unit_columns(fixed).T)
    idle, tied_columns, slots = [], [], dict.fromkeys(range(len(groupings)), 0)
    for at, (index, columns) in enumerate(groupings):
        others = (everything - probes[at]) * weights
        ties = products_by(index, others.T, scaled[at].T).reshape(index.max() + 1, -1)
        codes, examples = alike[at]
        patterns = [
            _pattern(np.flatnonzero(codes == code), information[at][example], ties)
            for code, example in enumerate(examples)
        ]
        if not all(patterns):
            return None
        for pattern in filter(None, patterns):
            mixtures = np.zeros((pattern.tied.shape[1], index.max() + 1))
            mixtures[:, pattern.levels] = pattern.tied.T
            tied_columns += [mixture[index] * column for mixture in mixtures for column in columns]
            slots[at] += len(mixtures)
        idle.append((index, columns, [pattern for pattern in patterns if pattern and pattern.idle]))

    strata = _strata(idle, slots, structure.n_fixed)
    if _cost(strata) > _cost(structure.strata) / 2:
        return None
    design = np.column_stack([*tied_columns, fixed])
    tied_rows, to_responses = _root((design.T * weights) @ design)
    entries = _entries(strata, [patterns for *_, patterns in idle if patterns], tied_rows)
    return _Condensed(strata, entries, (design @ to_responses).T.copy(), idle)


def _probe(generator: np.random.Generator, size: int) -> Floats:
    return generator.standard_normal((_PROBES, size))


def _root(squares: Floats) -> tuple[Floats, Floats]:
    """A square matrix with these cross products, and its generalised inverse."""
    sizes = np.sqrt(squares.diagonal()) + 1e-150
    values, vectors = np.linalg.eigh(squares / sizes / sizes[:, None])
    lengths = np.sqrt(np.where(values > 1e-13, values, np.inf))
    return (vectors * sizes[:, None] * (values / lengths)).T, vectors / sizes[:, None] / lengths


def _pattern(levels: Integers, information: Floats, ties: Floats) -> _Pattern | None:
    """None if the last probe still shows new ties."""
    scale = np.abs(ties).max()
    earlier, last = np.hsplit(ties[levels], [-len(information)])
    tied = tied_mixtures(earlier, scale)
    is_complete = np.abs(last - tied @ (tied.T @ last)).max() < 10 * _ROUNDING * scale
    return _Pattern(levels, tied, *_root(information)) if is_complete else None


def _strata(
    idle: list[tuple[Integers, Floats, list[_Pattern]]], slots: dict[int, int], n_fixed: int
) -> Strata:
    """A pattern's idle levels become as many as it has columns, in a stratum for each grouping."""
    widths = [len(columns) for _, columns, _ in idle]
    copies = {
        at: [pattern.idle / widths[at] for pattern in patterns for _ in range(widths[at])]
        for at, (*_, patterns) in enumerate(idle)
        if patterns
    }
    clusters = [*map(len, copies.values()), 1]
    strata = make_strata(clusters, [*({at: 1} for at in copies), slots], widths, n_fixed)
    for stratum, counts in enumerate(copies.values()):
        strata.copies[stratum, : len(counts)] = counts
    return strata


def _entries(strata: Strata, idle: list[list[_Pattern]], tied_rows: Floats) -> Entries:
    """Every row has an entry for all of a path, and most of those are 0."""
    depth, values, clusters = strata.path_length - 1, [], []
    for stratum, patterns in enumerate([*idle, []]):
        stacks = [p.rows for p in patterns for _ in p.rows] if patterns else [tied_rows]
        for cluster, rows in enumerate(stacks):
            values.append(np.zeros((len(rows), depth)))
            values[-1][:, strata.starts[stratum] : strata.starts[stratum] + len(rows)] = rows
            clusters += [cluster * (np.arange(len(strata.clusters)) == stratum)] * len(rows)
    by_stratum = np.array(clusters).T
    positions = np.arange(depth)
    stratum_of = np.searchsorted(strata.starts[1 : strata.top + 1], positions, side="right")
    within = (positions - strata.starts[stratum_of]) * strata.clusters[stratum_of]
    unknowns = strata.firsts[stratum_of] + within + by_stratum[stratum_of].T
    indices = partial(np.array, dtype=np.uint32, order="C")
    paths = np.tile(positions, (len(clusters), 1))
    places = map(indices, (paths, unknowns, by_stratum))
    return Entries._make([np.vstack(values), *places, strata.starts[: strata.top + 2]])
