"""A block Cholesky factorisation that integrates the group effects out of a quadratic form.

The form is x'Ax / 2, where `x` holds the effects stratum by stratum, the fixed effects, any
thresholds, and last a -1 for the response. A level's effects are its grouping's `root` (lme4's
Lambda) times standard normal ones, so a covariance may be singular.

A block matrix is one flat array. For each stratum it has a stack of diagonal blocks, among a
cluster's effects, and a border with the rest of its path. Then comes the corner, among what follows
the effects, and last the dense block: the top stratum and the corner as one. Those two keep only
their upper triangles.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload_attribute

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.jit import entry_point, in_place, inlined
from prestudy.numerics.pointers import view
from prestudy.numerics.records import RESPONSE, Entries, Strata, Workspace


def _compile_property(name: str, getter: Any) -> None:
    """Of `Strata`: numba itself knows only a record's fields."""
    register = overload_attribute(types.NamedTuple, name, inline="always")
    register(lambda self: getter if self.instance_class is Strata else None)


for _name, _member in vars(Strata).items():
    if isinstance(_member, property):
        _compile_property(_name, _member.fget)


@inlined
def blocks(strata: Strata, matrix: Floats, stratum: int) -> tuple[Floats, Floats]:
    """The stratum's diagonal blocks and their borders."""
    start, end = strata.starts[stratum], strata.starts[stratum + 1]
    clusters = strata.clusters[stratum]
    diagonal = view(matrix[strata.offsets[stratum] :], (end - start, end - start, clusters))
    border = matrix[strata.offsets[stratum] + diagonal.size :]
    return diagonal, view(border, (end - start, strata.path_length - end, clusters))


@inlined
def corner_of(strata: Strata, matrix: Floats) -> Floats:
    size = strata.path_length - strata.fixed_start
    return view(matrix[strata.corner_offset :], (size, size))


@inlined
def dense_block(strata: Strata, matrix: Floats) -> Floats:
    size = strata.path_length - strata.starts[strata.top]
    return view(matrix[strata.dense_offset :], (size, size))


@inlined
def reduced_blocks(strata: Strata, work: Workspace, stratum: int) -> tuple[Floats, Floats]:
    # Nothing changes the first stratum, so it is not copied.
    return blocks(strata, work.reduced if stratum or not strata.top else work.matrix, stratum)


@entry_point
def assemble(
    strata: Strata,
    entries: Entries,
    weights: Floats,
    scores: Floats,
    squares: float,
    matrix: Floats,
) -> None:
    """For a log likelihood of `score * eta - weight * eta² / 2` a term, less `squares / 2`."""
    top, depth = strata.top, strata.path_length
    values, positions, dense = entries.values, entries.positions, dense_block(strata, matrix)
    matrix[:] = 0.0
    dense[RESPONSE, RESPONSE] = squares
    for stratum in range(top):
        start, end = strata.starts[stratum], strata.starts[stratum + 1]
        diagonal, border = blocks(strata, matrix, stratum)
        first, last = np.uint64(entries.bounds[stratum]), np.uint64(entries.bounds[stratum + 1])
        if end - start == 1:
            _assemble_single(stratum, end, entries, weights, scores, diagonal[0, 0], border[0])
            continue
        for term in range(len(weights)):
            cluster = entries.clusters[stratum, term]
            for one in range(first, last):
                row = np.uint64(positions[term, one] - start)
                weighted = weights[term] * values[term, one]
                for other in range(first, last):
                    column = np.uint64(positions[term, other] - start)
                    diagonal[row, column, cluster] += weighted * values[term, other]
                for other in range(last, np.uint64(values.shape[1])):
                    column = np.uint64(positions[term, other] - end)
                    border[row, column, cluster] += weighted * values[term, other]
                border[row, np.uint64(depth - end - 1), cluster] += scores[term] * values[term, one]
    start = strata.starts[top]
    if entries.bounds[top] == values.shape[1]:
        return
    for term in range(len(weights)):
        for one in range(np.uint64(entries.bounds[top]), np.uint64(values.shape[1])):
            row = np.uint64(positions[term, one] - start)
            weighted = weights[term] * values[term, one]
            for other in range(one, np.uint64(values.shape[1])):
                column = np.uint64(positions[term, other] - start)
                dense[row, column] += weighted * values[term, other]
            dense[row, np.uint64(len(dense) - 1)] += scores[term] * values[term, one]


