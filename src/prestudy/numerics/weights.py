"""Importance weights: the exact posterior over the density from which each draw came.

Given the coordinates, the fixed effects and all but the first tier are drawn from the sketch's
Gaussian. The first tier's levels are then independent, and each is integrated out by quadrature.
"""

import math
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.conditional import condition, draw_fixed
from prestudy.numerics.elimination import blocks, substitute
from prestudy.numerics.inversion import fixed_covariance
from prestudy.numerics.jit import entry_point, in_place
from prestudy.numerics.pointers import borrowed, view
from prestudy.numerics.quadrature import LANES, Batch, Rule, Runs, integrate
from prestudy.numerics.records import (
    NEGBINOMIAL,
    NORMAL,
    Coordinates,
    Entries,
    Likelihood,
    Tiers,
    Workspace,
)
from prestudy.numerics.sketch import Sketch

# More than the lanes: rows a power of 2 apart would evict one another from the processor's cache.
_ROOM = LANES + 8


class Weighed(NamedTuple):
    log_weights: Floats
    # For each draw: the end of `x`, or all of it.
    unknowns: Floats
    # For each point: the roots, and the fixed effects' SDs in the Gaussian.
    roots: Floats
    fixed_sds: Floats


@entry_point
def weigh(
    tiers: Tiers,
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
    tiers, work, entries, likelihood = borrowed((tiers, work, entries, likelihood))
    coordinates, sketch, runs, rule = borrowed((coordinates, sketch, runs, rule))
    prior, repeats = (sketch.prior_precision, sketch.prior_pull), len(normals) // len(points)
    n_fixed, n_effects, size = len(prior[0]), tiers.firsts[-1], len(sketch.x)
    is_normal, kept = likelihood.kind == NORMAL, 0 if keep_effects else n_effects
    log_weights, unknowns = np.empty(len(normals)), np.empty((len(normals), size - kept))
    fixed_sds = np.empty((len(points), n_fixed))
    all_roots = np.empty((len(points), *sketch.roots.shape))
    width, levels, lanes = tiers.starts[1], tiers.cells[0], 0 if is_normal else _ROOM
    batch = Batch(
        np.empty((size, lanes)),
        np.empty((width, levels, lanes)),
        np.empty((width, width, levels, lanes)),
        np.empty((width, width, lanes)),
        np.ones(lanes),
    )
    x, standardised, roots = sketch.x.copy(), np.zeros(size), sketch.roots.copy()

    for draw in range(len(normals)):
        if draw % repeats == 0:
            sigma, of_point = condition(
                tiers, work, likelihood, coordinates, points[draw // repeats], roots, x
            )
            stacks.set_multiple(all_roots[draw // repeats], sigma, roots)
            last_cut = x[-2]
        # The quadratic holds for its own shape, which also enters through the counts.
        x[-2] = sketch.x[-2] if likelihood.kind == NEGBINOMIAL else last_cut
        own = normals[draw]
        log_ratio, log_quadratic = draw_fixed(
            tiers, work, coordinates, prior, sigma, own[:n_fixed], x
        )
        log_weights[draw] = of_point + log_ratio + (log_quadratic if is_normal else 0.0)
        if draw % repeats == 0:
            covariance = fixed_covariance(tiers, work, n_fixed)
            for at in range(n_fixed):
                fixed_sds[draw // repeats, at] = math.sqrt(covariance[at, at, 0])
        if keep_effects or not is_normal:
            drawn = n_effects if is_normal else n_effects - tiers.firsts[1]
            log_weights[draw] += _draw_effects(
                tiers, work, roots, sigma, own[n_fixed:][:drawn], standardised, x
            )
        if likelihood.kind == NEGBINOMIAL:
            x[-2], batch.shapes[draw % LANES] = last_cut, math.exp(last_cut)
        stacks.set_multiple(unknowns[draw], 1.0, x[kept:])
        if is_normal:
            continue
        _fill_lane(tiers, work, batch, draw % LANES, x, standardised, roots, draw % repeats == 0)
        if (draw + 1) % LANES == 0:
            span = slice(draw + 1 - LANES, draw + 1)
            effects = unknowns[span] if keep_effects else unknowns[:0]
            integrate(entries, likelihood, runs, rule, batch, log_weights[span], effects)
    return Weighed(log_weights, unknowns, all_roots, fixed_sds)


@in_place
def _draw_effects(
    tiers: Tiers,
    work: Workspace,
    roots: Floats,
    sigma: float,
    normals: Floats,
    standardised: Floats,
    x: Floats,
) -> float:
    """The last effects by `normals`, the others at their mean. Returns the former's exponents."""
    standardised[:] = 0.0
    drawn, exponents = standardised[tiers.firsts[-1] - len(normals) : tiers.firsts[-1]], 0.0
    for at in range(len(normals)):
        drawn[len(normals) - 1 - at] = sigma * normals[at]
    substitute(tiers, work, roots, x, standardised)
    for at in range(len(normals)):
        exponents += (normals[at] ** 2 - drawn[at] ** 2) / 2
    return exponents


@in_place
def _fill_lane(
    tiers: Tiers,
    work: Workspace,
    batch: Batch,
    lane: int,
    x: Floats,
    means: Floats,
    roots: Floats,
    is_new_point: bool,
) -> None:
    lower = blocks(tiers, work.solved, 0)[0]
    (width, _, levels), scales = lower.shape, view(work.scratch, lower.shape)
    if is_new_point:
        stacks.set_identity(scales)
        stacks.solve(lower, scales, True)
    for at in range(len(x)):
        batch.x[at, lane] = x[at]
    for row in range(width):
        own = means[row * levels :]
        for level in range(levels):
            batch.means[row, level, lane] = own[level]
        for column in range(width):
            batch.root[row, column, lane] = roots[tiers.grouping[0], row, column]
            for level in range(levels if column >= row else 0):
                batch.scales[row, column, level, lane] = scales[row, column, level]
