"""Convergence diagnostics from ArviZ, and the doubts that they raise."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from arviz_stats.base import array_stats

from prestudy.arrays import Floats

MAX_RHAT = 1.02
# For what a study is about: fixed effects and estimands. Other parameters need a quarter of it.
MIN_ESS = 400
# The tail ESS is that of the ends of the 95% interval, on which decisions rest.
TAILS = (0.025, 0.975)


def diagnose(stacked: Floats) -> dict[str, Floats]:
    """For (parameters, chains, draws)."""
    axes = {"chain_axis": 1, "draw_axis": 2}
    chains, length = stacked.shape[1:]
    # ArviZ has no R-hat for a single chain; its halves serve instead.
    halves = stacked if chains > 1 else stacked[..., : length // 2 * 2].reshape(len(stacked), 2, -1)
    with np.errstate(all="ignore"):
        rhat = array_stats.rhat(halves, **axes)
        bulk = array_stats.ess(stacked, method="bulk", **axes)
        tail = array_stats.ess(stacked, method="tail", prob=TAILS, **axes)
    return {"rhat": rhat, "ess_bulk": bulk, "ess_tail": tail}


def doubt(
    names: Sequence[str],
    diagnostics: Mapping[str, Floats],
    divergences: int,
    focal: Collection[str],
) -> str:
    """The first reason not to trust a fit, or ''."""
    if divergences:
        return "divergent transitions"
    for name, rhat, *sizes in zip(names, *diagnostics.values(), strict=True):
        # A chain that never moved has full ESS and an R-hat of NaN, which fails this test too.
        if not rhat <= MAX_RHAT:
            return f"R-hat of {name} above {MAX_RHAT}"
        needed = MIN_ESS if name in focal else MIN_ESS // 4
        if not all(size >= needed for size in sizes):
            return f"effective sample size of {name} below {needed}"
    return ""
