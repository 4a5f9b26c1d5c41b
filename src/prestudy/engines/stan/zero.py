"""A slope's posterior density at 0, far out in its tail, from NUTS's draws and Stan's own density.

Draws are moved to where the slope is 0, and each is weighted by the density there over that at its
start (Chen 1994). The SDs and the family's parameters move first, to where they roughly lie without
the slope. Given those, the slope is linear in the other whitened coordinates, and reaches 0 along a
line. Any such move gives the right mean weight; a poor one gives a large Monte Carlo error.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import log_ndtr, ndtri_exp

from prestudy.arrays import Floats, Integers
from prestudy.engines.posterior import Posterior
from prestudy.engines.record import AtZero
from prestudy.engines.stan.approximation import Approximation
from prestudy.engines.stan.data import prior_data
from prestudy.engines.stan.sampler import DIGITS, Output, SamplingError, log_density
from prestudy.model.distributions import Distribution
from prestudy.numerics.sketch import Sketch

_LOG_ROOT_2_PI, _GOLDEN_RATIO = np.log(2 * np.pi) / 2, (1 + 5**0.5) / 2
_ALL_DIGITS = 15
# Moving a draw takes time for each of its coordinates. At first so many of those are moved, within
# these numbers of draws; and the fewest where 0 is so many SDs away that it hardly matters.
_FIRST_NUMBERS, _FIRST_DRAWS, _FAR = 5000, (40, 128), 6
# For the log density's error. It is looser within this of a density that is negligible.
_AIM, _LOOSE_AIM, _NEARLY_NEGLIGIBLE = 0.05, 0.15, 3.0
# Those are for a fit of this many draws. One with more is as much more precise.
_USUAL_DRAWS = 2000
# In posterior SDs. A normal prior this narrow is all that the density shows.
_PINNED = 1e-9


@dataclass(frozen=True)
class Tails:
    approximation: Approximation
    data: dict[str, Any]
    output: Output
    draws: Mapping[str, Floats]

    def __call__(self, slope: int, negligible: float) -> AtZero | None:
        """An `InTail`."""
        problem = self.approximation.system.problem
        name = problem.layout.matrices.fixed.names[slope]
        draws = self.draws[name]
        width = _PINNED * float(draws.std())
        priors = {**problem.priors, name: Distribution("normal", (0.0, width))}
        null = Posterior(replace(problem, priors=priors), condense=True)
        # Any first so many of these are spread evenly over the chains.
        order = np.argsort(np.arange(len(self.output.lines)) * _GOLDEN_RATIO % 1)
        is_far = abs(draws.mean()) > _FAR * draws.std()
        count = np.clip(_FIRST_NUMBERS // len(self.output.columns) * (not is_far), *_FIRST_DRAWS)
        effort = max(draws.size / _USUAL_DRAWS, 1)
        logs, count = np.empty((2, 0)), int(effort * count)
        try:
            pinned = (null.sketch(), self.data | prior_data(null), width)
            while len(chosen := order[logs.shape[1] : count]):
                logs = np.hstack([logs, self._weigh(chosen, *pinned)])
                log_mean, error = _log_mean(logs[0, np.argsort(order[:count])])
                aim = _AIM if log_mean > negligible + _NEARLY_NEGLIGIBLE else _LOOSE_AIM
                shortfall = effort * (error / aim) ** 2
                if shortfall > 1 and log_mean + 2 * error > negligible:
                    count = int(count * np.clip(1.2 * shortfall, 1.5, 8))
        except (np.linalg.LinAlgError, SamplingError):
            return None
        log_tail = min(_log_mean(logs.sum(axis=0))[0], np.log(0.5))
        return AtZero(log_mean, error, log_tail, bool(np.median(draws) > 0))

    def _weigh(
        self, chosen: Integers, null: Sketch, pinned: dict[str, Any], width: float
    ) -> tuple[Floats, Floats]:
        """For each draw: its log weight, and the log of the mass beyond 0 over the density at 0."""
        (at_start, points), digits = self.output.whitened(chosen), DIGITS
        if np.abs(at_start).max() > 10 ** (DIGITS - 2):
            at_start = log_density(self.data, points, digits := _ALL_DIGITS)[0]
        theta, rest = np.split(points, [len(null.centers)], axis=1)
        theta, log_jacobian = self._towards(null, theta)
        # Under the pinning prior, the log density is -(slope / width)² / 2.
        value, gradient = log_density(pinned, np.hstack([theta, rest]), DIGITS)
        distance = width * np.sqrt(-2 * value)
        away = -gradient[:, theta.shape[1] :] * width**2 / distance[:, None]
        speed = np.linalg.norm(away, axis=1)
        away /= speed[:, None]
        moved = np.hstack([theta, rest - (distance / speed)[:, None] * away])
        at_zero, gradient = log_density(self.data, moved, digits)

        # Along the line, the posterior is nearly standard normal.
        log_along = -np.square((rest * away).sum(axis=1)) / 2 - _LOG_ROOT_2_PI - np.log(speed)
        # A few draws lie beyond 0, and for them `away` points away from the others.
        rise = (gradient[:, theta.shape[1] :] * away).sum(axis=1) * np.sign(away @ away.sum(axis=0))
        log_reaches = np.log(speed) + log_ndtr(-rise) + rise**2 / 2 + _LOG_ROOT_2_PI
        return at_zero - at_start + log_jacobian + log_along, log_reaches

    def _towards(self, null: Sketch, whitened: Floats) -> tuple[Floats, Floats]:
        """From each coordinate's quantile in the fit's sketch to the same in the null's; and the
        log Jacobian. A mirrored SD keeps its sign, and so correlations stay as they are."""
        full, coordinates = self.approximation.sketch, self.approximation.system.coordinates
        centers = np.array([full.centers, null.centers])
        widths = np.array([full.widths, null.widths])
        correlations = slice(len(coordinates.units), len(coordinates.places))
        centers[1, correlations] = full.centers[correlations]
        widths[1, correlations] = full.widths[correlations]
        mirrored = np.pad(coordinates.mirrored, (0, len(full.centers) - len(coordinates.units)))
        # A mirrored SD's normal distribution is cut off at 0.
        log_masses = np.where(mirrored, log_ndtr(centers / widths), 0)

        origin, scale = self.data["theta_center"], self.data["theta_scale"]
        theta = origin + scale * whitened
        sign = np.where(mirrored, np.sign(theta), 1)
        before = (sign * theta - centers[0]) / widths[0]
        after = -ndtri_exp(log_ndtr(-before) + log_masses[1] - log_masses[0])
        log_slopes = (after**2 - before**2) / 2 + np.diff(np.log(widths) + log_masses, axis=0)
        return (sign * (centers[1] + widths[1] * after) - origin) / scale, log_slopes.sum(axis=1)


def _log_mean(logs: Floats) -> tuple[float, float]:
    """Of the weights along a chain, with its Monte Carlo error. NaN counts as no weight."""
    peak = np.fmax.reduce(logs)
    weights = np.fmax(np.exp(logs - peak), 0)
    ess = min(float(array_stats.ess(weights[None], method="mean")), len(weights))
    return float(peak + np.log(weights.mean())), weights.std() / weights.mean() / math.sqrt(ess)
