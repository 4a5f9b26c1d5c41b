"""A layout's rows and groupings, arranged for the core: all that the response does not affect."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import accumulate, pairwise
from operator import mul

import numpy as np
import pandas as pd

from prestudy.engines.core.records import Entries, Tiers, Workspace
from prestudy.model.arithmetic import Floats, Integers
from prestudy.model.matrices import Grouping, first_rows
from prestudy.model.model import Layout
from prestudy.model.nesting import Tier, arrange_tiers
from prestudy.simulation.streams import combine


@dataclass(frozen=True, eq=False)
class Structure:
    """Predictors are centred where brms centres them.

    An ordinal model keeps its intercept column: that coefficient moves all thresholds at once.
    """

    layout: Layout
    n_cuts: int

    @cached_property
    def groupings(self) -> tuple[Grouping, ...]:
        """From the fewest levels to the most, so that a nested grouping follows its parent."""
        listed = self.layout.matrices.groupings
        return tuple(sorted(listed, key=lambda g: (len(g.levels), len(g.columns.names))))

    @cached_property
    def column_means(self) -> Floats:
        values = self.layout.matrices.fixed.values
        means = np.zeros(values.shape[1])
        if self.layout.model.formula.centered:
            means[1:] = (np.ones(len(values)) @ values)[1:] / len(values)
        return means

    @cached_property
    def fixed(self) -> Floats:
        return self.layout.matrices.fixed.values - self.column_means

    @property
    def n_fixed(self) -> int:
        return self.fixed.shape[1]

    @cached_property
    def least_squares(self) -> Floats:
        """The matrix that takes a response to rough fixed effects."""
        squares = self.fixed.T @ self.fixed
        # The ridge is for columns that only their priors tell apart.
        ridge = np.diag(1e-12 * squares.diagonal() + 1e-300)
        return np.linalg.inv(squares + ridge) @ self.fixed.T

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
    def _arranged(self) -> list[Tier]:
        return arrange_tiers(self.groupings, len(self.fixed))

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

    @cached_property
    def distinct(self) -> tuple[Integers, Integers]:
        """Rows that are equal but for the response share a term: each row's, and a row of each."""
        numbers = [self.fixed, self.layout.matrices.offset[:, None]]
        numbers += [grouping.columns.values for grouping in self.groupings]
        columns = [column.view(np.uint64) for values in numbers for column in values.T]
        rows = np.arange(len(self.fixed))
        if self._is_fully_crossed():
            return rows, rows
        keys = np.zeros(len(rows), dtype=np.uint64)
        for column in (*columns, *(g.index.view(np.uint64) for g in self.groupings)):
            if column[0] != column[-1] or (column != column[0]).any():
                keys = combine(column, keys)
        term = pd.factorize(keys)[0]
        return term, first_rows(term)

    def _is_fully_crossed(self) -> bool:
        """Whether the levels alone tell all rows apart, which is quick to see."""
        sizes = [len(grouping.levels) for grouping in self.groupings]
        if not sizes or math.prod(sizes) > 8 * len(self.fixed):
            return False
        return (
            np.bincount(np.ravel_multi_index([g.index for g in self.groupings], sizes)).max() == 1
        )

    @cached_property
    def entries(self) -> Entries:
        """Of the distinct rows, without cut points."""
        rows, tiers = self.distinct[1], self.tiers
        bounds = np.cumsum([0, *(sum(tiers.widths[list(t.slots)]) for t in self._arranged)])
        shape = (len(rows), bounds[-1] + self.n_fixed)
        values = np.empty(shape)
        positions, unknowns = np.empty((2, *shape), dtype=np.uint32)
        filled = 0
        for position, places in self._effect_places.items():
            grouping = self.groupings[position]
            own, levels = slice(filled, filled + tiers.widths[position]), grouping.index[rows]
            values[:, own] = grouping.columns.values.take(rows, axis=0)
            positions[:, own], unknowns[:, own] = (place.take(levels, axis=0) for place in places)
            filled = own.stop
        values[:, filled:] = self.fixed.take(rows, axis=0)
        positions[:, filled:] = tiers.starts[-2] + np.arange(self.n_fixed)
        unknowns[:, filled:] = tiers.firsts[-1] + np.arange(self.n_fixed)
        cells = np.array([tier.index[rows] for tier in self._arranged], dtype=np.uint32)
        return Entries(values, positions, unknowns, cells, bounds)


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


# The replications of a design without drawn parts share one layout.
structure_of = lru_cache(maxsize=1)(Structure)
