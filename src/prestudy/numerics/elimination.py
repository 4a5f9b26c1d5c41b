"""A block Cholesky factorisation that integrates the group effects out of a quadratic form.

The form is x'Ax / 2, where `x` holds the effects tier by tier, the fixed effects, any cut points,
and last a -1 for the response. A level's effects are its grouping's `root` times standard normal
ones, so a covariance may be singular.

A block matrix is one flat array. For each tier it has a stack among a cell's own effects and a
border with the rest of its path. Then comes the corner, among what follows the effects, and last
the head: the top tier and the corner as one. Those two keep only their upper triangles.
"""

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.jit import entry_point, in_place, inlined
from prestudy.numerics.pointers import view
from prestudy.numerics.records import Entries, Tiers, Workspace


@inlined
def blocks(tiers: Tiers, matrix: Floats, tier: int) -> tuple[Floats, Floats]:
    """The tier's own stack and its border."""
    start, end, cells = tiers.starts[tier], tiers.starts[tier + 1], tiers.cells[tier]
    own = view(matrix[tiers.offsets[tier] :], (end - start, end - start, cells))
    border = matrix[tiers.offsets[tier] + own.size :]
    return own, view(border, (end - start, tiers.starts[-1] - end, cells))


@inlined
def corner_of(tiers: Tiers, matrix: Floats) -> Floats:
    size = tiers.starts[-1] - tiers.starts[-2]
    return view(matrix[tiers.offsets[-3] :], (size, size))


@inlined
def head_of(tiers: Tiers, matrix: Floats) -> Floats:
    size = tiers.starts[-1] - tiers.starts[-3]
    return view(matrix[tiers.offsets[-2] :], (size, size))


@inlined
def reduced_blocks(tiers: Tiers, work: Workspace, tier: int) -> tuple[Floats, Floats]:
    # Nothing changes the first tier, so it is not copied.
    return blocks(tiers, work.reduced if tier or len(tiers.cells) == 1 else work.matrix, tier)


@entry_point
def assemble(
    tiers: Tiers, entries: Entries, weights: Floats, pulls: Floats, squares: float, matrix: Floats
) -> None:
    """For a log likelihood of `pull * eta - weight * eta² / 2` in each term, less `squares / 2`."""
    top, depth = len(tiers.cells) - 1, tiers.starts[-1]
    values, positions, head = entries.values, entries.positions, head_of(tiers, matrix)
    matrix[:] = 0.0
    head[-1, -1] = squares
    for tier in range(top):
        start, end = tiers.starts[tier], tiers.starts[tier + 1]
        own, border = blocks(tiers, matrix, tier)
        first, last = np.uint64(entries.bounds[tier]), np.uint64(entries.bounds[tier + 1])
        if end - start == 1:
            _assemble_single(tier, end, entries, weights, pulls, own[0, 0], border[0])
            continue
        for term in range(len(weights)):
            cell = entries.cells[tier, term]
            for one in range(first, last):
                row = np.uint64(positions[term, one] - start)
                weighted = weights[term] * values[term, one]
                for other in range(first, last):
                    column = np.uint64(positions[term, other] - start)
                    own[row, column, cell] += weighted * values[term, other]
                for other in range(last, np.uint64(values.shape[1])):
                    column = np.uint64(positions[term, other] - end)
                    border[row, column, cell] += weighted * values[term, other]
                border[row, np.uint64(depth - end - 1), cell] += pulls[term] * values[term, one]
    start = tiers.starts[top]
    if entries.bounds[top] == values.shape[1]:
        return
    for term in range(len(weights)):
        for one in range(np.uint64(entries.bounds[top]), np.uint64(values.shape[1])):
            row = np.uint64(positions[term, one] - start)
            weighted = weights[term] * values[term, one]
            for other in range(one, np.uint64(values.shape[1])):
                column = np.uint64(positions[term, other] - start)
                head[row, column] += weighted * values[term, other]
            head[row, np.uint64(len(head) - 1)] += pulls[term] * values[term, one]


