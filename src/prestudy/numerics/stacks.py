"""Linear algebra on stacks: many small matrices, as arrays of (rows, columns, clusters).

Loops run over the clusters, and so vectorise. A stack of one large matrix goes to LAPACK instead.
"""

import math

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics.elementary import log
from prestudy.numerics.jit import compiled, in_place
from prestudy.numerics.pointers import address, bind, view

# Fortran sees our arrays transposed.
_dpotrf = bind("cython_lapack", "dpotrf", 5)
_dtrsm = bind("cython_blas", "dtrsm", 11)
_dsyrk = bind("cython_blas", "dsyrk", 10)
_L, _N, _R, _T, _U = (np.uint8(ord(letter)) for letter in "LNRTU")
# A call to LAPACK costs more than the arithmetic of a smaller matrix.
_LAPACK_FROM = 32


@in_place
def cholesky(stack: Floats) -> None:
    """In place, in the lower triangle. A matrix that is not positive definite gets a NaN."""
    size, _, clusters = stack.shape
    if clusters == 1 and size >= _LAPACK_FROM:
        order = address(np.int32(size))
        _dpotrf(address(_U), order, address(stack), order, address(np.int32(0)))
        for row in range(size):
            stack[row, row, 0] = stack[row, row, 0] if stack[row, row, 0] > 0 else math.nan
        return
    if clusters == 1:
        single = view(stack, (size, size))
        for column in range(size):
            for row in range(column, size):
                left = single[row, column]
                for earlier in range(column):
                    left -= single[row, earlier] * single[column, earlier]
                single[row, column] = left
            inverse = 1 / math.sqrt(single[column, column])
            for row in range(column, size):
                single[row, column] *= inverse
        return
    for column in range(size):
        for row in range(column, size):
            for earlier in range(column):
                for cluster in range(clusters):
                    stack[row, column, cluster] -= (
                        stack[row, earlier, cluster] * stack[column, earlier, cluster]
                    )
        for cluster in range(clusters):
            stack[column, column, cluster] = math.sqrt(stack[column, column, cluster])
        for row in range(column + 1, size):
            for cluster in range(clusters):
                stack[row, column, cluster] /= stack[column, column, cluster]


@in_place
def log_diagonal(lower: Floats, copies: Floats) -> float:
    total = 0.0
    for row in range(len(lower)):
        for cluster in range(lower.shape[2]):
            total += copies[cluster] * log(lower[row, row, cluster])
    return total


@in_place
def solve(lower: Floats, right: Floats, transposed: bool) -> None:
    """Replace `right` by its product with the inverse of `lower`, or of its transpose."""
    size, columns, clusters = right.shape
    if clusters == 1 and size * columns >= 3 * _LAPACK_FROM:
        m, n = address(np.int32(columns)), address(np.int32(size))
        sides = (address(_R), address(_U), address(_T if transposed else _N), address(_N))
        _dtrsm(*sides, m, n, address(1.0), address(lower), n, address(right), m)
        return
    if clusters == 1:
        _solve_one(view(lower, (size, size)), view(right, (size, columns)), transposed)
        return
    for step in range(size):
        row = size - 1 - step if transposed else step
        first, last = (row + 1, size) if transposed else (0, row)
        for column in range(columns):
            for known in range(first, last):
                below, above = max(row, known), min(row, known)
                for cluster in range(clusters):
                    right[row, column, cluster] -= (
                        lower[below, above, cluster] * right[known, column, cluster]
                    )
            for cluster in range(clusters):
                right[row, column, cluster] /= lower[row, row, cluster]


@in_place
def _solve_one(lower: Floats, right: Floats, transposed: bool) -> None:
    """Each solved row comes off all those still to do, so that no step waits for the last."""
    size, columns = right.shape
    for step in range(size):
        row = np.uint64(size - 1 - step if transposed else step)
        inverse = 1 / lower[row, row]
        for column in range(columns):
            solved = right[row, column] = right[row, column] * inverse
            if transposed:
                for other in range(row):
                    right[other, column] -= lower[row, other] * solved
            else:
                for later in range(np.uint64(step + 1), np.uint64(size)):
                    right[later, column] -= lower[later, row] * solved


@in_place
def transpose_into(result: Floats, stack: Floats) -> None:
    rows, columns, clusters = stack.shape
    for row in range(rows):
        if clusters == 1:
            for column in range(columns):
                result[column, row, 0] = stack[row, column, 0]
            continue
        for column in range(columns):
            for cluster in range(clusters):
                result[column, row, cluster] = stack[row, column, cluster]


