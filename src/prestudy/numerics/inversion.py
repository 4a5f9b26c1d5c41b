"""The parts of the inverse that a factorised matrix has entries for (Takahashi's recursion)."""

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.elimination import (
    blocks,
    fixed_lower,
    head_of,
    reduced_blocks,
    times_root,
)
from prestudy.numerics.jit import compiled, in_place
from prestudy.numerics.records import Entries, Tiers, Workspace


@compiled
def invert(
    tiers: Tiers, work: Workspace, roots: Floats, free: int, whole: bool
) -> tuple[Floats, Floats]:
    """Fill `work.covariance`, whose head is no triangle; unless `whole`, not for the first tier.

    `solve_fixed` has solved for `free` fixed effects. For each grouping, returns the sum over its
    levels of G = Z'PZ, the slope of the log determinant in the grouping's covariance; and that of
    G[a, b] G[c, d], at [b, c, a, d].
    """
    top, widest = len(tiers.cells) - 1, roots.shape[1]
    traces = np.zeros(roots.shape)
    information = np.zeros((len(roots), widest, widest, widest, widest))
    head, top_width = head_of(tiers, work.covariance), tiers.starts[-2] - tiers.starts[-3]
    head[:] = 0.0
    _place(head, top_width, top_width, fixed_covariance(tiers, work, free))

    for tier in range(top, -1, -1):
        own, border = reduced_blocks(tiers, work, tier)
        lower, panel = blocks(tiers, work.solved, tier)
        own_covariance, border_covariance = blocks(tiers, work.covariance, tier)
        scale = np.empty(own.shape)
        stacks.set_identity(own_covariance)
        times_root(scale, tiers, tier, roots, own_covariance, True)
        stacks.solve(lower, scale, False)
        explained = stacks.transpose(stacks.product(scale, own))
        left = border.copy()
        stacks.add_multiple(left, -1.0, stacks.product(explained, panel))
        spread = _times_later_covariance(tiers, tier, left, work.covariance)
        _add_levels(tiers, tier, own, explained, left, spread, traces, information)
        if tier == 0 and not whole:
            break
        shared = _times_covariance(tiers, tier, roots, spread)
        regression = stacks.transpose(_times_covariance(tiers, tier, roots, left))
        stacks.set_multiple(own_covariance, 1.0, stacks.product(stacks.transpose(scale), scale))
        stacks.add_multiple(own_covariance, 1.0, stacks.product(shared, regression))
        stacks.set_multiple(border_covariance, -1.0, shared)
        if tier == top:
            _place(head, 0, 0, own_covariance)
            _place(head, 0, top_width, border_covariance)
            _place(head, top_width, 0, stacks.transpose(border_covariance))
    return traces, information


@compiled
def fixed_covariance(tiers: Tiers, work: Workspace, free: int) -> Floats:
    covariance, lower = np.empty((free, free, 1)), fixed_lower(tiers, work, free)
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
def _times_covariance(tiers: Tiers, tier: int, roots: Floats, stack: Floats) -> Floats:
    half, result = np.empty(stack.shape), np.empty(stack.shape)
    times_root(half, tiers, tier, roots, stack, True)
    times_root(result, tiers, tier, roots, half, False)
    return result


@compiled
def _times_later_covariance(tiers: Tiers, tier: int, border: Floats, covariance: Floats) -> Floats:
    width, columns, cells = border.shape
    top, head = len(tiers.cells) - 1, head_of(tiers, covariance)
    if tier == top:
        corner = np.empty((columns, columns, 1))
        stacks.copy_symmetric(corner, head, width, width)
        return stacks.product(border, corner)
    result = np.zeros(border.shape)
    for row in range(width):
        np.dot(head, border[row, columns - len(head) :], result[row, columns - len(head) :])
    for later in range(tier + 1, top):
        skipped, ancestors = (
            tiers.starts[later] - tiers.starts[tier + 1],
            tiers.ancestors[tier, later],
        )
        own, beyond = blocks(tiers, covariance, later)
        for effect in range(len(own)):
            for column in range(len(own) + beyond.shape[1]):
                is_own = column < len(own)
                source = own[effect, column] if is_own else beyond[effect, column - len(own)]
                one, other = skipped + effect, skipped + column
                for row in range(width):
                    for cell in range(cells):
                        value = source[ancestors[cell]]
                        result[row, other, cell] += border[row, one, cell] * value
                        if not is_own:
                            result[row, one, cell] += border[row, other, cell] * value
    return result


