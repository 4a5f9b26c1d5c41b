"""Importance weights: the exact posterior over the density from which each draw came.

Given the coordinates, the fixed effects and all but the first stratum are drawn from the sketch's
Gaussian. The first stratum's levels are then independent, and each is integrated out by quadrature.
"""

import math
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.conditional import State, condition, copy_of, draw_fixed
from prestudy.numerics.elimination import blocks, fixed_lower, substitute
from prestudy.numerics.jit import entry_point, in_place
from prestudy.numerics.pointers import view
from prestudy.numerics.quadrature import LANES, LaneValues, Rule, Runs, integrate
from prestudy.numerics.records import NORMAL, Coordinates, Entries, Likelihood, Strata, Workspace
from prestudy.numerics.sketch import Sketch

# More than the lanes: rows a power of 2 apart would evict one another from the processor's cache.
_ROOM = LANES + 8


class Weighed(NamedTuple):
    log_weights: Floats
    # For each draw: the end of `x`, or all of it.
    unknowns: Floats
    # For each point: the roots, the auxiliary values, and the fixed effects' SDs in the Gaussian.
    roots: Floats
    auxiliary: Floats
    fixed_sds: Floats


@entry_point
def weigh(
    strata: Strata,
    work: Workspace,
    entries: Entries,
    likelihood: Likelihood,
    coordinates: Coordinates,
    sketch: Sketch,
    runs: Runs,
    rule: Rule,
    points: Floats,
    normals: Floats,
    seed: int,
    keep_effects: bool,
) -> Weighed:
    """For a multiple of `LANES` draws, each point serving as many in a row.

    A draw's `normals` are for the fixed effects, then for the group effects from the end of `x`.
    """
    np.random.seed(seed)  # noqa: NPY002
    prior, repeats = (sketch.prior_precision, sketch.prior_score), len(normals) // len(points)
    n_fixed, n_effects, size = len(coordinates.origin), strata.n_effects, len(sketch.x)
    is_normal, kept = likelihood.form == NORMAL, 0 if keep_effects else n_effects
    found = Weighed(
        np.empty(len(normals)),
        np.empty((len(normals), size - kept)),
        np.empty((len(points), *sketch.roots.shape)),
        np.empty((len(points), len(sketch.auxiliary))),
        np.empty((len(points), n_fixed)),
    )
    width, levels, lanes = strata.starts[1], strata.clusters[0], 0 if is_normal else _ROOM
    by_lane = LaneValues(
        np.empty((size, lanes)),
        np.empty((width, levels, lanes)),
        np.empty((width, width, levels, lanes)),
        np.empty((width, width, lanes)),
        np.empty((len(sketch.auxiliary), lanes)),
    )
    state, standardised = copy_of(State(sketch.x, sketch.roots, sketch.auxiliary)), np.zeros(size)
    log_weights, unknowns = found.log_weights, found.unknowns

    for draw in range(len(normals)):
        point, is_new_point = draw // repeats, draw % repeats == 0
        if is_new_point:
            sigma, of_point = condition(strata, work, likelihood, coordinates, points[point], state)
        log_ratio, log_quadratic = draw_fixed(
            strata, work, coordinates, prior, sigma, normals[draw, :n_fixed], state
        )
        log_weights[draw] = of_point + log_ratio + (log_quadratic if is_normal else 0.0)
        if is_new_point:
            _record_point(strata, work, state, sigma, found, point)
        if keep_effects or not is_normal:
            drawn = n_effects if is_normal else n_effects - strata.firsts[1]
            log_weights[draw] += _draw_effects(
                strata, work, state, sigma, normals[draw, n_fixed : n_fixed + drawn], standardised
            )
        stacks.set_multiple(unknowns[draw], 1.0, state.x[kept:])
        if is_normal:
            continue
        _fill_lane(strata, work, by_lane, draw % LANES, state, sigma, standardised, is_new_point)
        if (draw + 1) % LANES == 0:
            span = slice(draw + 1 - LANES, draw + 1)
            effects = unknowns[span] if keep_effects else unknowns[:0]
            integrate(entries, likelihood, runs, rule, by_lane, log_weights[span], effects)
    return found


@in_place
def _record_point(
    strata: Strata, work: Workspace, state: State, sigma: float, found: Weighed, point: int
) -> None:
    stacks.set_multiple(found.roots[point], sigma, state.roots)
    stacks.set_multiple(found.auxiliary[point], 1.0, state.auxiliary)
    n_fixed = found.fixed_sds.shape[1]
    inverse = view(work.scratch[len(work.scratch) - n_fixed**2 :], (n_fixed, n_fixed, 1))
    stacks.set_identity(inverse)
    stacks.solve(fixed_lower(strata, work, n_fixed), inverse, True)
    for at in range(n_fixed):
        found.fixed_sds[point, at] = math.sqrt(stacks.inner(inverse[at], inverse[at]))


@in_place
def _draw_effects(
    strata: Strata,
    work: Workspace,
    state: State,
    sigma: float,
    normals: Floats,
    standardised: Floats,
) -> float:
    """The last effects by `normals`, the others at their mean. Returns the former's exponents."""
    standardised[:] = 0.0
    drawn, exponents = standardised[strata.n_effects - len(normals) : strata.n_effects], 0.0
    for at in range(len(normals)):
        drawn[len(normals) - 1 - at] = sigma * normals[at]
    substitute(strata, work, state.roots, state.x, standardised)
    for at in range(len(normals)):
        exponents += (normals[at] ** 2 - (drawn[at] / sigma) ** 2) / 2
    return exponents


@in_place
def _fill_lane(
    strata: Strata,
    work: Workspace,
    by_lane: LaneValues,
    lane: int,
    state: State,
    sigma: float,
    standardised: Floats,
    is_new_point: bool,
) -> None:
    lower, (x, roots, auxiliary) = blocks(strata, work.solved, 0)[0], state
    (width, _, levels), scales = lower.shape, view(work.scratch, lower.shape)
    if is_new_point:
        stacks.set_identity(scales)
        stacks.solve(lower, scales, True)
    for at in range(len(x)):
        by_lane.x[at, lane] = x[at]
    for at in range(len(auxiliary)):
        by_lane.auxiliary[at, lane] = auxiliary[at]
    for row in range(width):
        means = standardised[row * levels :]
        for level in range(levels):
            by_lane.means[row, level, lane] = means[level] / sigma
        for column in range(width):
            by_lane.root[row, column, lane] = sigma * roots[strata.grouping[0], row, column]
            if column < row:
                continue
            for level in range(levels):
                by_lane.scales[row, column, level, lane] = scales[row, column, level]