@in_place
def _assemble_single(
    tier: int,
    end: int,
    entries: Entries,
    weights: Floats,
    pulls: Floats,
    own: Floats,
    border: Floats,
) -> None:
    """The commonest tier has one effect, and needs no loops within a term."""
    values, cells, one = entries.values, entries.cells[tier], np.uint64(entries.bounds[tier])
    pulled = border[len(border) - 1]
    for term in range(len(weights)):
        own[cells[term]] += weights[term] * values[term, one] ** 2
        pulled[cells[term]] += pulls[term] * values[term, one]
    for other in range(np.uint64(entries.bounds[tier + 1]), np.uint64(values.shape[1])):
        for term in range(len(weights)):
            column = np.uint64(entries.positions[term, other] - end)
            border[column, cells[term]] += weights[term] * values[term, one] * values[term, other]


@in_place
def eliminate(tiers: Tiers, work: Workspace, roots: Floats) -> float:
    """Factorise `work.matrix`. Returns half the log determinant of the standardised precision."""
    top, changing = len(tiers.cells) - 1, tiers.offsets[min(1, len(tiers.cells) - 1)]
    stacks.set_multiple(work.reduced[changing:], 1.0, work.matrix[changing:])
    left, log_root = head_of(tiers, work.reduced), 0.0
    for tier in range(top + 1):
        own, border = reduced_blocks(tiers, work, tier)
        if tier == top:
            head, left, width = left, corner_of(tiers, work.reduced), len(own)
            stacks.copy_symmetric(own, head, 0, 0)
            stacks.copy_symmetric(border, head, 0, width)
            stacks.copy_symmetric(view(left, (*left.shape, 1)), head, width, width)
        lower, panel = blocks(tiers, work.solved, tier)
        half = view(work.scratch, own.shape)
        times_root(lower, tiers, tier, roots, own, True)
        stacks.transpose_into(half, lower)
        times_root(lower, tiers, tier, roots, half, True)
        for row in range(len(lower)):
            for cell in range(lower.shape[2]):
                lower[row, row, cell] += 1
        stacks.cholesky(lower)
        log_root += stacks.log_diagonal(lower, tiers.copies[tier])
        if len(own) == 1:
            _scale_border(
                panel, roots[tiers.grouping[tiers.starts[tier]], 0, 0], lower, border, half
            )
        else:
            times_root(panel, tiers, tier, roots, border, True)
            stacks.solve(lower, panel, False)
        stacks.subtract_squares(left, panel)
        for later in range(tier + 1, top):
            _update_ancestors(tiers, tier, later, panel, *blocks(tiers, work.reduced, later))
    return log_root


@in_place
def _scale_border(panel: Floats, sd: float, lower: Floats, border: Floats, ratios: Floats) -> None:
    """The commonest tier has one effect, and needs just one pass."""
    for cell in range(border.shape[2]):
        ratios[0, 0, cell] = sd / lower[0, 0, cell]
    for column in range(border.shape[1]):
        for cell in range(border.shape[2]):
            panel[0, column, cell] = ratios[0, 0, cell] * border[0, column, cell]


@in_place
def _update_ancestors(
    tiers: Tiers, tier: int, later: int, panel: Floats, own: Floats, border: Floats
) -> None:
    skipped, width = tiers.starts[later] - tiers.starts[tier + 1], len(own)
    ancestors = tiers.ancestors[tier, later]
    for row in range(width):
        for column in range(width + border.shape[1]):
            target = own[row, column] if column < width else border[row, column - width]
            for effect in range(len(panel)):
                left, right = panel[effect, skipped + row], panel[effect, skipped + column]
                for cell in range(len(left)):
                    target[ancestors[cell]] -= left[cell] * right[cell]


@in_place
def times_root(
    result: Floats, tiers: Tiers, tier: int, roots: Floats, stack: Floats, transposed: bool
) -> None:
    """The tier's block-diagonal root, or its transpose, times a stack."""
    width, length, start = len(stack), stack.shape[1] * stack.shape[2], tiers.starts[tier]
    source, target = view(stack, (width, length)), view(result, (width, length))
    for row in range(width):
        grouping, first = tiers.grouping[start + row], tiers.block[start + row] - start
        for other in range(tiers.widths[grouping]):
            own = row - first
            factor = roots[grouping, other, own] if transposed else roots[grouping, own, other]
            if other == 0:
                for at in range(length):
                    target[row, at] = factor * source[first, at]
            elif factor != 0:
                for at in range(length):
                    target[row, at] += factor * source[first + other, at]


