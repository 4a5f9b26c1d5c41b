"""How many replications a cell gets when the study asks for a Monte Carlo error instead.

Each round's size follows from the replications before it alone. So the count is the same whatever
is stored already, and whatever the blocks.
"""

import math

import numpy as np

from prestudy.store.blocks import Blocks
from prestudy.study.schema import Precision
from prestudy.study.study import Cell

_FIRST, _STEP, _GROWTH = 100, 50, 8


def reps_for_now(blocks: Blocks, cell: Cell, precision: Precision) -> tuple[int, bool]:
    """The count, and whether it is final: if not, it ends a round that is not all stored yet."""
    reps = min(max(_FIRST, _rounded(2 / precision.mcse)), precision.max)
    while reps < precision.max:
        shares = None if blocks.cover(reps)[1] else _shares(blocks, cell, reps)
        if shares is None:
            return reps, False
        # Pulled towards a half, lest a lucky run of successes end the cell early.
        shares = (shares * reps + 1) / (reps + 2)
        needed = float((shares * (1 - shares)).max()) / precision.mcse**2
        if needed <= reps:
            break
        reps = min(_rounded(1.04 * needed), _GROWTH * reps, precision.max)
    return reps, True


def _rounded(count: float) -> int:
    return _STEP * math.ceil(count / _STEP)


def _shares(blocks: Blocks, cell: Cell, reps: int) -> np.ndarray | None:
    """Of the first replications that meet each goal, or that each plan ends in each way."""
    from prestudy.planning import power
    from prestudy.planning.estimates import CellEstimates
    from prestudy.planning.trajectories import as_arrays

    table, stored = blocks.read_stored(reps, power.needs_quantiles(cell.goals))
    if stored < reps:
        blocks.set_aside_damaged(reps)
        return None
    if cell.monitoring:
        endings = map(as_arrays(table, cell.monitoring).endings, cell.monitoring.plans.values())
        return np.array([[own.h1, own.h0, own.h1 | own.h0] for own in endings]).mean(axis=-1)
    return np.mean(list(power.goals_met(CellEstimates(table, reps), cell.goals).values()), axis=1)