@in_place
def _assemble_single(
    stratum: int,
    end: int,
    entries: Entries,
    weights: Floats,
    scores: Floats,
    diagonal: Floats,
    border: Floats,
) -> None:
    """The commonest stratum has one effect, and needs no loops within a term."""
    values, clusters = entries.values, entries.clusters[stratum]
    one, with_response = np.uint64(entries.bounds[stratum]), border[len(border) - 1]
    for term in range(len(weights)):
        diagonal[clusters[term]] += weights[term] * values[term, one] ** 2
        with_response[clusters[term]] += scores[term] * values[term, one]
    for other in range(np.uint64(entries.bounds[stratum + 1]), np.uint64(values.shape[1])):
        for term in range(len(weights)):
            column = np.uint64(entries.positions[term, other] - end)
            border[column, clusters[term]] += (
                weights[term] * values[term, one] * values[term, other]
            )


@in_place
def eliminate(strata: Strata, work: Workspace, roots: Floats) -> float:
    """Factorise `work.matrix`. Returns half the log determinant of the standardised precision."""
    top, changing = strata.top, strata.offsets[min(1, strata.top)]
    stacks.set_multiple(work.reduced[changing:], 1.0, work.matrix[changing:])
    left, log_root = dense_block(strata, work.reduced), 0.0
    for stratum in range(top + 1):
        diagonal, border = reduced_blocks(strata, work, stratum)
        if stratum == top:
            dense, left, width = left, corner_of(strata, work.reduced), len(diagonal)
            stacks.copy_symmetric(diagonal, dense, 0, 0)
            stacks.copy_symmetric(border, dense, 0, width)
            stacks.copy_symmetric(view(left, (*left.shape, 1)), dense, width, width)
        lower, panel = blocks(strata, work.solved, stratum)
        half = view(work.scratch, diagonal.shape)
        times_root(lower, strata, stratum, roots, diagonal, True)
        stacks.transpose_into(half, lower)
        times_root(lower, strata, stratum, roots, half, True)
        for row in range(len(lower)):
            for cluster in range(lower.shape[2]):
                lower[row, row, cluster] += 1
        stacks.cholesky(lower)
        log_root += stacks.log_diagonal(lower, strata.copies[stratum])
        if len(diagonal) == 1:
            _scale_border(
                panel, roots[strata.grouping[strata.starts[stratum]], 0, 0], lower, border, half
            )
        else:
            times_root(panel, strata, stratum, roots, border, True)
            stacks.solve(lower, panel, False)
        stacks.subtract_squares(left, panel)
        for later in range(stratum + 1, top):
            _update_ancestors(strata, stratum, later, panel, *blocks(strata, work.reduced, later))
    return log_root


@in_place
def _scale_border(panel: Floats, sd: float, lower: Floats, border: Floats, ratios: Floats) -> None:
    """The commonest stratum has one effect, and needs just one pass."""
    for cluster in range(border.shape[2]):
        ratios[0, 0, cluster] = sd / lower[0, 0, cluster]
    for column in range(border.shape[1]):
        for cluster in range(border.shape[2]):
            panel[0, column, cluster] = ratios[0, 0, cluster] * border[0, column, cluster]


@in_place
def _update_ancestors(
    strata: Strata, stratum: int, later: int, panel: Floats, diagonal: Floats, border: Floats
) -> None:
    skipped, width = strata.starts[later] - strata.starts[stratum + 1], len(diagonal)
    ancestors = strata.ancestors[stratum, later]
    for row in range(width):
        for column in range(width + border.shape[1]):
            target = diagonal[row, column] if column < width else border[row, column - width]
            for effect in range(len(panel)):
                left, right = panel[effect, skipped + row], panel[effect, skipped + column]
                for cluster in range(len(left)):
                    target[ancestors[cluster]] -= left[cluster] * right[cluster]


