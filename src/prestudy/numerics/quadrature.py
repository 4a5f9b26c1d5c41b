"""The likelihood with each level of the first stratum integrated out, for many draws at once.

The draws lie along the last axis of each array, the lanes. Their number is read from the arrays:
were it a constant, the compiler would unroll those loops instead of vectorising them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prestudy.arrays import Floats, Integers
from prestudy.numerics import stacks
from prestudy.numerics.elementary import exp, log
from prestudy.numerics.general import FAR, count_inputs, place_of, run_kernel
from prestudy.numerics.jit import compiled, in_place, pasted
from prestudy.numerics.likelihood import as_logistic
from prestudy.numerics.records import GENERAL, POISSON, SHAPE, VALUE, Entries, Indices, Likelihood

LANES = 64
_REMEMBERED = 251
# Its place in `Runs.shared`.
_OFFSET = -1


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


class LaneValues(NamedTuple):
    x: Floats
    # The first stratum's standardised effects: their mean, (columns, levels, lanes), and scale,
    # (columns, columns, levels, lanes). Then its root, (columns, columns, lanes).
    means: Floats
    scales: Floats
    root: Floats
    auxiliary: Floats


class _Level(NamedTuple):
    """Room to integrate one level."""

    # Each node's distance from the level's mean effects, and its log integrand.
    moves: Floats
    logs: Floats
    # For each node: the part of the predictor that a run shares, or its exp; and the product over
    # the run's terms.
    shared: Floats
    products: Floats
    scratch: Floats
    sums: Floats
    # The terms' own parts that were met lately, with their exp: in a crossed design they recur.
    keys: NDArray[np.uint64]
    parts: Floats
    # For each lane: a general kernel's inputs, or the three numbers from `as_logistic`.
    inputs: Floats


@compiled
def integrate(
    entries: Entries,
    likelihood: Likelihood,
    runs: Runs,
    rule: Rule,
    by_lane: LaneValues,
    totals: Floats,
    effects: Floats,
) -> None:
    """Add each level's log integral to `totals`, and draw any `effects` from the nodes."""
    n_nodes, width, variants = rule.nodes.shape
    levels, lanes, n_auxiliary = len(runs.levels) - 1, len(totals), len(by_lane.auxiliary)
    room = _Level(
        np.empty((n_nodes, width, lanes)),
        np.empty((n_nodes, lanes)),
        np.empty((n_nodes, lanes)),
        np.empty((n_nodes, lanes)),
        np.empty(lanes),
        np.empty(lanes),
        np.zeros(_REMEMBERED, dtype=np.uint64),
        np.empty((_REMEMBERED, 2, lanes)),
        np.empty((max(3, 2 + count_inputs(likelihood, n_auxiliary)), lanes)),
    )
    for lane in range(lanes):
        shape = by_lane.auxiliary[SHAPE, lane] if n_auxiliary else 1.0
        numbers = as_logistic(likelihood.form, shape)
        room.inputs[0, lane], room.inputs[1, lane], room.inputs[2, lane] = numbers
    for level in range(levels):
        variant = int(np.random.random() * (variants - lanes))  # noqa: NPY002
        _place_nodes(rule, variant, by_lane, level, room)
        for run in range(runs.levels[level], runs.levels[level + 1]):
            if likelihood.form == GENERAL:
                _add_general_run(entries, likelihood, runs, run, by_lane, room)
            else:
                _add_fast_run(entries, likelihood, runs, run, by_lane, room, totals)
        _add_integral(room, totals)
        for lane in range(len(effects)):
            node, left = 0, np.random.random() * room.sums[lane]  # noqa: NPY002
            while node < n_nodes - 1 and left > room.logs[node, lane]:
                node, left = node + 1, left - room.logs[node, lane]
            for column in range(width):
                effects[lane, column * levels + level] += room.moves[node, column, lane]


@in_place
def _place_nodes(rule: Rule, variant: int, by_lane: LaneValues, level: int, room: _Level) -> None:
    moves, logs, step = room.moves, room.logs, room.scratch
    n_nodes, width, lanes = moves.shape
    for node in range(n_nodes):
        log_weights = rule.log_weights[node, variant:]
        for lane in range(lanes):
            logs[node, lane] = log_weights[lane]
        for row in range(width - 1, -1, -1):
            for column in range(row, width):
                normals = rule.nodes[node, column, variant:]
                scales = by_lane.scales[row, column, level]
                for lane in range(lanes):
                    earlier = step[lane] if column > row else 0.0
                    step[lane] = scales[lane] * normals[lane] + earlier
            for lane in range(lanes):
                logs[node, lane] -= (by_lane.means[row, level, lane] + step[lane]) ** 2 / 2
                moves[node, row, lane] = by_lane.root[row, row, lane] * step[lane]
            for effect in range(row + 1, width):
                for lane in range(lanes):
                    moves[node, effect, lane] += by_lane.root[effect, row, lane] * step[lane]


