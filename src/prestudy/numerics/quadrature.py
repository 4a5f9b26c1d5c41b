"""The likelihood with each level of the first tier integrated out, for many draws at once.

The draws lie along the last axis of each array, the lanes. Their number is read from the arrays:
were it a constant, the compiler would unroll those loops instead of vectorising them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prestudy.arrays import Floats, Integers
from prestudy.numerics.elementary import exp, log
from prestudy.numerics.jit import compiled, in_place
from prestudy.numerics.records import NEGBINOMIAL, POISSON, Entries, Indices, Likelihood

LANES = 64
_REMEMBERED = 251


class Rule(NamedTuple):
    """Quadrature for a standard normal. Each level and draw takes one of its variants."""

    # (nodes, dimensions, variants)
    nodes: Floats
    # Over the normal density, (nodes, variants).
    log_weights: Floats


class Runs(NamedTuple):
    """The terms, sorted into runs that share a level, its columns and a count."""

    order: Indices
    # Where in `order` each run starts, then the end; likewise each level's first run.
    terms: Integers
    levels: Integers
    # For each entry, then the offset: whether it is the same throughout every run.
    shared: NDArray[np.bool_]
    # For each term, a hash of its other entries. It is never 0.
    keys: NDArray[np.uint64]


class Batch(NamedTuple):
    x: Floats
    # The first tier's standardised effects: their mean, (columns, levels, lanes), and scale,
    # (columns, columns, levels, lanes). Then its root, (columns, columns, lanes).
    means: Floats
    scales: Floats
    root: Floats
    shapes: Floats


class _Level(NamedTuple):
    # Each node's distance from the level's mean effects, and its log integrand.
    moves: Floats
    logs: Floats
    # For each node: exp of the run's shared part of the predictor, and the product over its terms.
    factors: Floats
    products: Floats
    lanes: Floats
    # The terms' own parts that were met lately, with their exp: in a crossed design they recur.
    keys: NDArray[np.uint64]
    parts: Floats


@compiled
def integrate(
    entries: Entries,
    likelihood: Likelihood,
    runs: Runs,
    rule: Rule,
    batch: Batch,
    totals: Floats,
    effects: Floats,
) -> None:
    """Add each level's log integral to `totals`, and draw any `effects` from the nodes."""
    n_nodes, width, variants = rule.nodes.shape
    levels, lanes = len(runs.levels) - 1, len(totals)
    own = _Level(
        np.empty((n_nodes, width, lanes)),
        np.empty((n_nodes, lanes)),
        np.empty((n_nodes, lanes)),
        np.empty((n_nodes, lanes)),
        np.empty((2, lanes)),
        np.zeros(_REMEMBERED, dtype=np.uint64),
        np.empty((_REMEMBERED, 2, lanes)),
    )
    for level in range(levels):
        variant = int(np.random.random() * (variants - lanes))  # noqa: NPY002
        _place_nodes(rule, variant, batch, level, own)
        for run in range(runs.levels[level], runs.levels[level + 1]):
            _add_run(entries, likelihood, runs, run, batch, own, totals)
        _add_integral(own, totals)
        for lane in range(len(effects)):
            node, left = 0, np.random.random() * own.lanes[1, lane]  # noqa: NPY002
            while node < n_nodes - 1 and left > own.logs[node, lane]:
                node, left = node + 1, left - own.logs[node, lane]
            for column in range(width):
                effects[lane, column * levels + level] += own.moves[node, column, lane]


@in_place
def _place_nodes(rule: Rule, variant: int, batch: Batch, level: int, own: _Level) -> None:
    moves, logs, step = own.moves, own.logs, own.lanes[0]
    n_nodes, width, lanes = moves.shape
    for node in range(n_nodes):
        log_weights = rule.log_weights[node, variant:]
        for lane in range(lanes):
            logs[node, lane] = log_weights[lane]
        for row in range(width - 1, -1, -1):
            for column in range(row, width):
                normals, scales = (
                    rule.nodes[node, column, variant:],
                    batch.scales[row, column, level],
                )
                for lane in range(lanes):
                    step[lane] = scales[lane] * normals[lane] + (
                        step[lane] if column > row else 0.0
                    )
            for lane in range(lanes):
                logs[node, lane] -= (batch.means[row, level, lane] + step[lane]) ** 2 / 2
                moves[node, row, lane] = batch.root[row, row, lane] * step[lane]
            for effect in range(row + 1, width):
                for lane in range(lanes):
                    moves[node, effect, lane] += batch.root[effect, row, lane] * step[lane]


