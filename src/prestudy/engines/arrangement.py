"""Where each group effect lies in the core's arrays."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from operator import mul

import numpy as np

from prestudy.arrays import Floats, Integers
from prestudy.engines.prepared import Prepared
from prestudy.model.matrices import Grouping
from prestudy.model.nesting import Stratum, arrange_strata
from prestudy.numerics.records import RESPONSE, Entries, Strata, Workspace


@dataclass(frozen=True)
class Arrangement(Prepared):
    groupings: tuple[Grouping, ...]
    rows: int
    n_fixed: int
    n_threshold_columns: int

    @cached_property
    def _arranged(self) -> list[Stratum]:
        return arrange_strata(self.groupings, self.rows)

    @cached_property
    def strata(self) -> Strata:
        arranged = self._arranged
        slots = [{at: int(ranks.max()) + 1 for at, ranks in s.slots.items()} for s in arranged]
        widths = [len(grouping.columns.names) for grouping in self.groupings]
        strata = make_strata(
            [t.clusters for t in arranged], slots, widths, self.n_fixed + self.n_threshold_columns
        )
        for at, stratum in enumerate(arranged):
            for later in range(at + 1, len(arranged) - 1):
                strata.ancestors[at, later, stratum.index] = arranged[later].index
        return strata

    @cached_property
    def _effect_places(self) -> dict[int, tuple[Integers, Integers]]:
        """For each grouping, in the strata's order: each effect's place on a path, and in `x`."""
        places = {}
        for at, stratum in enumerate(self._arranged):
            used = 0
            for position, slots in stratum.slots.items():
                width = self.strata.widths[position]
                within = used + slots[:, None] * width + np.arange(width)
                unknowns = (
                    self.strata.firsts[at]
                    + within * stratum.clusters
                    + stratum.homes[position][:, None]
                )
                places[position] = (self.strata.starts[at] + within, unknowns)
                used += (slots.max() + 1) * width
        return places

    def effects(self, x: Floats) -> dict[str, Floats]:
        """From `x` along the last axis, each grouping's (levels, columns)."""
        places = self._effect_places
        return {g.name: x[..., places[at][1]] for at, g in enumerate(self.groupings)}

    def level_information(self, curvatures: Floats) -> list[Floats]:
        """For each grouping, what a typical level's rows say about its effects."""
        result: list[Floats] = []
        for grouping in self.groupings:
            columns = grouping.columns.values
            information = (columns.T * curvatures) @ columns / len(grouping.levels)
            # The ridge is for columns that the rows cannot tell apart.
            result.append(information + np.diag(1e-9 * information.diagonal() + 1e-300))
        return result

    @cached_property
    def tells_rows_apart(self) -> bool:
        """Whether the levels alone do, which is quick to see."""
        sizes = [len(grouping.levels) for grouping in self.groupings]
        if not sizes or math.prod(sizes) > 8 * self.rows:
            return False
        return (
            np.bincount(np.ravel_multi_index([g.index for g in self.groupings], sizes)).max() == 1
        )

    @cached_property
    def entries(self) -> Entries:
        """Of every row, for the group effects alone."""
        strata = self.strata
        bounds = np.cumsum([0, *(sum(strata.widths[list(t.slots)]) for t in self._arranged)])
        shape = (self.rows, bounds[-1])
        values = np.empty(shape)
        positions, unknowns = np.empty((2, *shape), dtype=np.uint32)
        filled = 0
        for position, places in self._effect_places.items():
            grouping, span = (
                self.groupings[position],
                slice(filled, filled + strata.widths[position]),
            )
            values[:, span] = grouping.columns.values
            positions[:, span], unknowns[:, span] = (p.take(grouping.index, axis=0) for p in places)
            filled = span.stop
        clusters = np.array([stratum.index for stratum in self._arranged], dtype=np.uint32)
        return Entries(values, positions, unknowns, clusters, bounds)

    def entries_with(self, fixed: Floats, rows: Integers) -> Entries:
        """Of these rows, which are in order, with the fixed effects' columns."""
        if len(rows) == self.rows:
            placed = self._all_placed
        else:
            placed, fixed = self._placed(some_entries(self.entries, rows)), fixed.take(rows, axis=0)
        return placed._replace(values=joined(placed.values, fixed))

    @cached_property
    def _all_placed(self) -> Entries:
        """Replications that differ in a covariate share these."""
        return self._placed(self.entries)

    def _placed(self, entries: Entries) -> Entries:
        """With the fixed effects' places, but not yet their values."""
        columns = np.arange(self.n_fixed)
        return entries._replace(
            positions=joined(entries.positions, self.strata.fixed_start + columns),
            unknowns=joined(entries.unknowns, self.strata.n_effects + columns),
        )


def joined(groups: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Side by side. A single row of `fixed` serves all."""
    table = np.empty((len(groups), groups.shape[1] + fixed.shape[-1]), dtype=groups.dtype)
    table[:, : groups.shape[1]], table[:, groups.shape[1] :] = groups, fixed
    return table


def some_entries(entries: Entries, terms: Integers) -> Entries:
    return Entries(
        entries.values.take(terms, axis=0),
        entries.positions.take(terms, axis=0),
        entries.unknowns.take(terms, axis=0),
        entries.clusters.take(terms, axis=1),
        entries.bounds,
    )


def group_entries(entries: Entries) -> Entries:
    tables = (table[:, : entries.n_of_groups].copy() for table in entries[:3])
    return Entries._make([*tables, entries.clusters, entries.bounds])


def make_strata(
    clusters: list[int], slots: list[dict[int, int]], widths: list[int], n_fixed: int
) -> Strata:
    """`slots` says how many levels of each grouping a stratum's cluster has. No ancestor is set."""
    block: list[int] = []
    grouping, starts, firsts = [], [0], [0]
    for count, held in zip(clusters, slots, strict=True):
        for at, levels in held.items():
            block += [
                len(block) + place // widths[at] * widths[at]
                for place in range(levels * widths[at])
            ]
            grouping += [at] * (levels * widths[at])
        firsts.append(firsts[-1] + count * (len(block) - starts[-1]))
        starts.append(len(block))
    *_, top_start, fixed_start = starts
    depth = fixed_start + n_fixed + 1
    sizes = [(end - start) * (depth - start) for start, end in pairwise(starts)]
    offsets = [0, *map(mul, sizes, clusters), (n_fixed + 1) ** 2, (depth - top_start) ** 2]
    integers = partial(np.array, dtype=np.int64)
    return Strata(
        clusters=integers(clusters),
        starts=integers([*starts, depth]),
        firsts=integers(firsts),
        ancestors=np.zeros((len(clusters), len(clusters), max(clusters)), dtype=np.uint32),
        grouping=integers(grouping),
        block=integers(block),
        widths=integers(widths),
        offsets=integers(list(accumulate(offsets))),
        copies=np.ones((len(clusters), max(clusters))),
    )


def new_unknowns(strata: Strata) -> Floats:
    """The core's `x`, with every effect at 0."""
    x = np.zeros(strata.n_effects + strata.path_length - strata.fixed_start)
    x[RESPONSE] = -1
    return x


def new_roots(strata: Strata) -> Floats:
    widest = max(strata.widths, default=0)
    return np.zeros((len(strata.widths), widest, widest))


def new_workspace(strata: Strata) -> Workspace:
    return Workspace(*np.zeros((len(Workspace._fields), strata.matrix_size)))
