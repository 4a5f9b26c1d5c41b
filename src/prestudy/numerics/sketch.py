"""A quick sketch of the posterior: Gaussian effects, and a place and width for the rest.

It alternates a Newton step for the effects with a scan along each other coordinate. The samplers
correct it, so only their efficiency depends on its accuracy.
"""

import math
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics import stacks
from prestudy.numerics.conditional import condition, draw_fixed
from prestudy.numerics.inversion import invert, predictor_variances
from prestudy.numerics.jit import compiled, entry_point
from prestudy.numerics.locate import MOST_MOVES, follow, grid_about
from prestudy.numerics.newton import (
    counts_at,
    derivatives,
    log_tallies,
    log_terms,
    newton_step,
    predict,
)
from prestudy.numerics.parameters import gaussian_priors, unpack
from prestudy.numerics.records import (
    NEGBINOMIAL,
    NORMAL,
    Coordinates,
    Entries,
    Likelihood,
    Tiers,
    Workspace,
)

_MOST_ROUNDS = 40
# Three-point Gauss-Hermite quadrature, to average over the uncertainty in a linear predictor.
_NODES = ((-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6))
# After a longer step, the quadratic says little about the other parameters.
_NEAR_MODE = 3.0
_STILL = 0.3


class Sketch(NamedTuple):
    x: Floats
    # Each term's SD of the linear predictor, and its mean slope and curvature, for a sigma of 1.
    spreads: Floats
    slopes: Floats
    curvatures: Floats
    # Of the Gaussians that stand in for the fixed effects' priors.
    prior_precision: Floats
    prior_pull: Floats
    # Of the coordinates, each given the others.
    centers: Floats
    widths: Floats
    # At the centres, with the roots relative to sigma.
    roots: Floats
    sigma: float
    settled: bool


@entry_point
def sketch(
    tiers: Tiers,
    work: Workspace,
    entries: Entries,
    likelihood: Likelihood,
    coordinates: Coordinates,
    roots: Floats,
    x: Floats,
    centers: Floats,
    widths: Floats,
    scan: bool,
) -> Sketch:
    """From a start, which it overwrites; `work.matrix` ends as the quadratic likelihood's.

    Without `scan`, the coordinates stay where they are.
    """
    kind, spreads, settled = likelihood.kind, np.zeros(len(likelihood.count)), False
    for attempt in range(_MOST_ROUNDS):
        sigma, _ = unpack(coordinates, kind, centers, roots, x)
        eta = predict(entries, likelihood.offset, x)
        prior = gaussian_priors(coordinates, x[tiers.firsts[-1] :])
        expansion = _mean_derivatives(likelihood, math.exp(x[-2]), eta, spreads)
        before = eta.copy()
        relative = (prior[0] * sigma**2, prior[1] * sigma**2)
        length = newton_step(tiers, work, entries, likelihood, roots, expansion, relative, x, eta)[
            0
        ]
        if settled or math.isnan(length):
            break
        if kind != NORMAL and length > _NEAR_MODE:
            continue
        if kind != NORMAL:
            invert(tiers, work, roots, len(prior[0]), True)
            spreads = np.sqrt(predictor_variances(tiers, entries, work.covariance))
        settled = kind == NORMAL or (attempt > 0 and length < _STILL)
        if scan and (kind == NORMAL or attempt > 0):
            settled &= _scan(
                tiers,
                work,
                likelihood,
                coordinates,
                prior,
                roots.copy(),
                x,
                eta,
                spreads,
                centers,
                widths,
            )

    slopes, curvatures = expansion
    for term in range(len(eta)):
        slopes[term] -= curvatures[term] * (eta[term] - before[term])
    if kind == NEGBINOMIAL:
        # Its scan holds the effects' distribution fixed, so it is surer than the posterior.
        taken = np.dot(curvatures, spreads * spreads) / likelihood.count.sum()
        widths[-1] /= math.sqrt(max(1 - taken, 0.1))
    settled &= not math.isnan(length)
    return Sketch(
        x,
        spreads,
        slopes,
        curvatures,
        prior[0],
        prior[1],
        centers,
        widths,
        roots,
        sigma,
        settled,
    )


@compiled
def _scan(
    tiers: Tiers,
    work: Workspace,
    likelihood: Likelihood,
    coordinates: Coordinates,
    prior: tuple[Floats, Floats],
    roots: Floats,
    x: Floats,
    eta: Floats,
    spreads: Floats,
    centers: Floats,
    widths: Floats,
) -> bool:
    """Locate each coordinate in turn, with the others at their centres. Whether none moved far."""
    kind, scratch, none, stayed = likelihood.kind, x.copy(), np.zeros(len(prior[0])), True
    for axis in range(len(centers)):
        center, width, point = centers[axis], widths[axis], centers.copy()
        is_mirrored = axis < len(coordinates.mirrored) and coordinates.mirrored[axis]
        for _ in range(MOST_MOVES):
            grid, at_mirror = grid_about(centers[axis], widths[axis], is_mirrored)
            values = np.empty(len(grid))
            for at in range(len(grid)):
                point[axis] = grid[at]
                if kind == NEGBINOMIAL and axis == len(centers) - 1:
                    values[at] = unpack(coordinates, kind, point, roots, scratch)[1]
                    values[at] += _expected(likelihood, scratch[-2], x[-2], eta, spreads)
                    continue
                sigma, values[at] = condition(
                    tiers, work, likelihood, coordinates, point, roots, scratch
                )
                log_ratio, log_quadratic = draw_fixed(
                    tiers, work, coordinates, prior, sigma, none, scratch
                )
                values[at] += log_ratio + log_quadratic
            centers[axis], widths[axis], is_done = follow(grid, values, widths[axis], at_mirror)
            if is_done:
                break
        stayed &= abs(centers[axis] - center) < max(0.6 * min(width, widths[axis]), 0.01)
    return stayed


@compiled
def _moved(eta: Floats, shift: float, node: float, spreads: Floats) -> Floats:
    moved = np.empty(len(eta))
    for term in range(len(eta)):
        moved[term] = eta[term] + shift + node * spreads[term]
    return moved


@compiled
def _mean_derivatives(
    likelihood: Likelihood, shape: float, eta: Floats, spreads: Floats
) -> tuple[Floats, Floats]:
    counts = counts_at(likelihood, shape)
    slopes, curvatures = np.zeros(len(eta)), np.zeros(len(eta))
    for node, weight in _NODES:
        at_node = derivatives(likelihood, counts, _moved(eta, 0.0, node, spreads))
        stacks.add_multiple(slopes, weight, at_node[0])
        stacks.add_multiple(curvatures, weight, at_node[1])
    return slopes, curvatures


@compiled
def _expected(
    likelihood: Likelihood, log_shape: float, old_log_shape: float, eta: Floats, spreads: Floats
) -> float:
    """The negative binomial's log likelihood, averaged over the effects' distribution."""
    counts = counts_at(likelihood, math.exp(log_shape))
    total = log_tallies(likelihood, np.full(1, log_shape))
    for node, weight in _NODES:
        moved = _moved(eta, old_log_shape - log_shape, node, spreads)
        total += weight * log_terms(likelihood, counts, moved)
    return total
