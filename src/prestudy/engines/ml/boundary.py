"""The errors of the variances in a singular fit, for estimands that use an SD or a correlation.

There the Cholesky factor's curvature treats the variance that vanished as known. The variances and
covariances themselves are regular coordinates even at the edge, with an expected information. So an
estimand that is smooth in them keeps an interval, as an ICC or a total SD does. An SD of 0 is the
root of a variance, has an infinite slope, and gets none.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.ml.covariances import Covariances
from prestudy.engines.ml.search import Search
from prestudy.engines.naming import name_covariances
from prestudy.engines.record import EDGE_STEPS, Edge, Problem
from prestudy.engines.structure import Structure
from prestudy.model.estimands import free_names
from prestudy.numerics.criterion import evaluate
from prestudy.numerics.optimizer import Optimum

# As a share of the variance of one level's estimated effect.
_PROBE = 1e-3
# Of the information, scaled to a diagonal of 1. Below it, the rows cannot tell the variances apart.
_FLAT = 1e-4


class Boundary(NamedTuple):
    """A step t along a direction v adds t v v' to a covariance, which therefore stays possible."""

    # (directions, groupings, columns).
    directions: Floats
    # Of the sampling covariance of the steps, and for REML then of log sigma².
    root: Floats


def uses_covariances(problem: Problem) -> list[bool]:
    """For each estimand."""
    kinds = problem.layout.parameters
    return [
        any(kinds.get(name) in ("sd", "cor") for name in free_names(estimand.text))
        for estimand in problem.estimands.values()
    ]


def measure_boundary(search: Search, optimum: Optimum) -> Boundary | None:
    """None if the fit is not singular, or if the rows cannot tell its variances apart."""
    covariances, criterion = search.covariances, search.criterion
    best, fixed = np.split(optimum.beyond, [covariances.count])
    if not covariances.are_singular(best[None])[0]:
        return None
    directions, roots = _directions(covariances, best), covariances.roots(best)

    def traces(added: Floats) -> Floats:
        """tr(P dV) along each direction. Its slopes are -tr(P dV P dV), Fisher's information."""
        moved = np.asarray(np.linalg.qr(np.dstack([roots, added]).mT, mode="r")).mT
        held = criterion._replace(basis=moved[None].copy())
        deviance = evaluate(held, np.append(1.0, fixed), optimum.at.x, False).deviance
        return np.einsum("kgi,gij,kgj->k", directions, deviance.traces, directions)

    probed = np.array([traces(np.sqrt(_PROBE) * direction) for direction in directions])
    at_best = traces(0 * directions[0])
    hessian = (at_best - probed) / _PROBE
    if np.isfinite(criterion.freedom):
        hessian = np.block([[hessian, at_best[:, None]], [at_best, criterion.freedom]])
    scales = hessian.diagonal()[:, None] ** -0.5
    scaled = (hessian + hessian.T) / 2 * scales * scales.T
    if not np.isfinite(scaled).all():
        return None
    values, vectors = np.linalg.eigh(scaled)
    is_flat = values[0] < _FLAT
    return None if is_flat else Boundary(directions, scales * vectors * np.sqrt(2 / values))


def _directions(covariances: Covariances, point: Floats) -> Floats:
    """Each block's principal axes, and their sums in pairs, which together span its covariances."""
    directions = []
    for _, columns, coordinates in covariances.blocks:
        lower, filled = np.zeros((len(columns), len(columns))), np.tri(len(columns), dtype=bool)
        lower[filled] = point[coordinates]
        axes, sds, _ = np.linalg.svd(lower)
        whitening = covariances.basis[coordinates][np.nonzero(filled)[1] == 0, ..., columns[0]]
        principal = np.tensordot((axes * np.hypot(1, sds)).T, whitening, axes=1)
        directions += [*principal, *(one + other for one, other in combinations(principal, 2))]
    return np.array(directions)


def edge_of(
    problem: Problem,
    structure: Structure,
    boundary: Boundary | None,
    roots: Floats,
    estimates: Mapping[str, float],
) -> Edge:
    """In REML, `roots` are relative to sigma, and its error is among the edge's."""
    if boundary is None:
        boundary = Boundary(np.zeros((1, *roots.shape[:2])), np.full((1, 1), np.nan))
    count, size = len(boundary.directions), len(boundary.root)
    # (coordinates, draws): no step, then each of the steps along each coordinate.
    steps = np.hstack([np.zeros((size, 1)), *(step * np.eye(size) for step in EDGE_STEPS)])
    added = np.einsum("kgi,kd->gid", boundary.directions, np.sqrt(steps[:count]))
    moved = np.concatenate([roots[..., None].repeat(steps.shape[1], -1), added[:, :, None]], axis=2)
    values = {name: np.full(steps.shape[1], value) for name, value in estimates.items()}
    if structure.layout.model.family.is_normal:
        values["sigma"] = values["sigma"] * np.exp(steps[count:].sum(axis=0) / 2)
        moved = moved * values["sigma"]
    values |= name_covariances(structure, moved)
    stacked = np.array([values[name] for name in estimates])
    return Edge(stacked, boundary.root, uses_covariances(problem))
