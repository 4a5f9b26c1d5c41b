"""A smooth, costly function at many points, from Chebyshev polynomials on fixed tiles.

A tile is halved until its last coefficients vanish. Which tile serves a point does not depend on
the other points, so neither does its value.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from prestudy.arrays import Floats

_MOST_HALVINGS = 8


def interpolate(
    function: Callable[..., Floats],
    points: Sequence[Floats],
    nodes: Sequence[int],
    tolerance: float = 1e-4,
) -> Floats:
    """`function` takes an array for each coordinate. The first tiles are unit cubes."""
    coordinates, result = np.array(points), np.empty(len(points[0]))
    corners = np.floor(coordinates)
    codes = 1e6 ** np.arange(len(points)) @ corners
    pending = [
        (corners[:, members[0]], np.ones(len(points)), members)
        for members in (np.flatnonzero(codes == code) for code in np.unique(codes))
    ]
    while pending:
        corner, sides, members = pending.pop()
        if sides.prod() < 0.5**_MOST_HALVINGS:
            result[members] = function(*coordinates[:, members])
            continue
        coefficients = _fit(function, corner, sides, nodes)
        errors = [np.abs(coefficients.swapaxes(0, at)[-2:]).sum() for at in range(len(nodes))]
        if max(errors) < tolerance:
            inside = 2 * (coordinates[:, members].T - corner) / sides - 1
            result[members] = _evaluate(coefficients, inside.T)
            continue
        axis = int(np.argmax(errors))
        step = np.where(np.arange(len(nodes)) == axis, sides / 2, 0)
        is_upper = coordinates[axis, members] >= corner[axis] + step[axis]
        halves = ((corner, members[~is_upper]), (corner + step, members[is_upper]))
        pending += [(start, sides - step, part) for start, part in halves if len(part)]
    return result


@cache
def _basis(count: int) -> tuple[Floats, Floats]:
    places = chebyshev.chebpts1(count)
    return (places + 1) / 2, np.linalg.inv(chebyshev.chebvander(places, count - 1))


def _fit(
    function: Callable[..., Floats], corner: Floats, sides: Floats, nodes: Sequence[int]
) -> Floats:
    axes = [
        start + side * _basis(n)[0] for start, side, n in zip(corner, sides, nodes, strict=True)
    ]
    values = function(*(grid.ravel() for grid in np.meshgrid(*axes, indexing="ij"))).reshape(nodes)
    for count in nodes:
        values = np.tensordot(values, _basis(count)[1], (0, 1))
    return values


def _evaluate(coefficients: Floats, inside: Floats) -> Floats:
    values = coefficients[..., None]
    for coordinate in inside:
        values = chebyshev.chebval(coordinate, values, tensor=False)
    return values