@compiled
def transpose(stack: Floats) -> Floats:
    result = np.empty((stack.shape[1], stack.shape[0], stack.shape[2]))
    transpose_into(result, stack)
    return result


@compiled
def product(left: Floats, right: Floats) -> Floats:
    rows, inner, clusters = left.shape
    columns = right.shape[1]
    if clusters == 1 and rows * inner * columns:
        flat = np.dot(left.reshape(rows, inner), right.reshape(inner, columns))
        return flat.reshape(rows, columns, 1)
    result = np.zeros((rows, columns, clusters))
    for row in range(rows):
        for column in range(columns):
            for between in range(inner):
                for cluster in range(clusters):
                    result[row, column, cluster] += (
                        left[row, between, cluster] * right[between, column, cluster]
                    )
    return result


@in_place
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    """For two contiguous arrays of one size."""
    flat_target, flat_source = view(target, target.size), view(source, source.size)
    for at in range(target.size):
        flat_target[at] += factor * flat_source[at]


@in_place
def set_multiple(target: Floats, factor: float, source: Floats) -> None:
    flat_target, flat_source = view(target, target.size), view(source, source.size)
    for at in range(target.size):
        flat_target[at] = factor * flat_source[at]


@in_place
def inner(one: Floats, other: Floats) -> float:
    flat_one, flat_other, total = view(one, one.size), view(other, other.size), 0.0
    for at in range(one.size):
        total += flat_one[at] * flat_other[at]
    return total


@in_place
def subtract_squares(target: Floats, stack: Floats) -> None:
    """Take the cross products of the stack's last columns, summed over all clusters, off `target`.

    Only the upper triangle of `target`, a plain matrix, is kept up.
    """
    rows, columns, clusters = stack.shape
    size, first = len(target), columns - len(target)
    n, minus, plus = address(np.int32(size)), address(-1.0), address(1.0)
    if clusters == 1 and first == 0 and size >= _LAPACK_FROM:
        k = address(np.int32(rows))
        _dsyrk(address(_L), address(_N), n, k, minus, address(stack), n, plus, address(target), n)
        return
    for row in range(rows):
        panel, k = stack[row, first:], address(np.int32(clusters))
        if size >= _LAPACK_FROM:
            _dsyrk(
                address(_L), address(_T), n, k, minus, address(panel), k, plus, address(target), n
            )
        elif clusters < 16:
            for cluster in range(clusters):
                for one in range(size):
                    if panel[one, cluster] != 0:
                        for other in range(np.uint64(one), np.uint64(size)):
                            target[one, other] -= panel[one, cluster] * panel[other, cluster]
        else:
            _subtract_in_tiles(target, panel)


@in_place
def _subtract_in_tiles(target: Floats, panel: Floats) -> None:
    """Two rows by four at a time, so that each number that is loaded serves several sums."""
    last = len(panel) - 1
    for one in range(0, last + 1, 2):
        a, b = panel[one], panel[min(one + 1, last)]
        for other in range(one, last + 1, 4):
            p, q = panel[other], panel[min(other + 1, last)]
            r, s = panel[min(other + 2, last)], panel[min(other + 3, last)]
            ap = aq = ar = as_ = bp = bq = br = bs = 0.0
            for at in range(len(a)):
                ap, aq = ap + a[at] * p[at], aq + a[at] * q[at]
                ar, as_ = ar + a[at] * r[at], as_ + a[at] * s[at]
                bp, bq = bp + b[at] * p[at], bq + b[at] * q[at]
                br, bs = br + b[at] * r[at], bs + b[at] * s[at]
            sums = (ap, aq, ar, as_, bp, bq, br, bs)
            for down in range(min(2, last + 1 - one)):
                for across in range(min(4, last + 1 - other)):
                    target[one + down, other + across] -= sums[4 * down + across]


@in_place
def copy_symmetric(block: Floats, upper: Floats, first_row: int, first_column: int) -> None:
    """Fill a stack of one from a symmetric matrix of which the upper triangle is given."""
    for row in range(block.shape[0]):
        for column in range(block.shape[1]):
            one, other = np.uint64(first_row + row), np.uint64(first_column + column)
            block[row, column, 0] = upper[min(one, other), max(one, other)]


@in_place
def set_identity(stack: Floats) -> None:
    view(stack, stack.size)[:] = 0.0
    for row in range(len(stack)):
        for cluster in range(stack.shape[2]):
            stack[row, row, cluster] = 1.0
