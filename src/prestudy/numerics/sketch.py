"""A quick sketch of the posterior: Gaussian effects, and a place and width for the rest.

It alternates a Newton step for the effects with a scan along each other coordinate. The samplers
correct it, so only their efficiency depends on its accuracy.
"""

import math
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics.conditional import State, condition, copy_of, draw_fixed, move_to
from prestudy.numerics.inversion import invert, predictor_variances
from prestudy.numerics.jit import compiled, entry_point
from prestudy.numerics.likelihood import log_constant
from prestudy.numerics.locate import MOST_MOVES, follow, grid_about
from prestudy.numerics.newton import expand, make_concave, mean_log_terms, newton_step, predict
from prestudy.numerics.parameters import gaussian_priors
from prestudy.numerics.records import (
    CUMULATIVE,
    NORMAL,
    Coordinates,
    Entries,
    Likelihood,
    Strata,
    Workspace,
)

_MOST_ROUNDS = 40
# After a longer step, the quadratic says little about the other parameters.
_NEAR_MODE = 3.0
_STILL = 0.3


class Sketch(NamedTuple):
    # At the centres, with the roots relative to sigma.
    x: Floats
    roots: Floats
    auxiliary: Floats
    sigma: float
    # Each term's SD of the linear predictor, and its mean slope and curvature, for a sigma of 1.
    spreads: Floats
    slopes: Floats
    curvatures: Floats
    # Of the Gaussians that stand in for the fixed effects' priors.
    prior_precision: Floats
    prior_score: Floats
    # Of the coordinates, each given the others.
    centers: Floats
    widths: Floats
    settled: bool


@entry_point
def sketch(
    strata: Strata,
    work: Workspace,
    entries: Entries,
    likelihood: Likelihood,
    coordinates: Coordinates,
    state: State,
    centers: Floats,
    widths: Floats,
    scan: bool,
) -> Sketch:
    """From a start, which it overwrites; `work.matrix` ends as the quadratic likelihood's.

    Without `scan`, the coordinates stay where they are.
    """
    (x, roots, auxiliary), is_normal = state, likelihood.form == NORMAL
    spreads, settled = np.zeros(len(likelihood.count)), False
    for attempt in range(_MOST_ROUNDS):
        sigma, _ = move_to(likelihood, coordinates, centers, state)
        eta = predict(entries, likelihood.offset, x)
        prior = gaussian_priors(coordinates, x[strata.n_effects :], auxiliary)
        before, expansion = eta.copy(), expand(likelihood, auxiliary, eta, spreads, sigma)
        make_concave(expansion)
        relative = (prior[0] * sigma**2, prior[1] * sigma**2)
        length, _, _ = newton_step(
            strata, work, entries, likelihood, roots, expansion, relative, x, eta
        )
        if settled or math.isnan(length):
            break
        if not is_normal:
            if length > _NEAR_MODE:
                continue
            invert(strata, work, roots, len(coordinates.origin), True)
            spreads = np.sqrt(predictor_variances(strata, entries, work.covariance))
        settled = is_normal or (attempt > 0 and length < _STILL)
        if scan and (is_normal or attempt > 0):
            around = _Surroundings(prior, eta, spreads, sigma, copy_of(state))
            settled &= _scan(strata, work, likelihood, coordinates, around, centers, widths)

    slopes, curvatures = expansion.slopes, expansion.curvatures
    for term in range(len(eta)):
        slopes[term] -= curvatures[term] * (eta[term] - before[term])
    # Where a scan holds the effects' distribution fixed, it is surer than the posterior.
    taken = np.dot(curvatures, spreads * spreads) / likelihood.count.sum()
    for axis in range(_count_in_quadratic(likelihood, coordinates, centers), len(centers)):
        widths[axis] /= math.sqrt(max(1 - taken, 0.1))
    settled &= not math.isnan(length)
    return Sketch(
        x, roots, auxiliary, sigma, spreads, slopes, curvatures, *prior, centers, widths, settled
    )


class _Surroundings(NamedTuple):
    """What a scan holds fixed, and a state that it may overwrite."""

    prior: tuple[Floats, Floats]
    eta: Floats
    spreads: Floats
    sigma: float
    state: State


@compiled
def _count_in_quadratic(likelihood: Likelihood, coordinates: Coordinates, point: Floats) -> int:
    """The coordinates whose part the quadratic likelihood knows come first."""
    return len(point) if likelihood.form in (NORMAL, CUMULATIVE) else len(coordinates.places)


@compiled
def _scan(
    strata: Strata,
    work: Workspace,
    likelihood: Likelihood,
    coordinates: Coordinates,
    around: _Surroundings,
    centers: Floats,
    widths: Floats,
) -> bool:
    """Locate each coordinate in turn, with the others at their centres. Whether none moved far."""
    prior, eta, spreads, held_sigma, state = around
    none, stayed = np.zeros(len(coordinates.origin)), True
    in_quadratic = _count_in_quadratic(likelihood, coordinates, centers)
    for axis in range(len(centers)):
        center, width, point = centers[axis], widths[axis], centers.copy()
        is_mirrored = axis < len(coordinates.mirrored) and coordinates.mirrored[axis]
        for _ in range(MOST_MOVES):
            grid, at_mirror = grid_about(centers[axis], widths[axis], is_mirrored)
            values = np.empty(len(grid))
            for at in range(len(grid)):
                point[axis] = grid[at]
                if axis >= in_quadratic:
                    values[at] = move_to(likelihood, coordinates, point, state)[1]
                    values[at] += log_constant(likelihood, state.auxiliary)
                    values[at] += mean_log_terms(
                        likelihood, state.auxiliary, eta, spreads, held_sigma
                    )
                    continue
                sigma, values[at] = condition(strata, work, likelihood, coordinates, point, state)
                log_ratio, log_quadratic = draw_fixed(
                    strata, work, coordinates, prior, sigma, none, state
                )
                values[at] += log_ratio + log_quadratic
            centers[axis], widths[axis], is_done = follow(grid, values, widths[axis], at_mirror)
            if is_done:
                break
        stayed &= abs(centers[axis] - center) < max(0.6 * min(width, widths[axis]), 0.01)
    return stayed
