"""A slope's posterior density at 0, far out in its tail, by averaging conditional densities.

Given a point, the slope is nearly normal. The mean of those densities is then corrected by the
exact posterior at some of the draws, moved to 0 (Chen 1994). If few points carry that mean, the
model with the slope held at 0 gets an importance sample of its own.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from prestudy.arrays import Floats
from prestudy.engines.laplace.sampler import Sample, Sampler
from prestudy.engines.laplace.weighted import Weights
from prestudy.engines.record import AtZero

_LOG_ROOT_2_PI = np.log(2 * np.pi) / 2
_ENOUGH = 60
_NULL_POINTS = (128, 256, 1024, 4096)
# Evenly spread points have about this share of random ones' error.
_EVEN = 0.5


def density_at_zero(sampler: Sampler, sample: Sample, slope: int, negligible: float) -> AtZero:
    """`slope` counts among the fixed effects. A log density below `negligible` is left rough."""
    posterior, weighed = sampler.posterior, sample.weighed
    column = posterior.structure.fixed_in_x.start + slope
    origin, sds = posterior.terms.origin[slope], weighed.fixed_sds[:, slope]
    means = origin + (weighed.unknowns[::2, column] + weighed.unknowns[1::2, column]) / 2
    log_normal = -((means / sds) ** 2) / 2 - np.log(sds) - _LOG_ROOT_2_PI
    tilted = replace(sample, log_weights=sample.log_weights + log_normal[:, None])
    side = np.sign(sample.weights.shares @ np.where(np.isfinite(means), means, 0))
    log_tails = sample.log_weights + log_ndtr(-side * means / sds)[:, None]
    # The tail's mass over the density: the tail is short, so both need the same correction.
    log_reach = _log_mean(log_tails) - _log_mean(tilted.log_weights)

    null = sampler.pinned_at_zero(slope, sds[sample.weights.shares.argmax()])
    points, normals, chosen = tilted.some_pairs(sampler.generator)
    moved = null.weigh(points, normals, sample.rule).log_weights - weighed.log_weights[chosen]
    unmoved = sample.log_weights[chosen[::2] // 2]
    corrections = np.logaddexp(*(moved.reshape(-1, 2) + unmoved).T) - np.logaddexp(*unmoved.T)
    corrections -= log_normal[chosen[::2] // 2]
    log_density = (
        _log_mean(tilted.log_weights) - _log_mean(sample.log_weights) + _log_mean(corrections)
    )
    # The pairs that were chosen are not evenly spread.
    error = np.hypot(_error(tilted.weights), _error(Weights.from_logs(corrections)) / _EVEN)
    if log_density > negligible and (tilted.weights.ess < _ENOUGH or error > 0.075):
        for count in _NULL_POINTS:
            proposal = tilted.proposal.adapted(tilted.points, tilted.weights)
            tilted = null.draw(proposal, count, sample.rule)
            if tilted.weights.ess > _ENOUGH:
                break
        log_density = _log_mean(tilted.log_weights) - _log_mean(sample.log_weights)
        error = _error(tilted.weights)
    error = np.hypot(error, _error(sample.weights))
    return AtZero(
        log_density, float(error), min(log_density + log_reach, np.log(0.5)), bool(side > 0)
    )


def _log_mean(logs: Floats) -> float:
    peak = np.fmax.reduce(logs, axis=None)
    return float(peak + np.log(np.fmax(np.exp(logs - peak), 0).sum() / logs.size))


def _error(weights: Weights) -> float:
    """Of the log of the weights' mean."""
    return _EVEN * float(np.sqrt(max(1 / weights.ess - 1 / len(weights.shares), 0)))
