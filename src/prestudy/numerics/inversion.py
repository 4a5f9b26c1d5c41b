"""The parts of the inverse that a factorised matrix has entries for (Takahashi's recursion)."""

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.elimination import (
    blocks,
    dense_block,
    fixed_lower,
    reduced_blocks,
    times_root,
)
from prestudy.numerics.jit import compiled, in_place
from prestudy.numerics.records import Entries, Strata, Workspace


@compiled
def invert(
    strata: Strata, work: Workspace, roots: Floats, free: int, whole: bool
) -> tuple[Floats, Floats]:
    """Fill `work.covariance`; unless `whole`, not for the first stratum. Its dense block is square.

    `solve_fixed` has solved for `free` fixed effects. For each grouping, returns the sum over its
    levels of G = Z'PZ, the slope of the log determinant in the grouping's covariance; and that of
    G[a, b] G[c, d], at [b, c, a, d].
    """
    top, widest = strata.top, roots.shape[1]
    traces = np.zeros(roots.shape)
    information = np.zeros((len(roots), widest, widest, widest, widest))
    dense, top_width = (
        dense_block(strata, work.covariance),
        strata.fixed_start - strata.starts[strata.top],
    )
    dense[:] = 0.0
    _place(dense, top_width, top_width, fixed_covariance(strata, work, free))

    for stratum in range(top, -1, -1):
        diagonal, border = reduced_blocks(strata, work, stratum)
        lower, panel = blocks(strata, work.solved, stratum)
        diagonal_covariance, border_covariance = blocks(strata, work.covariance, stratum)
        scale = np.empty(diagonal.shape)
        stacks.set_identity(diagonal_covariance)
        times_root(scale, strata, stratum, roots, diagonal_covariance, True)
        stacks.solve(lower, scale, False)
        explained = stacks.transpose(stacks.product(scale, diagonal))
        left = border.copy()
        stacks.add_multiple(left, -1.0, stacks.product(explained, panel))
        spread = _times_later_covariance(strata, stratum, left, work.covariance)
        _add_levels(strata, stratum, diagonal, explained, left, spread, traces, information)
        if stratum == 0 and not whole:
            break
        shared = _times_covariance(strata, stratum, roots, spread)
        regression = stacks.transpose(_times_covariance(strata, stratum, roots, left))
        stacks.set_multiple(
            diagonal_covariance, 1.0, stacks.product(stacks.transpose(scale), scale)
        )
        stacks.add_multiple(diagonal_covariance, 1.0, stacks.product(shared, regression))
        stacks.set_multiple(border_covariance, -1.0, shared)
        if stratum == top:
            _place(dense, 0, 0, diagonal_covariance)
            _place(dense, 0, top_width, border_covariance)
            _place(dense, top_width, 0, stacks.transpose(border_covariance))
    return traces, information


@compiled
def fixed_covariance(strata: Strata, work: Workspace, free: int) -> Floats:
    covariance, lower = np.empty((free, free, 1)), fixed_lower(strata, work, free)
    stacks.set_identity(covariance)
    stacks.solve(lower, covariance, False)
    stacks.solve(lower, covariance, True)
    return covariance


@in_place
def _place(target: Floats, first_row: int, first_column: int, stack: Floats) -> None:
    for row in range(stack.shape[0]):
        for column in range(stack.shape[1]):
            target[first_row + row, first_column + column] = stack[row, column, 0]


@compiled
def _times_covariance(strata: Strata, stratum: int, roots: Floats, stack: Floats) -> Floats:
    half, result = np.empty(stack.shape), np.empty(stack.shape)
    times_root(half, strata, stratum, roots, stack, True)
    times_root(result, strata, stratum, roots, half, False)
    return result


@compiled
def _times_later_covariance(
    strata: Strata, stratum: int, border: Floats, covariance: Floats
) -> Floats:
    width, columns, clusters = border.shape
    top, dense = strata.top, dense_block(strata, covariance)
    if stratum == top:
        corner = np.empty((columns, columns, 1))
        stacks.copy_symmetric(corner, dense, width, width)
        return stacks.product(border, corner)
    result = np.zeros(border.shape)
    for row in range(width):
        np.dot(dense, border[row, columns - len(dense) :], result[row, columns - len(dense) :])
    for later in range(stratum + 1, top):
        skipped = strata.starts[later] - strata.starts[stratum + 1]
        ancestors = strata.ancestors[stratum, later]
        diagonal, beyond = blocks(strata, covariance, later)
        for effect in range(len(diagonal)):
            for column in range(len(diagonal) + beyond.shape[1]):
                on_diagonal = column < len(diagonal)
                source = (
                    diagonal[effect, column]
                    if on_diagonal
                    else beyond[effect, column - len(diagonal)]
                )
                one, other = skipped + effect, skipped + column
                for row in range(width):
                    for cluster in range(clusters):
                        value = source[ancestors[cluster]]
                        result[row, other, cluster] += border[row, one, cluster] * value
                        if not on_diagonal:
                            result[row, one, cluster] += border[row, other, cluster] * value
    return result


