"""Where a one-dimensional density lies and how wide it is, from a grid that follows it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prestudy.model.arithmetic import Floats

_POINTS = 10
_HALF_RANGE = 4.0
_MOST_MOVES = 25


class Location(NamedTuple):
    center: float
    width: float


def locate(
    log_density: Callable[[Floats], Floats], guess: Location, mirrored: bool = False
) -> Location:
    """The mean, and the width that the density's slopes imply: a normal density's SD.

    A `mirrored` density is symmetric about 0, and is described by its positive half.
    """
    center, width = guess
    for _ in range(_MOST_MOVES):
        lowest = center - _HALF_RANGE * width
        at_mirror = mirrored and lowest <= 0
        edges = np.linspace(0 if at_mirror else lowest, center + _HALF_RANGE * width, _POINTS + 1)
        grid, spacing = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
        with np.errstate(all="ignore"):
            values = np.nan_to_num(log_density(grid), nan=-1e100, neginf=-1e100, posinf=-1e100)
        peak = int(values.argmax())
        if peak == _POINTS - 1 or (peak == 0 and not at_mirror):
            center, width = float(grid[peak]), min(2 * width, 2.0)
            continue
        weights = np.exp(values - values[peak])
        weights /= weights.sum()
        center = float(weights @ grid)
        if weights @ (grid - center) ** 2 < (0.6 * spacing) ** 2:
            width = spacing / 2.5
            continue
        between = np.sqrt(weights[1:] * weights[:-1])
        slopes = np.diff(values) / spacing
        # Half of the interval that spans the mirror belongs to this side; its slope is 0.
        found = float(np.sqrt((between.sum() + at_mirror * weights[0] / 2) / (between @ slopes**2)))
        settled = found < 1.5 * width
        width = min(found, 2 * width)
        if settled:
            break
    return Location(center, width)
