"""Fit one data set: sketch the posterior, draw from the sketch, and correct it by weights."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.laplace.ladder import Choice
from prestudy.engines.laplace.numbers import MOST_POINTS, is_exact, random_rule
from prestudy.engines.laplace.proposal import Proposal
from prestudy.engines.laplace.reach import ApproximationError, check_reach
from prestudy.engines.laplace.sampler import Sample, Sampler
from prestudy.engines.laplace.weighted import Weights, smoother
from prestudy.engines.laplace.zero import density_at_zero
from prestudy.engines.record import PROBABILITIES, STORED_EFFECTS, AtZero, Estimates, Fit, Problem
from prestudy.engines.savage_dickey import InTail, with_bayes_factors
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
_SMOOTHING = smoother(PROBABILITIES, bandwidth=0.6, degree=3)


def fit_with_laplace(problem: Problem, seed: int) -> Fit:
    try:
        with np.errstate(all="ignore"):
            sampler = Sampler.of(problem, seed)
            sample = _sample(sampler, _NEEDED_FOR_A_PILOT if problem.keep_effects else _NEEDED)
            estimates = _summarize(sampler, sample)
            check_reach(sampler, estimates)
            in_tail = partial(density_at_zero, sampler, sample)
            fit = Fit(_ENGINE, "ok", "", with_bayes_factors(problem, estimates, in_tail))
            return _with_draws(fit, sampler, sample) if problem.keep_effects else fit
    except np.linalg.LinAlgError as error:
        raise ApproximationError("the Gaussian approximation is singular") from error


def densities_at_zero(problem: Problem, seed: int) -> InTail:
    """For a posterior that NUTS has sampled: its draws do not reach far enough into the tails."""

    @cache
    def sampled() -> tuple[Sampler, Sample]:
        sampler = Sampler.of(replace(problem, keep_effects=False), seed)
        return sampler, _sample(sampler, _NEEDED, is_strict=False)

    def in_tail(slope: int, negligible: float) -> AtZero | None:
        with suppress(ApproximationError, np.linalg.LinAlgError), np.errstate(all="ignore"):
            return density_at_zero(*sampled(), slope, negligible)
        return None

    return in_tail


def _sample(sampler: Sampler, needed: int, is_strict: bool = True) -> Sample:
    """A Bayes factor needs less than an interval does, and states its own error."""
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
    choice = Choice(sampler, rung=int(sampler.leaf_width == 1))
    sample = sampler.draw(proposal, count, choice.rule)
    if not sample.weights.ess >= 1:
        raise ApproximationError("the posterior cannot be computed where the draws fell")
    choice = choice.checked(sample)

    heavy_tails, drift = 0, sampler.drift(sample)
    # Where the sketch drifts, its widths are off too, and the tails need more points.
    needed *= 3 if drift and drift.miss > _MOST_MISS else 1
    for attempt in range(_MOST_ROUNDS if is_strict else 2):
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
        if (heavy_tails := heavy_tails + 1) == 2 or not is_strict:
            break
    if not is_strict and sample.weights.ess > 1:
        return sample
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


def _summarize(sampler: Sampler, sample: Sample) -> Estimates:
    problem, others = sampler.posterior.problem, sampler.others(sample.weighed)
    by_draw = sampler.effects(sample.weighed) | {n: np.repeat(v, 2) for n, v in others.items()}
    by_draw = {n: v for n, v in problem.with_estimands(by_draw).items() if n not in others}
    rows: dict[str, Floats] = {}
    for named, weights in ((by_draw, sample.draw_weights), (others, sample.weights)):
        values = np.array(list(named.values())).reshape(-1, len(weights.shares))
        if not np.isfinite(values).all():
            # Far out, where a draw has no weight, it may also have overflowed.
            values[:, weights.shares < 1e-12] = values[:, [weights.shares.argmax()]]
        found = np.column_stack([*weights.moments(values), weights.quantiles(values, _SMOOTHING)])
        rows |= dict(zip(named, found, strict=True))
    table = np.array([rows[name] for name in problem.names])
    if not np.isfinite(table).all():
        raise ApproximationError("an estimand is not a finite number in every draw")
    ess = np.full(len(table), sample.weights.ess)
    return Estimates(
        {"estimate": table[:, 0], "se": table[:, 1], "ess_bulk": ess, "ess_tail": ess}, table[:, 2:]
    )


def _with_draws(fit: Fit, sampler: Sampler, sample: Sample) -> Fit:
    """Equally weighted ones, each with all its group effects."""
    size, structure = len(sampler.sketch.x), sampler.posterior.structure
    count = int(np.clip(STORED_EFFECTS // size // LANES * LANES, 8 * LANES, _PILOT_DRAWS))
    points, normals = sample.resample(count, sampler.generator)
    if sampler.is_normal:
        normals = np.hstack([normals, sampler.generator.standard_normal((count, size))])
    weighed = sampler.weigh(points, normals, random_rule(sampler.leaf_width, 64, 0.5), True)
    named = sampler.posterior.problem.with_estimands(
        sampler.effects(weighed) | sampler.others(weighed)
    )
    draws = {name: values[None] for name, values in named.items()}
    return replace(fit, draws=draws, effects=structure.arrangement.effects(weighed.unknowns))
