"""A quick sketch of the posterior: Gaussian effects, and a place and width for the rest.

It alternates a Newton step for the effects with a scan along each other parameter. Only the
sampler's efficiency depends on its accuracy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from prestudy.engines.coordinates import AuxiliaryCoordinates, CovarianceCoordinates
from prestudy.engines.locate import Location, locate
from prestudy.engines.newton import Bordered, Quadratic, is_too_long, newton_step
from prestudy.engines.system import System
from prestudy.model.arithmetic import Floats

_MOST_ROUNDS = 30
# Three-point Gauss-Hermite quadrature, to average over the uncertainty in a linear predictor.
_NODES = np.array([[-np.sqrt(3)], [0], [np.sqrt(3)]])
_WEIGHTS = np.array([1, 4, 1]) / 6


@dataclass(frozen=True)
class Approximation:
    quadratic: Quadratic
    bordered: list[Bordered]
    covariances: list[CovarianceCoordinates]
    covariance_locations: list[list[Location]]
    auxiliary: AuxiliaryCoordinates
    auxiliary_locations: list[Location]
    # The sigma at which `quadratic` was made; 1 for a family without one.
    noise: float
    # The typical posterior SD of a row's linear predictor that the least sure grouping causes.
    spread: float


def approximate(system: System, scan: bool = True) -> Approximation:
    """Without `scan`, all but the effects stay at their first guess: crude, but hard to break."""
    layout, response = system.problem.layout, system.problem.response
    family, offset = layout.model.family, layout.matrices.offset
    auxiliary = AuxiliaryCoordinates(system.problem)
    auxiliary_at = auxiliary.first_guess()

    def derivatives(linear: Floats, spread: Floats, at: Floats) -> list[Floats]:
        nodes = linear + _NODES * spread
        at_nodes = family.derivatives(response, nodes, auxiliary.values(at), layout.trials)
        return [_WEIGHTS @ values for values in at_nodes]

    mode = np.zeros(system.design.shape[1])
    mode[: system.n_fixed] = _first_fixed_effects(system, auxiliary)
    linear = system.design @ mode + offset
    spread: Floats = np.zeros(len(response))
    curvatures = derivatives(linear, spread, _centers(auxiliary_at))[2]
    covariances = [
        CovarianceCoordinates.of(g, system.problem, curvatures) for g in system.groupings
    ]
    covariance_at = [covariance.first_guess() for covariance in covariances]

    for _ in range(_MOST_ROUNDS):
        noise = auxiliary.noise(_centers(auxiliary_at))
        _, slopes, curvatures = derivatives(linear, spread, _centers(auxiliary_at))
        precisions = [
            c.precision(_centers(at)) for c, at in zip(covariances, covariance_at, strict=True)
        ]
        quadratic, distance = newton_step(system, mode, slopes, curvatures, precisions)
        mode, linear = quadratic.mode, system.design @ quadratic.mode + offset
        bordered = [quadratic.bordered(position) for position in range(len(covariances))]
        variances = _predictor_variances(quadratic, precisions)
        spread = np.sqrt(sum(variances, np.full(len(linear), system.n_fixed / curvatures.sum())))

        # Far from the mode, the quadratic says little about the other parameters.
        if is_too_long(system, distance):
            continue
        if not scan:
            break
        before = [*covariance_at, auxiliary_at]
        covariance_at = [
            _scan(partial(_marginal, c, part, quadratic), at, c.mirrored)
            for c, part, at in zip(covariances, bordered, covariance_at, strict=True)
        ]
        expected = partial(_expected, auxiliary, partial(derivatives, linear, spread))
        auxiliary_at = _scan(expected, auxiliary_at)
        if _settled(before, [*covariance_at, auxiliary_at]) and distance < 0.5 * noise:
            break

    # The scan holds the effects' distribution fixed, so it is surer than the posterior.
    left_over = max(1 - float(np.mean(curvatures * spread**2)), 0.1)
    auxiliary_at = [Location(center, width / np.sqrt(left_over)) for center, width in auxiliary_at]
    typical = float(np.sqrt(max((variance.mean() for variance in variances), default=0)))
    return Approximation(
        quadratic, bordered, covariances, covariance_at, auxiliary, auxiliary_at, noise, typical
    )


def _first_fixed_effects(system: System, auxiliary: AuxiliaryCoordinates) -> Floats:
    """Near enough for Newton steps of limited length, whatever the response's scale."""
    layout = system.problem.layout
    if layout.model.family.link == "logit":
        return np.zeros(system.n_fixed)
    target = auxiliary.smoothed_response() - layout.matrices.offset
    return np.linalg.lstsq(system.fixed, target)[0]


