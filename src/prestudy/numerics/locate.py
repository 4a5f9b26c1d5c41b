"""Where a one-dimensional density lies and how wide it is, from a grid that follows it."""

import math

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics.jit import compiled

MOST_MOVES = 25
_POINTS = 8
_HALF_RANGE = 4.0


@compiled
def grid_about(center: float, width: float, mirrored: bool) -> tuple[Floats, bool]:
    """And whether it starts at the mirror: a `mirrored` density is symmetric about 0."""
    lowest, highest = center - _HALF_RANGE * width, center + _HALF_RANGE * width
    at_mirror = mirrored and lowest <= 0
    lowest = 0.0 if at_mirror else lowest
    grid = np.empty(_POINTS)
    for at in range(_POINTS):
        grid[at] = lowest + (at + 0.5) * (highest - lowest) / _POINTS
    return grid, at_mirror


@compiled
def follow(
    grid: Floats, values: Floats, width: float, at_mirror: bool
) -> tuple[float, float, bool]:
    """From log densities: the mean, the width that their slopes imply, and whether those hold."""
    spacing, peak = grid[1] - grid[0], 0
    for at in range(_POINTS):
        values[at] = values[at] if abs(values[at]) < 1e100 else -1e100
        peak = at if values[at] > values[peak] else peak
    if peak == _POINTS - 1 or (peak == 0 and not at_mirror):
        return grid[peak], min(2 * width, 2.0), False

    mass = first = second = between = slopes = 0.0
    for at in range(_POINTS):
        weight = math.exp(values[at] - values[peak])
        mass += weight
        first += weight * (grid[at] - grid[peak])
        second += weight * (grid[at] - grid[peak]) ** 2
        if at:
            shared = math.exp((values[at] + values[at - 1]) / 2 - values[peak])
            between += shared
            slopes += shared * ((values[at] - values[at - 1]) / spacing) ** 2
        elif at_mirror:
            # Half of the interval that spans the mirror belongs to this side; its slope is 0.
            between += weight / 2
    center = grid[peak] + first / mass
    if second / mass - (first / mass) ** 2 < (0.5 * spacing) ** 2:
        return center, spacing / 2.5, False
    found = math.sqrt(between / slopes)
    return center, min(found, 2 * width), found < 1.5 * width
