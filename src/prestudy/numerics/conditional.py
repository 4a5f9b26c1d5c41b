"""The quadratic likelihood's posterior, given the coordinates and then the fixed effects too."""

import math

from prestudy.arrays import Floats
from prestudy.numerics.elimination import corner_form, eliminate, solve_fixed
from prestudy.numerics.jit import in_place
from prestudy.numerics.newton import log_tallies
from prestudy.numerics.parameters import log_fixed_prior, unpack
from prestudy.numerics.records import NORMAL, Coordinates, Likelihood, Tiers, Workspace


@in_place
def condition(
    tiers: Tiers,
    work: Workspace,
    likelihood: Likelihood,
    coordinates: Coordinates,
    point: Floats,
    roots: Floats,
    x: Floats,
) -> tuple[float, float]:
    """Set `roots` and the cut points, and eliminate the group effects.

    Returns sigma, and the part of the log posterior that depends on the point alone.
    """
    sigma, total = unpack(coordinates, likelihood.kind, point, roots, x)
    total += log_tallies(likelihood, x[len(x) - 1 - likelihood.n_cuts : len(x) - 1])
    if likelihood.kind == NORMAL:
        total -= likelihood.tally_count[0] * math.log(sigma)
    return sigma, total - eliminate(tiers, work, roots)


@in_place
def draw_fixed(
    tiers: Tiers,
    work: Workspace,
    coordinates: Coordinates,
    prior: tuple[Floats, Floats],
    sigma: float,
    normals: Floats,
    x: Floats,
) -> tuple[float, float]:
    """Set the fixed effects to `normals` SDs from their mean.

    Returns the log of their prior over that Gaussian's density, and the quadratic log likelihood.
    """
    log_ratio = -solve_fixed(tiers, work, prior, sigma, normals, x)
    log_ratio += log_fixed_prior(coordinates, x[tiers.firsts[-1] :])
    for at in range(len(normals)):
        log_ratio += normals[at] ** 2 / 2
    return log_ratio, -corner_form(tiers, work, x) / (2 * sigma**2)