@in_place
def times_root(
    result: Floats, strata: Strata, stratum: int, roots: Floats, stack: Floats, transposed: bool
) -> None:
    """The stratum's block-diagonal root, or its transpose, times a stack."""
    width, length, start = len(stack), stack.shape[1] * stack.shape[2], strata.starts[stratum]
    source, target = view(stack, (width, length)), view(result, (width, length))
    for row in range(width):
        grouping, first = strata.grouping[start + row], strata.block[start + row] - start
        for other in range(strata.widths[grouping]):
            one = row - first
            factor = roots[grouping, other, one] if transposed else roots[grouping, one, other]
            if other == 0:
                for at in range(length):
                    target[row, at] = factor * source[first, at]
            elif factor != 0:
                for at in range(length):
                    target[row, at] += factor * source[first + other, at]


@in_place
def subtract_later(result: Floats, strata: Strata, stratum: int, border: Floats, x: Floats) -> None:
    """Take a stack like the border, times each cluster's later unknowns, off `result`."""
    width, columns, clusters = border.shape
    column = 0
    for later in range(stratum + 1, strata.top):
        ancestors = strata.ancestors[stratum, later]
        for effect in range(strata.starts[later + 1] - strata.starts[later]):
            values = x[strata.firsts[later] + effect * strata.clusters[later] :]
            for row in range(width):
                for cluster in range(clusters):
                    result[row, 0, cluster] -= (
                        border[row, column, cluster] * values[ancestors[cluster]]
                    )
            column += 1
    for row in range(width):
        for shared in range(column, columns):
            value = x[len(x) - columns + shared]
            if clusters == 1:
                result[row, 0, 0] -= border[row, shared, 0] * value
                continue
            for cluster in range(clusters):
                result[row, 0, cluster] -= border[row, shared, cluster] * value


@inlined
def part_of(strata: Strata, x: Floats, stratum: int) -> Floats:
    """The stratum's effects in a vector like `x`, as a stack of columns."""
    shape = (strata.starts[stratum + 1] - strata.starts[stratum], 1, strata.clusters[stratum])
    return view(x[strata.firsts[stratum] :], shape)


@in_place
def substitute(strata: Strata, work: Workspace, roots: Floats, x: Floats, normals: Floats) -> None:
    """Set the group effects in `x` to their conditional mean, moved by `normals` conditional SDs.

    `normals` become the standardised effects.
    """
    for stratum in range(strata.top, -1, -1):
        lower, panel = blocks(strata, work.solved, stratum)
        standardised = part_of(strata, normals, stratum)
        subtract_later(standardised, strata, stratum, panel, x)
        stacks.solve(lower, standardised, True)
        times_root(part_of(strata, x, stratum), strata, stratum, roots, standardised, False)


@inlined
def fixed_lower(strata: Strata, work: Workspace, free: int) -> Floats:
    return view(corner_of(strata, work.solved), (free, free, 1))


@in_place
def solve_fixed(
    strata: Strata,
    work: Workspace,
    prior: tuple[Floats, Floats],
    sigma: float,
    normals: Floats,
    x: Floats,
) -> float:
    """As `substitute`, for the first fixed effects, whose Gaussian priors' precisions and scores
    at 0 are given. Returns half the log determinant of their precision."""
    corner, fixed = corner_of(strata, work.reduced), x[strata.n_effects :]
    (precisions, scores), weight = prior, 1 / sigma**2
    free = len(precisions)
    lower, solution = fixed_lower(strata, work, free), view(fixed, (free, 1, 1))
    for row in range(free):
        for column in range(row + 1):
            lower[row, column, 0] = weight * corner[column, row]
        lower[row, row, 0] += precisions[row]
        fixed[row] = scores[row]
        for column in range(free, len(corner)):
            fixed[row] -= weight * corner[row, column] * fixed[column]
    stacks.cholesky(lower)
    stacks.solve(lower, solution, False)
    for row in range(free):
        fixed[row] += normals[row]
    stacks.solve(lower, solution, True)
    return stacks.log_diagonal(lower, strata.copies[strata.top])


@in_place
def corner_form(strata: Strata, work: Workspace, x: Floats) -> float:
    """x'Ax with the group effects integrated out."""
    corner, fixed, total = corner_of(strata, work.reduced), x[strata.n_effects :], 0.0
    for row in range(len(corner)):
        total += corner[row, row] * fixed[row] ** 2
        for column in range(row + 1, len(corner)):
            total += 2 * corner[row, column] * fixed[row] * fixed[column]
    return total