def _centers(locations: list[Location]) -> Floats:
    return np.array([location.center for location in locations])


def _scan(
    log_density: Callable[[Floats], Floats], guesses: list[Location], mirrored: Sequence[bool] = ()
) -> list[Location]:
    """Locate each coordinate in turn, with the others at their centres."""
    locations = list(guesses)

    def along(axis: int, grid: Floats) -> Floats:
        points = np.tile(_centers(locations), (len(grid), 1))
        points[:, axis] = grid
        return log_density(points)

    for axis, guess in enumerate(guesses):
        locations[axis] = locate(
            partial(along, axis), guess, axis < len(mirrored) and mirrored[axis]
        )
    return locations


def _settled(before: list[list[Location]], after: list[list[Location]]) -> bool:
    pairs = (pair for group in zip(before, after, strict=True) for pair in zip(*group, strict=True))
    return all(abs(new.center - old.center) < max(0.3 * new.width, 0.01) for old, new in pairs)


def _marginal(
    covariance: CovarianceCoordinates, part: Bordered, quadratic: Quadratic, points: Floats
) -> Floats:
    """The log posterior of a grouping's covariance, with its effects and the fixed ones out."""
    levels, width, n_fixed = part.border.shape
    roots = covariance.root(points)[:, None]
    inner = np.linalg.cholesky(np.eye(width) + roots.mT @ part.information @ roots)
    whitened = _forward_solve(inner, roots.mT @ np.dstack([part.border, part.pull]))
    whitened = whitened.reshape(len(points), levels * width, n_fixed + 1)
    explained = whitened.mT @ whitened
    head = part.with_fixed[:n_fixed] + np.diag(quadratic.fixed_precision) - explained[:, :-1, :-1]
    pull = (part.fixed_pull + quadratic.prior_pull)[:, None] - explained[:, :-1, -1:]
    sign, log_determinant = np.linalg.slogdet(head)
    head[sign <= 0] = np.nan
    fit = explained[:, -1, -1] + (pull * np.linalg.solve(head, pull)).sum(axis=(1, 2))
    log_roots = np.log(np.diagonal(inner, axis1=2, axis2=3)).sum(axis=(1, 2))
    return 0.5 * (fit - log_determinant) - log_roots + covariance.log_prior(points)


def _forward_solve(lower: Floats, right: Floats) -> Floats:
    """Row by row, which for many tiny matrices is far quicker than `np.linalg.solve`."""
    for row in range(lower.shape[-1]):
        right[..., row, :] /= lower[..., row, row, None]
        right[..., row + 1 :, :] -= lower[..., row + 1 :, row, None] * right[..., row, None, :]
    return right


def _expected(
    auxiliary: AuxiliaryCoordinates, derivatives: Callable[[Floats], list[Floats]], points: Floats
) -> Floats:
    return np.array([derivatives(at)[0].sum() for at in points]) + auxiliary.log_prior(points)


def _predictor_variances(quadratic: Quadratic, precisions: list[Floats]) -> list[Floats]:
    """What each grouping, taken alone, leaves uncertain in each row's linear predictor."""
    variances = []
    for position, grouping in enumerate(quadratic.system.groupings):
        covariance = np.linalg.inv(quadratic.own_information(position) + precisions[position])
        columns = grouping.columns.values
        variances.append(np.einsum("ri,rij,rj->r", columns, covariance[grouping.index], columns))
    return variances