@in_place
def _predict(
    eta: Floats, entries: Entries, offset: Floats, runs: Runs, term: int, shared: bool, x: Floats
) -> None:
    """The part of a term's linear predictor that its run shares, or the rest."""
    start = offset[term] if runs.shared[-1] == shared else 0.0
    for lane in range(len(eta)):
        eta[lane] = start
    for entry in range(entries.values.shape[1]):
        value, unknown = entries.values[term, entry], entries.unknowns[term, entry]
        if value != 0 and runs.shared[entry] == shared:
            for lane in range(len(eta)):
                eta[lane] += value * x[unknown, lane]


@in_place
def _add_run(
    entries: Entries,
    likelihood: Likelihood,
    runs: Runs,
    run: int,
    batch: Batch,
    own: _Level,
    totals: Floats,
) -> None:
    """A node moves all of a run's terms alike, so neither needs more than one `exp`."""
    logs, factors, products, base, sums = (
        own.logs,
        own.factors,
        own.products,
        own.lanes[0],
        own.lanes[1],
    )
    n_nodes, width, lanes = own.moves.shape
    terms, is_poisson = (
        runs.order[runs.terms[run] : runs.terms[run + 1]],
        likelihood.kind == POISSON,
    )
    linear = 0.0
    for at in range(len(terms)):
        linear += likelihood.linear[terms[at]]
    _predict(base, entries, likelihood.offset, runs, terms[0], True, batch.x)
    for node in range(n_nodes):
        for lane in range(lanes):
            factors[node, lane], products[node, lane], sums[lane] = base[lane], 1.0, 0.0
        for column in range(width):
            value = entries.values[terms[0], column]
            for lane in range(lanes):
                factors[node, lane] += value * own.moves[node, column, lane]
        for lane in range(lanes):
            logs[node, lane] += linear * factors[node, lane]
            factors[node, lane] = exp(factors[node, lane])

    for at in range(len(terms)):
        term = terms[at]
        slot, count, linear = (
            runs.keys[term] % np.uint64(_REMEMBERED),
            likelihood.count[term],
            likelihood.linear[term],
        )
        part, grown = own.parts[slot, 0], own.parts[slot, 1]
        if own.keys[slot] != runs.keys[term]:
            own.keys[slot] = runs.keys[term]
            _predict(part, entries, likelihood.offset, runs, term, False, batch.x)
            for lane in range(lanes):
                grown[lane] = exp(part[lane])
        for lane in range(lanes if linear else 0):
            totals[lane] += linear * part[lane]
        for lane in range(lanes if is_poisson else 0):
            sums[lane] += count * grown[lane]
        for node in range(0 if is_poisson else n_nodes):
            for lane in range(lanes):
                products[node, lane] *= 1 + grown[lane] * factors[node, lane]

    extra = linear if likelihood.kind == NEGBINOMIAL else 0.0
    for node in range(n_nodes):
        for lane in range(lanes if is_poisson else 0):
            logs[node, lane] -= sums[lane] * factors[node, lane]
        for lane in range(0 if is_poisson else lanes):
            logs[node, lane] -= (extra + count * batch.shapes[lane]) * log(products[node, lane])


@in_place
def _add_integral(own: _Level, totals: Floats) -> None:
    """Leaves the nodes' relative weights in `logs`, and their sum in the second of `lanes`."""
    logs, peaks, sums = own.logs, own.lanes[0], own.lanes[1]
    n_nodes, lanes = logs.shape
    for lane in range(lanes):
        peaks[lane], sums[lane] = -1e300, 0.0
    for node in range(n_nodes):
        for lane in range(lanes):
            peaks[lane] = logs[node, lane] if logs[node, lane] > peaks[lane] else peaks[lane]
    for node in range(n_nodes):
        for lane in range(lanes):
            logs[node, lane] = exp(logs[node, lane] - peaks[lane])
            sums[lane] += logs[node, lane]
    for lane in range(lanes):
        totals[lane] += peaks[lane] + log(sums[lane])
