"""The quadratic likelihood's posterior, given the coordinates and then the fixed effects too."""

from typing import NamedTuple

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.elimination import corner_form, eliminate, solve_fixed
from prestudy.numerics.jit import in_place, inlined
from prestudy.numerics.likelihood import log_constant
from prestudy.numerics.parameters import log_fixed_prior, unpack
from prestudy.numerics.records import (
    CUMULATIVE,
    RESPONSE,
    Coordinates,
    Likelihood,
    Strata,
    Workspace,
)


class State(NamedTuple):
    """The values of all unknowns, which these functions overwrite."""

    x: Floats
    # Relative to sigma.
    roots: Floats
    auxiliary: Floats


@inlined
def copy_of(state: State) -> State:
    return State(state.x.copy(), state.roots.copy(), state.auxiliary.copy())


@in_place
def move_to(
    likelihood: Likelihood, coordinates: Coordinates, point: Floats, state: State
) -> tuple[float, float]:
    """Set all but the effects. Returns sigma, and the point's log prior."""
    x, roots, auxiliary = state
    found = unpack(coordinates, likelihood.has_scale, point, roots, auxiliary)
    if likelihood.form == CUMULATIVE:
        stacks.set_multiple(x[RESPONSE - len(auxiliary) : RESPONSE], 1.0, auxiliary)
    return found


@in_place
def condition(
    strata: Strata,
    work: Workspace,
    likelihood: Likelihood,
    coordinates: Coordinates,
    point: Floats,
    state: State,
) -> tuple[float, float]:
    """Move to the point, and eliminate the group effects.

    Returns sigma, and the part of the log posterior that depends on the point alone.
    """
    sigma, total = move_to(likelihood, coordinates, point, state)
    total += log_constant(likelihood, state.auxiliary)
    return sigma, total - eliminate(strata, work, state.roots)


@in_place
def draw_fixed(
    strata: Strata,
    work: Workspace,
    coordinates: Coordinates,
    prior: tuple[Floats, Floats],
    sigma: float,
    normals: Floats,
    state: State,
) -> tuple[float, float]:
    """Set the fixed effects to `normals` SDs from their mean.

    Returns the log of their prior over that Gaussian's density, and the quadratic log likelihood.
    """
    log_ratio = -solve_fixed(strata, work, prior, sigma, normals, state.x)
    log_ratio += log_fixed_prior(coordinates, state.x[strata.n_effects :], state.auxiliary)
    for at in range(len(normals)):
        log_ratio += normals[at] ** 2 / 2
    return log_ratio, -corner_form(strata, work, state.x) / (2 * sigma**2)
