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
from prestudy.model.nesting import Tier, arrange_tiers
from prestudy.numerics.records import Entries, Tiers, Workspace


@dataclass(frozen=True)
class Arrangement(Prepared):
    groupings: tuple[Grouping, ...]
    rows: int
    n_fixed: int
    n_cuts: int

    @cached_property
    def _arranged(self) -> list[Tier]:
        return arrange_tiers(self.groupings, self.rows)

    @cached_property
    def tiers(self) -> Tiers:
        arranged = self._arranged
        slots = [{at: int(own.max()) + 1 for at, own in tier.slots.items()} for tier in arranged]
        widths = [len(grouping.columns.names) for grouping in self.groupings]
        tiers = make_tiers([t.cells for t in arranged], slots, widths, self.n_fixed + self.n_cuts)
        for at, tier in enumerate(arranged):
            for later in range(at + 1, len(arranged) - 1):
                tiers.ancestors[at, later, tier.index] = arranged[later].index
        return tiers

    @cached_property
    def _effect_places(self) -> dict[int, tuple[Integers, Integers]]:
        """For each grouping, in the tiers' order: each effect's place on a path, and in `x`."""
        places = {}
        for at, tier in enumerate(self._arranged):
            used = 0
            for position, slots in tier.slots.items():
                width = self.tiers.widths[position]
                within = used + slots[:, None] * width + np.arange(width)
                unknowns = (
                    self.tiers.firsts[at] + within * tier.cells + tier.homes[position][:, None]
                )
                places[position] = (self.tiers.starts[at] + within, unknowns)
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
        tiers = self.tiers
        bounds = np.cumsum([0, *(sum(tiers.widths[list(t.slots)]) for t in self._arranged)])
        shape = (self.rows, bounds[-1])
        values = np.empty(shape)
        positions, unknowns = np.empty((2, *shape), dtype=np.uint32)
        filled = 0
        for position, places in self._effect_places.items():
            grouping, own = self.groupings[position], slice(filled, filled + tiers.widths[position])
            values[:, own] = grouping.columns.values
            positions[:, own], unknowns[:, own] = (p.take(grouping.index, axis=0) for p in places)
            filled = own.stop
        cells = np.array([tier.index for tier in self._arranged], dtype=np.uint32)
        return Entries(values, positions, unknowns, cells, bounds)

    def entries_with(self, fixed: Floats, rows: Integers) -> Entries:
        """Of these rows, which are in order, with the fixed effects' columns."""
        if len(rows) == self.rows:
            own = self._all_placed
        else:
            own, fixed = self._placed(some_entries(self.entries, rows)), fixed.take(rows, axis=0)
        return own._replace(values=_joined(own.values, fixed))

    @cached_property
    def _all_placed(self) -> Entries:
        """Replications that differ in a covariate share these."""
        return self._placed(self.entries)

    def _placed(self, entries: Entries) -> Entries:
        """With the fixed effects' places, but not yet their values."""
        columns = np.arange(self.n_fixed)
        return entries._replace(
            positions=_joined(entries.positions, self.tiers.starts[-2] + columns),
            unknowns=_joined(entries.unknowns, self.tiers.firsts[-1] + columns),
        )


def _joined(groups: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    table = np.empty((len(groups), groups.shape[1] + fixed.shape[-1]), dtype=groups.dtype)
    table[:, : groups.shape[1]], table[:, groups.shape[1] :] = groups, fixed
    return table


def some_entries(entries: Entries, terms: Integers) -> Entries:
    return Entries(
        entries.values.take(terms, axis=0),
        entries.positions.take(terms, axis=0),
        entries.unknowns.take(terms, axis=0),
        entries.cells.take(terms, axis=1),
        entries.bounds,
    )


def group_entries(entries: Entries) -> Entries:
    own = (table[:, : entries.bounds[-1]].copy() for table in entries[:3])
    return Entries._make([*own, entries.cells, entries.bounds])


def make_tiers(
    cells: list[int], slots: list[dict[int, int]], widths: list[int], n_fixed: int
) -> Tiers:
    """`slots` says how many levels of each grouping a tier's cell has. No ancestor is set."""
    block: list[int] = []
    grouping, starts, firsts = [], [0], [0]
    for count, own in zip(cells, slots, strict=True):
        for at, levels in own.items():
            block += [
                len(block) + place // widths[at] * widths[at]
                for place in range(levels * widths[at])
            ]
            grouping += [at] * (levels * widths[at])
        firsts.append(firsts[-1] + count * (len(block) - starts[-1]))
        starts.append(len(block))
    depth = starts[-1] + n_fixed + 1
    sizes = [(end - start) * (depth - start) for start, end in pairwise(starts)]
    offsets = [0, *map(mul, sizes, cells), (n_fixed + 1) ** 2, (depth - starts[-2]) ** 2]
    integers = partial(np.array, dtype=np.int64)
    return Tiers(
        cells=integers(cells),
        starts=integers([*starts, depth]),
        firsts=integers(firsts),
        ancestors=np.zeros((len(cells), len(cells), max(cells)), dtype=np.uint32),
        grouping=integers(grouping),
        block=integers(block),
        widths=integers(widths),
        offsets=integers(list(accumulate(offsets))),
        copies=np.ones((len(cells), max(cells))),
    )


def new_unknowns(tiers: Tiers) -> Floats:
    """The core's `x`, with every effect at 0."""
    x = np.zeros(tiers.firsts[-1] + tiers.starts[-1] - tiers.starts[-2])
    x[-1] = -1
    return x


def new_roots(tiers: Tiers) -> Floats:
    widest = max(tiers.widths, default=0)
    return np.zeros((len(tiers.widths), widest, widest))


def new_workspace(tiers: Tiers) -> Workspace:
    return Workspace(*np.zeros((len(Workspace._fields), tiers.offsets[-1])))
