"""The order in which quadrature takes the terms."""

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.terms import Terms
from prestudy.numerics.quadrature import Runs
from prestudy.numerics.records import GENERAL, NEGBINOMIAL, NORMAL, POISSON
from prestudy.simulation.streams import combine

# A run's terms are multiplied, which overflows once their linear predictors add up to this. Each
# may be this many of the sketch's SDs.
_OVERFLOW, _MOST_SDS = 700, 10
_LONGEST_RUN = 25
_NO_RUNS = Runs(*(np.zeros(1, dtype=kind) for kind in (np.uint32, int, int, bool, np.uint64)))


def sort_into_runs(terms: Terms, roots: Floats) -> Runs:
    """`roots` are the sketch's."""
    entries, likelihood = terms.entries, terms.likelihood
    if likelihood.form == NORMAL:
        return _NO_RUNS
    counts = {POISSON: [], GENERAL: [], NEGBINOMIAL: [likelihood.count, likelihood.response]}
    columns = [
        *counts.get(likelihood.form, [likelihood.count]),
        *entries.values.T[: terms.strata.starts[1]],
    ]
    deciding = np.array([*(key for key in columns if key.min() < key.max()), entries.clusters[0]])
    order = np.lexsort(deciding)
    deciding = deciding.take(order, axis=1)
    place = np.arange(len(order))
    is_new = np.concatenate([[False], (deciding[:, 1:] != deciding[:, :-1]).any(axis=0)])
    is_first = (place - np.maximum.accumulate(place * is_new)) % _longest_run(terms, roots) == 0
    starts = np.flatnonzero(is_first)
    level = entries.clusters[0, order[starts]]
    levels = np.searchsorted(level, np.arange(int(level.max()) + 2))

    # Each entry's value and unknown as one number, then the offset.
    codes = np.empty((entries.values.shape[1] + 1, len(order)), dtype=np.uint64)
    codes[:-1], codes[-1] = entries.values.view(np.uint64).T, likelihood.offset.view(np.uint64)
    codes[:-1] ^= entries.unknowns.T * np.uint64(0x9E3779B97F4A7C15)
    ordered = codes.take(order, axis=1)
    shared = ~((ordered[:, 1:] != ordered[:, :-1]) & ~is_first[1:]).any(axis=1)
    keys = np.zeros(len(order), dtype=np.uint64)
    for code in codes[~shared]:
        keys = combine(code, keys)
    return Runs(
        order.astype(np.uint32), np.append(starts, len(order)), levels, shared, keys | np.uint64(1)
    )


def _longest_run(terms: Terms, roots: Floats) -> int:
    if not (width := terms.strata.starts[1]):
        return _LONGEST_RUN
    loadings = terms.entries.values[:, :width] @ roots[terms.strata.grouping[0], :width, :width]
    sd = np.sqrt(np.square(loadings).sum(axis=1).max())
    return int(np.fmax(np.fmin(_OVERFLOW / (_MOST_SDS * sd + 1), _LONGEST_RUN), 1))
