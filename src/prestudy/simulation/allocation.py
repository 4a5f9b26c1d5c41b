"""The order in which units get the levels of their factors, so that any number is balanced."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from prestudy.arrays import Integers
from prestudy.study.design import Factor


def allocate(factors: Mapping[str, Factor], turns: Integers) -> dict[str, Integers]:
    """Each factor's level at each of the turns, which count from 0."""
    # Not the file's order. The earlier a factor, the more exactly it gets its shares.
    names = sorted(factors, key=lambda name: (sum(factors[name].shares), name))
    shares = tuple(factors[name].shares for name in names)
    # In powers of two, so that cells and replications of similar size share the work.
    length = 2 ** int(turns.max()).bit_length()
    sequences = (_sequence(shares[: at + 1], length) for at in range(len(names)))
    return {name: order[turns % len(order)] for name, order in zip(names, sequences, strict=True)}


@lru_cache(maxsize=256)
def _sequence(shares: tuple[tuple[int, ...], ...], length: int) -> Integers:
    """The last factor's levels, for `length` turns or until all the factors start over."""
    last = np.array(shares[-1])
    if len(shares) == 1:
        level = np.repeat(np.arange(len(last)), last)
        occurrence = np.concatenate([np.arange(share) for share in last])
        return level[np.argsort(occurrence / last[level], kind="stable")]
    earlier = [_sequence(shares[:count], length) for count in range(1, len(shares))]
    turns = min(len(earlier[-1]) * last.sum(), length)
    return _minimise(last, np.column_stack([np.resize(levels, turns) for levels in earlier]))


def _minimise(shares: Integers, earlier: Integers) -> Integers:
    """Minimisation, as in trials (Pocock & Simon 1975), given the (turns, factors) earlier levels.

    A turn takes a level that is owed to its stratum, which crosses the factors exactly. Of those
    it takes the one most owed overall, then to the turn's levels of the earlier factors.
    """
    # How far each level is behind its share, in whole numbers: over all turns, within each
    # (factor, level), and within each stratum.
    overall = np.zeros_like(shares)
    within: dict[object, Integers] = defaultdict(lambda: np.zeros_like(shares))
    chosen, total = np.full(len(earlier), -1), shares.sum()
    for turn, levels in enumerate(earlier.tolist()):
        margins = [within[pair] for pair in enumerate(levels)]
        stratum = within["stratum", *levels]
        deficits = (overall, stratum, *margins)
        for behind in deficits:
            behind += shares
        # Going on from the last level makes a Latin square, which never runs into a corner.
        in_turn = (np.arange(len(shares)) - chosen[turn - 1] - 1) % len(shares)
        preference = (in_turn, -stratum, -np.sum(margins, axis=0), -overall, stratum <= 0)
        chosen[turn] = np.lexsort(preference)[0]
        for behind in deficits:
            behind[chosen[turn]] -= total
    return chosen