@compiled
def _add_levels(
    tiers: Tiers,
    tier: int,
    own: Floats,
    explained: Floats,
    left: Floats,
    spread: Floats,
    traces: Floats,
    information: Floats,
) -> None:
    start, cells, first = tiers.starts[tier], own.shape[2], 0
    copies = tiers.copies[tier]
    while first < len(own):
        grouping = tiers.grouping[start + first]
        width = tiers.widths[grouping]
        levels = np.empty((width * width, cells))
        for pair in range(width * width):
            one, other = first + pair // width, first + pair % width
            for cell in range(cells):
                levels[pair, cell] = own[one, other, cell]
            for column in range(explained.shape[1]):
                for cell in range(cells):
                    levels[pair, cell] -= (
                        explained[one, column, cell] * explained[other, column, cell]
                    )
            for column in range(left.shape[1]):
                for cell in range(cells):
                    levels[pair, cell] -= left[one, column, cell] * spread[other, column, cell]
        for pair in range(width * width):
            a, b = pair // width, pair % width
            for cell in range(cells):
                traces[grouping, a, b] += copies[cell] * levels[pair, cell]
            for second in range(width * width):
                total = 0.0
                for cell in range(cells):
                    total += copies[cell] * levels[pair, cell] * levels[second, cell]
                information[grouping, b, second // width, a, second % width] += total
        first += width


@compiled
def level_products(tiers: Tiers, one: Floats, other: Floats, shape: tuple[int, ...]) -> Floats:
    """For each grouping, the sum over its levels of the outer product of two vectors like `x`."""
    totals = np.zeros(shape)
    for tier in range(len(tiers.cells)):
        start, cells = tiers.starts[tier], tiers.cells[tier]
        for row in range(tiers.starts[tier + 1] - start):
            grouping, first = tiers.grouping[start + row], tiers.block[start + row] - start
            for column in range(tiers.widths[grouping]):
                left = one[tiers.firsts[tier] + row * cells :]
                right = other[tiers.firsts[tier] + (first + column) * cells :]
                for cell in range(cells):
                    totals[grouping, row - first, column] += left[cell] * right[cell]
    return totals


@compiled
def predictor_variances(tiers: Tiers, entries: Entries, covariance: Floats) -> Floats:
    """Of each term's linear predictor."""
    top, values, positions = len(tiers.cells) - 1, entries.values, entries.positions
    variances = np.zeros(len(values))
    for tier in range(top):
        start, end = tiers.starts[tier], tiers.starts[tier + 1]
        own, border = blocks(tiers, covariance, tier)
        first, last = np.uint64(entries.bounds[tier]), np.uint64(entries.bounds[tier + 1])
        for term in range(len(values)):
            cell = entries.cells[tier, term]
            for one in range(first, last):
                row, total = np.uint64(positions[term, one] - start), 0.0
                for other in range(first, last):
                    column = np.uint64(positions[term, other] - start)
                    total += own[row, column, cell] * values[term, other]
                for other in range(last, np.uint64(values.shape[1])):
                    column = np.uint64(positions[term, other] - end)
                    total += 2 * border[row, column, cell] * values[term, other]
                variances[term] += total * values[term, one]
    start, head = tiers.starts[top], head_of(tiers, covariance)
    in_head = range(np.uint64(entries.bounds[top]), np.uint64(values.shape[1]))
    for term in range(len(values)):
        for one in in_head:
            row, total = np.uint64(positions[term, one] - start), 0.0
            for other in in_head:
                total += head[row, np.uint64(positions[term, other] - start)] * values[term, other]
            variances[term] += total * values[term, one]
    return variances