@in_place
def _predict(
    eta: Floats, entries: Entries, offset: Floats, runs: Runs, term: int, shared: bool, x: Floats
) -> None:
    """The part of a term's linear predictor that its run shares, or the rest."""
    start = offset[term] if runs.shared[_OFFSET] == shared else 0.0
    for lane in range(len(eta)):
        eta[lane] = start
    for entry in range(entries.values.shape[1]):
        value, unknown = entries.values[term, entry], entries.unknowns[term, entry]
        if value != 0 and runs.shared[entry] == shared:
            for lane in range(len(eta)):
                eta[lane] += value * x[unknown, lane]


@pasted
def _predict_at_nodes(entries: Entries, term: int, room: _Level) -> None:
    """From the run's shared part at the level's mean effects, which is in `scratch`."""
    shared, moves = room.shared, room.moves
    n_nodes, width, lanes = moves.shape
    for node in range(n_nodes):
        for lane in range(lanes):
            shared[node, lane] = room.scratch[lane]
        for column in range(width):
            value = entries.values[term, column]
            for lane in range(lanes):
                shared[node, lane] += value * moves[node, column, lane]


@in_place
def _add_general_run(
    entries: Entries,
    likelihood: Likelihood,
    runs: Runs,
    run: int,
    by_lane: LaneValues,
    room: _Level,
) -> None:
    terms = runs.order[runs.terms[run] : runs.terms[run + 1]]
    inputs, part, eta, values = room.inputs, room.parts[0, 0], room.scratch, room.sums
    (n_nodes, lanes), n_auxiliary = room.logs.shape, len(by_lane.auxiliary)
    _predict(room.scratch, entries, likelihood.offset, runs, terms[0], True, by_lane.x)
    _predict_at_nodes(entries, terms[0], room)
    for at in range(len(terms)):
        term, count = terms[at], likelihood.count[terms[at]]
        inputs[0], inputs[1] = likelihood.response[term], likelihood.trials[term]
        for number in range(count_inputs(likelihood, n_auxiliary)):
            place = place_of(likelihood, term, number)
            if 0 <= place < n_auxiliary:
                stacks.set_multiple(inputs[2 + number], 1.0, by_lane.auxiliary[place])
            else:
                inputs[2 + number] = -FAR if place < 0 else FAR
        _predict(part, entries, likelihood.offset, runs, term, False, by_lane.x)
        for node in range(n_nodes):
            for lane in range(lanes):
                eta[lane] = room.shared[node, lane] + part[lane]
            run_kernel(likelihood.kernel, VALUE, eta, inputs, values)
            for lane in range(lanes):
                room.logs[node, lane] += count * values[lane]


@in_place
def _add_fast_run(
    entries: Entries,
    likelihood: Likelihood,
    runs: Runs,
    run: int,
    by_lane: LaneValues,
    room: _Level,
    totals: Floats,
) -> None:
    """A node moves all of a run's terms alike, so neither needs more than one `exp`."""
    logs, factors, products, sums = room.logs, room.shared, room.products, room.sums
    shifts, of_response, of_count = room.inputs[0], room.inputs[1], room.inputs[2]
    (n_nodes, lanes), is_poisson = logs.shape, likelihood.form == POISSON
    terms, responses = runs.order[runs.terms[run] : runs.terms[run + 1]], 0.0
    for at in range(len(terms)):
        responses += likelihood.response[terms[at]]
    _predict(room.scratch, entries, likelihood.offset, runs, terms[0], True, by_lane.x)
    for lane in range(lanes):
        room.scratch[lane] += shifts[lane]
        sums[lane] = 0.0
    _predict_at_nodes(entries, terms[0], room)
    for node in range(n_nodes):
        for lane in range(lanes):
            logs[node, lane] += responses * factors[node, lane]
            factors[node, lane], products[node, lane] = exp(factors[node, lane]), 1.0

    for at in range(len(terms)):
        term = terms[at]
        slot = runs.keys[term] % np.uint64(_REMEMBERED)
        count, response = likelihood.count[term], likelihood.response[term]
        part, grown = room.parts[slot, 0], room.parts[slot, 1]
        if room.keys[slot] != runs.keys[term]:
            room.keys[slot] = runs.keys[term]
            _predict(part, entries, likelihood.offset, runs, term, False, by_lane.x)
            for lane in range(lanes):
                grown[lane] = exp(part[lane])
        if response:
            for lane in range(lanes):
                totals[lane] += response * part[lane]
        if is_poisson:
            for lane in range(lanes):
                sums[lane] += count * grown[lane]
            continue
        for node in range(n_nodes):
            for lane in range(lanes):
                products[node, lane] *= 1 + grown[lane] * factors[node, lane]

    for node in range(n_nodes):
        if is_poisson:
            for lane in range(lanes):
                logs[node, lane] -= sums[lane] * factors[node, lane]
            continue
        for lane in range(lanes):
            trials = of_response[lane] * response + of_count[lane] * count
            logs[node, lane] -= trials * log(products[node, lane])


@in_place
def _add_integral(room: _Level, totals: Floats) -> None:
    """Leaves the nodes' relative weights in `logs`, and their sum in `sums`."""
    logs, peaks, sums = room.logs, room.scratch, room.sums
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
