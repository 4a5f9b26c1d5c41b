"""Which groupings lie within which, and so in what order their effects are best eliminated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prestudy.arrays import Integers
from prestudy.errors import InputError
from prestudy.model.matrices import Grouping

# Numbers in the block matrix of the group effects, of which a fit holds about five copies.
MAX_BLOCK_ENTRIES = 100_000_000


@dataclass(frozen=True)
class Stratum:
    """A division of the rows into clusters, with the groupings whose levels each lie in one."""

    # Each row's cluster.
    index: Integers
    clusters: int
    # By position among the groupings: each level's cluster, and its rank within that cluster.
    homes: dict[int, Integers]
    slots: dict[int, Integers]
    # The most effects that a cluster has room for.
    width: int


def arrange_strata(groupings: Sequence[Grouping], rows: int) -> list[Stratum]:
    """First the grouping with the most effects, then those that it is nested in, then all rows."""
    sizes = [len(grouping.levels) * len(grouping.columns.names) for grouping in groupings]
    left = sorted(range(len(groupings)), key=lambda at: -sizes[at])
    chain: list[int] = []
    while around := [at for at in left if at not in chain and _lies_within(chain, at, groupings)]:
        finest = (
            at
            for at in around
            if not any(_is_finer(groupings[other], groupings[at]) for other in around)
        )
        chain.append(next(finest))
    divisions = [(groupings[at].index, len(groupings[at].levels)) for at in chain]
    strata: list[Stratum] = []
    for index, clusters in (*divisions, (np.zeros(rows, dtype=np.int64), 1)):
        # The first stratum has one grouping alone, so that its levels can be integrated one by one.
        offered = chain[:1] if chain and not strata else left
        homes = {at: as_function(groupings[at].index, index) for at in offered}
        contained = {at: found for at, found in homes.items() if found is not None}
        slots = {at: ranks_within(found) for at, found in contained.items()}
        width = sum(int(s.max() + 1) * len(groupings[at].columns.names) for at, s in slots.items())
        strata.append(Stratum(index, clusters, contained, slots, width))
        left = [at for at in left if at not in contained]
    return strata


def block_sizes(groupings: Sequence[Grouping], rows: int, n_fixed: int) -> list[tuple[int, int]]:
    """For each stratum: its entries in the block matrix, and the unknowns on a cluster's path."""
    sizes, depth = [], n_fixed
    for stratum in reversed(arrange_strata(groupings, rows)):
        depth += stratum.width
        sizes.append((stratum.clusters * stratum.width * depth, depth))
    return sizes


def check_size(groupings: Sequence[Grouping], rows: int, n_fixed: int) -> None:
    entries = sum(count for count, _ in block_sizes(groupings, rows, n_fixed))
    if entries > MAX_BLOCK_ENTRIES:
        raise InputError(
            f"the crossed group effects make {entries:,} pairs; the limit is {MAX_BLOCK_ENTRIES:,}"
        )


def as_function(codes: Integers, outcomes: Integers) -> Integers | None:
    """The outcome for each code, or None if some code occurs with two outcomes."""
    table = np.zeros(codes.max() + 1, dtype=np.int64)
    table[codes] = outcomes
    return table if np.array_equal(table[codes], outcomes) else None


def _lies_within(chain: list[int], outer: int, groupings: Sequence[Grouping]) -> bool:
    return not chain or as_function(groupings[chain[-1]].index, groupings[outer].index) is not None


def _is_finer(inner: Grouping, outer: Grouping) -> bool:
    has_more = len(inner.levels) > len(outer.levels)
    return has_more and as_function(inner.index, outer.index) is not None


def ranks_within(homes: Integers) -> Integers:
    """For each item, how many earlier ones have the same home."""
    order = np.argsort(homes, kind="stable")
    ranks = np.empty(len(homes), dtype=np.int64)
    ranks[order] = np.arange(len(homes)) - np.searchsorted(homes[order], homes[order])
    return ranks
