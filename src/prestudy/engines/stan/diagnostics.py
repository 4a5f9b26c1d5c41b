"""Convergence diagnostics from ArviZ, and the doubts that they raise."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri
from scipy.stats import rankdata

from prestudy.arrays import Floats

MAX_RHAT = 1.02
# For what a study is about: fixed effects and estimands. Other parameters need a quarter of it.
MIN_ESS = 400
# The tail ESS is that of the ends of the 95% interval, on which decisions rest.
TAILS = (0.025, 0.975)


def diagnose(stacked: Floats) -> dict[str, Floats]:
    """For (parameters, chains, draws)."""
    axes = {"chain_axis": 1, "draw_axis": 2}
    length = stacked.shape[2]
    # ArviZ would rank the draws anew for each diagnostic, which takes a tenth of a quick fit.
    halves = np.hstack([stacked[..., : length // 2], stacked[..., -(length // 2) :]])
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    scores = _normal_scores(halves)
    with np.errstate(all="ignore"):
        rhats = [
            array_stats.rhat(z, method="identity", **axes) for z in (scores, _normal_scores(folded))
        ]
        bulk = array_stats.ess(scores, method="identity", **axes)
        tail = array_stats.ess(stacked, method="tail", prob=TAILS, **axes)
    return {"rhat": np.maximum(*rhats), "ess_bulk": bulk, "ess_tail": tail}


def _normal_scores(stacked: Floats) -> Floats:
    """Of each parameter's ranks over all chains (Vehtari et al. 2021)."""
    ranks = rankdata(stacked.reshape(len(stacked), -1), axis=1)
    return ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(stacked.shape)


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