@in_place
def subtract_later(result: Floats, tiers: Tiers, tier: int, border: Floats, x: Floats) -> None:
    """Take a stack like the tier's border, times each cell's later unknowns, off `result`."""
    width, columns, cells = border.shape
    column = 0
    for later in range(tier + 1, len(tiers.cells) - 1):
        ancestors = tiers.ancestors[tier, later]
        for effect in range(tiers.starts[later + 1] - tiers.starts[later]):
            values = x[tiers.firsts[later] + effect * tiers.cells[later] :]
            for row in range(width):
                for cell in range(cells):
                    result[row, 0, cell] -= border[row, column, cell] * values[ancestors[cell]]
            column += 1
    for row in range(width):
        for shared in range(column, columns):
            value = x[len(x) - columns + shared]
            if cells == 1:
                result[row, 0, 0] -= border[row, shared, 0] * value
                continue
            for cell in range(cells):
                result[row, 0, cell] -= border[row, shared, cell] * value


@inlined
def part_of(tiers: Tiers, x: Floats, tier: int) -> Floats:
    """The tier's effects in a vector like `x`, as a stack of columns."""
    shape = (tiers.starts[tier + 1] - tiers.starts[tier], 1, tiers.cells[tier])
    return view(x[tiers.firsts[tier] :], shape)


@in_place
def substitute(tiers: Tiers, work: Workspace, roots: Floats, x: Floats, normals: Floats) -> None:
    """Set the group effects in `x` to their conditional mean, moved by `normals` conditional SDs.

    `normals` become the standardised effects.
    """
    for tier in range(len(tiers.cells) - 1, -1, -1):
        lower, panel = blocks(tiers, work.solved, tier)
        standardised = part_of(tiers, normals, tier)
        subtract_later(standardised, tiers, tier, panel, x)
        stacks.solve(lower, standardised, True)
        times_root(part_of(tiers, x, tier), tiers, tier, roots, standardised, False)


@inlined
def fixed_lower(tiers: Tiers, work: Workspace, free: int) -> Floats:
    return view(corner_of(tiers, work.solved), (free, free, 1))


@in_place
def solve_fixed(
    tiers: Tiers,
    work: Workspace,
    prior: tuple[Floats, Floats],
    sigma: float,
    normals: Floats,
    x: Floats,
) -> float:
    """As `substitute`, for the first fixed effects, whose Gaussian priors' precisions and pulls at
    0 are given. Returns half the log determinant of their precision."""
    corner, own = corner_of(tiers, work.reduced), x[tiers.firsts[-1] :]
    free, weight = len(prior[0]), 1 / sigma**2
    lower, solution = fixed_lower(tiers, work, free), view(own, (free, 1, 1))
    for row in range(free):
        for column in range(row + 1):
            lower[row, column, 0] = weight * corner[column, row]
        lower[row, row, 0] += prior[0][row]
        own[row] = prior[1][row]
        for column in range(free, len(corner)):
            own[row] -= weight * corner[row, column] * own[column]
    stacks.cholesky(lower)
    stacks.solve(lower, solution, False)
    for row in range(free):
        own[row] += normals[row]
    stacks.solve(lower, solution, True)
    return stacks.log_diagonal(lower, tiers.copies[-1])


@in_place
def corner_form(tiers: Tiers, work: Workspace, x: Floats) -> float:
    """x'Ax with the group effects integrated out."""
    corner, own, total = corner_of(tiers, work.reduced), x[tiers.firsts[-1] :], 0.0
    for row in range(len(corner)):
        total += corner[row, row] * own[row] ** 2
        for column in range(row + 1, len(corner)):
            total += 2 * corner[row, column] * own[row] * own[column]
    return total
