"""Fit one data set: sketch the posterior, sample, and try once more if the result is doubtful."""

from dataclasses import replace
from typing import Any

import numpy as np

from prestudy.engines.posterior import Posterior
from prestudy.engines.record import Estimates, Fit, Problem
from prestudy.engines.stan.approximation import Approximation, approximate
from prestudy.engines.stan.data import group_effects, named_draws, stan_data
from prestudy.engines.stan.diagnostics import diagnose, doubt
from prestudy.engines.stan.sampler import Output, Run, SamplingError, sample
from prestudy.engines.stan.system import System
from prestudy.study.spec import FitSettings

_ENGINE = "stan"
_FULL_DEPTH = 10
_ROUGHLY_MIXED = 1.05
# Where rows' linear predictors are less sure than this, the whitening is rougher and paths longer.
_NEARLY_GAUSSIAN_SPREAD = 0.8


def fit_with_stan(problem: Problem, settings: FitSettings, seed: int) -> Fit:
    """A fault of the data gives a failed fit; a fault of the machine raises."""
    system = System(Posterior(problem))
    prepared = _prepare(system, scan=True) or _prepare(system, scan=False)
    if prepared is None:
        return Fit(_ENGINE, "failed", "the data and priors leave the fixed effects undetermined")
    approximation, data = prepared
    run = _usual_run(settings, approximation)
    first = _attempt(approximation, data, run, seed)
    if first.status == "ok":
        return first
    second = _attempt(approximation, data, _safer(run, first), seed + 1)
    return replace(second if second.draws or not first.draws else first, attempts=2)


def _prepare(system: System, scan: bool) -> tuple[Approximation, dict[str, Any]] | None:
    try:
        with np.errstate(all="ignore"):
            approximation = approximate(system, scan)
            data = stan_data(approximation)
    except np.linalg.LinAlgError:
        return None
    is_finite = all(np.isfinite(value).all() for value in data.values())
    return (approximation, data) if is_finite and all(data["theta_scale"]) else None


def _attempt(approximation: Approximation, data: dict[str, Any], run: Run, seed: int) -> Fit:
    try:
        return _judge(approximation, sample(data, run, seed))
    except SamplingError as error:
        return Fit(_ENGINE, "failed", str(error))


def _usual_run(settings: FitSettings, approximation: Approximation) -> Run:
    is_careful = settings.adapt_delta > FitSettings().adapt_delta
    depth = _FULL_DEPTH if is_careful else _sufficient_depth(approximation)
    return Run(settings.chains, settings.warmup, settings.draws, settings.adapt_delta, depth, False)


def _sufficient_depth(approximation: Approximation) -> int:
    """A whitened posterior is crossed in a time of 2.4, in steps of 1.7 / dimensions^(1/4).

    NUTS would go on to its U-turn at pi, which often doubles the work and gains nothing.
    """
    system = approximation.quadratic.system
    spans = system.spans[:-1] if system.integrates_last else system.spans
    dimensions = sum(span.stop - span.start for span in spans)
    if dimensions < 50:
        return _FULL_DEPTH
    depth = int(np.ceil(np.log2(1 + 1.4 * dimensions**0.25)))
    return depth + (not system.is_normal and approximation.spread > _NEARLY_GAUSSIAN_SPREAD)


def _safer(run: Run, doubtful: Fit) -> Run:
    """Twice the draws and longer paths; and unless the fit was merely slow, a full warm-up."""
    longer = replace(run, draws=2 * run.draws, max_depth=min(run.max_depth + 1, _FULL_DEPTH))
    has_mixed = doubtful.estimates and (doubtful.estimates.numbers["rhat"] < _ROUGHLY_MIXED).all()
    if has_mixed and not doubtful.divergences:
        return replace(longer, warmup=max(150, run.warmup), adapt_delta=max(0.85, run.adapt_delta))
    is_rough = doubtful.divergences > 0.005 * run.chains * run.draws
    adapt_delta = max(0.99 if is_rough else 0.95, (1 + run.adapt_delta) / 2)
    return Run(run.chains, max(500, run.warmup), longer.draws, adapt_delta, _FULL_DEPTH, True)


def _judge(approximation: Approximation, output: Output) -> Fit:
    system = approximation.quadratic.system
    problem = system.problem
    draws = problem.with_estimands(named_draws(approximation, output.reported))
    if undefined := [name for name, values in draws.items() if not np.isfinite(values).all()]:
        return Fit(_ENGINE, "failed", f"{undefined[0]} is not a finite number in every draw")
    stacked = np.stack(list(draws.values()))
    diagnostics = diagnose(stacked)
    kinds = problem.layout.parameters
    focal = [name for name in draws if kinds.get(name, "b") in ("Intercept", "b")]
    reason = doubt(problem.names, diagnostics, output.divergences, focal)
    return Fit(
        _ENGINE,
        "flagged" if reason else "ok",
        reason,
        Estimates.of_draws(stacked.reshape(len(stacked), -1), **diagnostics),
        draws,
        group_effects(system, output.effects) if problem.keep_effects else {},
        output.divergences,
    )