@compiled
def _add_levels(
    strata: Strata,
    stratum: int,
    diagonal: Floats,
    explained: Floats,
    left: Floats,
    spread: Floats,
    traces: Floats,
    information: Floats,
) -> None:
    start, clusters, first = strata.starts[stratum], diagonal.shape[2], 0
    copies = strata.copies[stratum]
    while first < len(diagonal):
        grouping = strata.grouping[start + first]
        width = strata.widths[grouping]
        levels = np.empty((width * width, clusters))
        for pair in range(width * width):
            one, other = first + pair // width, first + pair % width
            for cluster in range(clusters):
                levels[pair, cluster] = diagonal[one, other, cluster]
            for column in range(explained.shape[1]):
                for cluster in range(clusters):
                    levels[pair, cluster] -= (
                        explained[one, column, cluster] * explained[other, column, cluster]
                    )
            for column in range(left.shape[1]):
                for cluster in range(clusters):
                    levels[pair, cluster] -= (
                        left[one, column, cluster] * spread[other, column, cluster]
                    )
        for pair in range(width * width):
            a, b = pair // width, pair % width
            for cluster in range(clusters):
                traces[grouping, a, b] += copies[cluster] * levels[pair, cluster]
            for second in range(width * width):
                total = 0.0
                for cluster in range(clusters):
                    total += copies[cluster] * levels[pair, cluster] * levels[second, cluster]
                information[grouping, b, second // width, a, second % width] += total
        first += width


@compiled
def level_products(strata: Strata, one: Floats, other: Floats, shape: tuple[int, ...]) -> Floats:
    """For each grouping, the sum over its levels of the outer product of two vectors like `x`."""
    totals = np.zeros(shape)
    for stratum in range(len(strata.clusters)):
        start, clusters = strata.starts[stratum], strata.clusters[stratum]
        for row in range(strata.starts[stratum + 1] - start):
            grouping, first = strata.grouping[start + row], strata.block[start + row] - start
            for column in range(strata.widths[grouping]):
                left = one[strata.firsts[stratum] + row * clusters :]
                right = other[strata.firsts[stratum] + (first + column) * clusters :]
                for cluster in range(clusters):
                    totals[grouping, row - first, column] += left[cluster] * right[cluster]
    return totals


@compiled
def predictor_variances(strata: Strata, entries: Entries, covariance: Floats) -> Floats:
    """Of each term's linear predictor."""
    top, values, positions = strata.top, entries.values, entries.positions
    variances = np.zeros(len(values))
    for stratum in range(top):
        start, end = strata.starts[stratum], strata.starts[stratum + 1]
        diagonal, border = blocks(strata, covariance, stratum)
        first, last = np.uint64(entries.bounds[stratum]), np.uint64(entries.bounds[stratum + 1])
        for term in range(len(values)):
            cluster = entries.clusters[stratum, term]
            for one in range(first, last):
                row, total = np.uint64(positions[term, one] - start), 0.0
                for other in range(first, last):
                    column = np.uint64(positions[term, other] - start)
                    total += diagonal[row, column, cluster] * values[term, other]
                for other in range(last, np.uint64(values.shape[1])):
                    column = np.uint64(positions[term, other] - end)
                    total += 2 * border[row, column, cluster] * values[term, other]
                variances[term] += total * values[term, one]
    start, dense = strata.starts[top], dense_block(strata, covariance)
    in_dense = range(np.uint64(entries.bounds[top]), np.uint64(values.shape[1]))
    for term in range(len(values)):
        for one in in_dense:
            row, total = np.uint64(positions[term, one] - start), 0.0
            for other in in_dense:
                total += dense[row, np.uint64(positions[term, other] - start)] * values[term, other]
            variances[term] += total * values[term, one]
    return variances
