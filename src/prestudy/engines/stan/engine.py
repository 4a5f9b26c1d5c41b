"""Fit one data set: sketch the posterior, sample, and try once more if the result is doubtful."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from prestudy.engines.record import Draws, Fit, Problem
from prestudy.engines.stan.approximation import Approximation, approximate
from prestudy.engines.stan.data import group_effects, named_draws, stan_data
from prestudy.engines.stan.diagnostics import diagnose, doubt
from prestudy.engines.stan.sampler import Output, Run, SamplingError, sample
from prestudy.engines.stan.system import System
from prestudy.engines.stan.zero import Tails
from prestudy.model.outcome import unbounded_effect
from prestudy.model.parameters import FIXED_CLASSES
from prestudy.study.spec import FitSettings

_ENGINE = "stan"
_FULL_DEPTH = 10
_MOST_SPEED = 1.9
# With fewer, the SDs have shapes that only NUTS can follow.
_FEW_EFFECTS = 12
_ROUGHLY_MIXED = 1.05
# Where rows' linear predictors are less sure than this, the whitening is rougher and paths longer.
_NEARLY_GAUSSIAN_SPREAD = 0.8


def fit_with_stan(problem: Problem, settings: FitSettings, seed: int) -> Fit:
    posed = (problem.layout, problem.response, problem.priors)
    separation = unbounded_effect(*posed)
    if separation and (cause := unbounded_effect(*posed, improper=True)):
        return Fit(_ENGINE, "failed", cause)
    fit = _sample(problem, settings, seed)
    # brms would report such a fit too, so it counts by its result.
    return replace(fit, status="flagged", reason=separation) if separation and fit.draws else fit


def _sample(problem: Problem, settings: FitSettings, seed: int) -> Fit:
    system = System(problem)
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
        return _judge(approximation, data, sample(data, run, seed))
    except SamplingError as error:
        return Fit(_ENGINE, "failed", str(error))


def _usual_run(settings: FitSettings, approximation: Approximation) -> Run:
    """NUTS would go on to its U-turn at a time of pi, which often doubles the work for no gain.

    Where only the few parameters are reported, they move faster than the group effects, on shorter
    paths.
    """
    run = Run(settings.chains, settings.warmup, settings.draws, settings.adapt_delta, _FULL_DEPTH)
    system = approximation.system
    dimensions = sum(span.stop - span.start for span in system.sampled_spans)
    is_rough = not system.is_normal and approximation.spread > _NEARLY_GAUSSIAN_SPREAD
    if settings.adapt_delta > FitSettings().adapt_delta:
        return run
    if not system.groupings and not is_rough:
        steps = _steps(system.n_fixed + len(approximation.sketch.centers))
        return replace(run, max_depth=math.ceil(math.log2(1 + steps)))
    if dimensions < _FEW_EFFECTS:
        return run
    steps = _steps(dimensions)
    if is_rough or system.problem.keep_effects:
        depth = math.ceil(math.log2(1 + steps)) + is_rough
        return run if dimensions < 50 else replace(run, max_depth=depth)
    depth = math.ceil(math.log2(1 + steps / _MOST_SPEED))
    speed = max(1.1 * steps / (2**depth - 1), 1.0)
    counts = [len(approximation.sketch.centers), len(system.spans) * system.n_fixed, dimensions]
    return replace(run, max_depth=depth, speeds=np.repeat([speed**0.7, speed, 1], counts))


def _steps(dimensions: int) -> float:
    """A whitened posterior is crossed in a time of 2.4, in steps of 1.7 / dimensions^(1/4)."""
    return 1.4 * dimensions**0.25


def _safer(run: Run, doubtful: Fit) -> Run:
    """Twice the draws and longer paths; and unless the fit was merely slow, a full warm-up."""
    depth = min(run.max_depth + 1, _FULL_DEPTH)
    longer = replace(run, draws=2 * run.draws, max_depth=depth, speeds=None)
    posterior = doubtful.posterior
    has_mixed = posterior and (posterior.diagnostics["rhat"] < _ROUGHLY_MIXED).all()
    if has_mixed and not doubtful.divergences:
        return replace(longer, warmup=max(150, run.warmup), adapt_delta=max(0.85, run.adapt_delta))
    is_rough = doubtful.divergences > 0.005 * run.chains * run.draws
    adapt_delta = max(0.99 if is_rough else 0.95, (1 + run.adapt_delta) / 2)
    return Run(run.chains, max(500, run.warmup), longer.draws, adapt_delta, _FULL_DEPTH, True)


def _judge(approximation: Approximation, data: dict[str, Any], output: Output) -> Fit:
    """The estimands must have mixed too."""
    system = approximation.system
    problem = system.problem
    draws = problem.with_estimands(named_draws(approximation, output.reported))
    if undefined := [name for name, values in draws.items() if not np.isfinite(values).all()]:
        return Fit(_ENGINE, "failed", f"{undefined[0]} is not a finite number in every draw")
    diagnostics = diagnose(np.stack(list(draws.values())))
    kinds = problem.layout.parameters
    focal = [name for name in draws if kinds.get(name, "b") in FIXED_CLASSES]
    reason = doubt(problem.names, diagnostics, output.divergences, focal)
    return Fit(
        _ENGINE,
        "flagged" if reason else "ok",
        reason,
        posterior=Draws(draws, None, diagnostics, Tails(approximation, data, output, draws)),
        draws=draws,
        effects=group_effects(system, output.effects) if problem.keep_effects else {},
        divergences=output.divergences,
    )
