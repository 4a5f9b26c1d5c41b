"""Fit one data set: sketch the posterior, draw from the sketch, and correct it by weights."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from prestudy.engines.laplace.choice import Choice
from prestudy.engines.laplace.numbers import MOST_POINTS, is_exact, random_rule
from prestudy.engines.laplace.proposal import Proposal
from prestudy.engines.laplace.reach import ApproximationError, check_reach
from prestudy.engines.laplace.sampler import Sample, Sampler
from prestudy.engines.laplace.weighted import Weights
from prestudy.engines.laplace.zero import density_at_zero
from prestudy.engines.record import STORED_EFFECTS, AtZero, Draws, Fit, Problem
from prestudy.numerics.quadrature import LANES

_ENGINE = "laplace"
_FIRST_POINTS = 128
# Effective points. They are evenly spread, and so worth several times as many random ones.
_NEEDED, _NEEDED_FOR_A_PILOT = 320, 5000
_MOST_ROUNDS = 5
_LEAST_EFFICIENCY = 0.1
# Likewise among the points in this share of the posterior, where an SD is largest.
_LEAST_EFFICIENCY_AT_TOP, _TOP = 0.25, 0.1
# For a repeated sample there: this share of its efficiency overall, or an ample one.
_NEARLY, _AMPLE = 0.7, 0.5
# For each further round that is needed: rare, large weights mean that a tail is too thin.
_WIDENING = 0.12
_MOST_PARETO_K, _FINITE_VARIANCE_K = 0.7, 0.5
# In conditional SDs of an effect.
_MOST_MISS = 0.3
# For the largest weight, in typical ones.
_HARMLESS, _LARGE = 6, 20
_MOST_DRAWN_EFFECTS = 1000
_PILOT_DRAWS = 4096


def fit_with_laplace(problem: Problem, seed: int) -> Fit:
    """It fails wherever the approximation cannot vouch for its answer."""
    try:
        with np.errstate(all="ignore"):
            sampler = Sampler.of(problem, seed)
            sample = _sample(sampler, _NEEDED_FOR_A_PILOT if problem.keep_effects else _NEEDED)
            posterior = _draws(sampler, sample)
            check_reach(sampler, posterior.values, sample.draw_weights)
            fit = Fit(_ENGINE, "ok", posterior=posterior)
            return _with_effects(fit, sampler, sample) if problem.keep_effects else fit
    except np.linalg.LinAlgError:
        return Fit(_ENGINE, "failed", "the Gaussian approximation is singular")
    except ApproximationError as error:
        return Fit(_ENGINE, "failed", str(error))


def _sample(sampler: Sampler, needed: int) -> Sample:
    sketch = sampler.sketch
    if not sketch.settled:
        raise ApproximationError("the search for the mode did not settle")
    if sampler.drawn_effects > _MOST_DRAWN_EFFECTS:
        raise ApproximationError("too many group effects cannot be integrated out")
    mirrored = sampler.posterior.coordinates.mirrored
    proposal = Proposal.from_sketch(
        sketch.centers, sketch.widths, mirrored, sampler.posterior.has_long_tail
    )
    count = _FIRST_POINTS * (1 + (len(sketch.centers) > 8))
    choice = Choice(sampler, fineness=int(sampler.leaf_width == 1))
    sample = sampler.draw(proposal, count, choice.rule)
    if not sample.weights.ess >= 1:
        raise ApproximationError("the posterior cannot be computed where the draws fell")
    choice = choice.checked(sample)

    heavy_tails, drift = 0, sampler.drift(sample)
    # Where the sketch drifts, its widths are off too, and the tails need more points.
    needed *= 3 if drift and drift.miss > _MOST_MISS else 1
    for attempt in range(_MOST_ROUNDS):
        efficiency = sample.weights.ess / count
        if not efficiency > (_LEAST_EFFICIENCY if attempt > 2 else 0):
            break
        proposal = proposal.adapted(sample.points, sample.weights, _WIDENING * max(attempt - 1, 0))
        # A new proposal does better than the last, by far the first time.
        wanted = max(needed / np.clip(1.3 * efficiency, 0.7 * (attempt == 0), 0.9), 2 * count)
        count = min(2 ** math.ceil(math.log2(min(wanted, 4 * count + needed))), MOST_POINTS)
        sample = sampler.draw(proposal, count, choice.rule, drift)
        if not sample.weights.ess >= 1:
            break
        drift, choice = sampler.drift(sample), choice.checked(sample)
        if choice.rule is not sample.rule or (drift and drift.miss > _MOST_MISS):
            continue
        if sample.weights.ess < max(min(needed, MOST_POINTS / 8), _LEAST_EFFICIENCY * count):
            continue
        if _has_light_tail(sample) and _covers_large_sds(sampler, sample, attempt):
            return sample
        # Trying on would end with a sample that merely missed the tail.
        if (heavy_tails := heavy_tails + 1) == 2:
            break
    raise ApproximationError("the importance weights are too uneven")


def _has_light_tail(sample: Sample) -> bool:
    """Among nearly equal weights Pareto k means nothing: it has no scale."""
    weights = sample.draw_weights
    largest = weights.shares.max() * weights.ess
    most_k = _MOST_PARETO_K if largest < _LARGE else _FINITE_VARIANCE_K
    return largest < _HARMLESS or weights.pareto_k() < most_k


def _covers_large_sds(sampler: Sampler, sample: Sample, attempt: int) -> bool:
    """Weights that are even on the whole may still be uneven where an SD's interval ends.

    Drawn group effects have rare, large weights there. A later sample may pass just by missing
    them, so it has to be nearly as efficient there as elsewhere.
    """
    least = _LEAST_EFFICIENCY_AT_TOP
    if attempt and (sampler.drawn_effects or not is_exact(sampler.leaf_width)):
        overall = sample.weights.ess / len(sample.weights.shares)
        least = max(least, min(_NEARLY * overall, _AMPLE))
    for coordinate in sample.points[: len(sampler.posterior.coordinates.units)]:
        shares = sample.weights.shares[np.argsort(-coordinate)]
        top = shares[: np.searchsorted(shares.cumsum(), _TOP) + 1]
        if Weights(top / top.sum()).ess < least * len(top):
            return False
    return True


def _draws(sampler: Sampler, sample: Sample) -> Draws:
    """A mirrored pair is a set, which shares all but the fixed effects."""
    values = sampler.effects(sample.weighed) | sampler.others(sample.weighed)
    pairs, ess = len(sample.log_weights), sample.weights.ess
    sizes = np.full(len(sampler.posterior.problem.names), ess)

    def in_tail(slope: int, negligible: float) -> AtZero | None:
        with suppress(np.linalg.LinAlgError):
            return density_at_zero(sampler, sample, slope, negligible)
        return None

    return Draws(
        {name: draws.reshape(pairs, -1) for name, draws in values.items()},
        sample.draw_weights.shares.reshape(pairs, 2),
        {"ess_bulk": sizes, "ess_tail": sizes},
        in_tail,
    )


def _with_effects(fit: Fit, sampler: Sampler, sample: Sample) -> Fit:
    """Equally weighted draws, each with all its group effects."""
    size, structure = len(sampler.sketch.x), sampler.posterior.structure
    count = int(np.clip(STORED_EFFECTS // size // LANES * LANES, 8 * LANES, _PILOT_DRAWS))
    points, normals = sample.resample(count, sampler.generator)
    if sampler.is_normal:
        normals = np.hstack([normals, sampler.generator.standard_normal((count, size))])
    weighed = sampler.weigh(points, normals, random_rule(sampler.leaf_width, 64, 0.5), True)
    named = sampler.effects(weighed) | sampler.others(weighed)
    draws = {name: values[None] for name, values in named.items()}
    return replace(fit, draws=draws, effects=structure.arrangement.effects(weighed.unknowns))
