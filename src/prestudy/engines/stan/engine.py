"""Fit one data set: sketch the posterior, sample, and try once more if the result is doubtful."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from prestudy.engines.approximation import Approximation, approximate
from prestudy.engines.diagnostics import diagnose, doubt
from prestudy.engines.record import Fit, Problem
from prestudy.engines.stan.data import group_effects, named_draws, stan_data
from prestudy.engines.stan.sampler import Output, Run, SamplingError, sample
from prestudy.engines.system import System
from prestudy.study.spec import FitSettings

_ENGINE = "stan"
_FULL_DEPTH = 10
# Where rows' linear predictors are less sure than this, the whitening is rougher and paths longer.
_NEARLY_GAUSSIAN_SPREAD = 0.75


def fit_with_stan(problem: Problem, settings: FitSettings, seed: int, program: Path) -> Fit:
    """A fault of the data gives a failed fit; a fault of the machine raises."""
    try:
        with np.errstate(all="ignore"):
            approximation = approximate(System(problem))
            data = stan_data(approximation)
    except np.linalg.LinAlgError:
        return Fit(_ENGINE, "failed", "the data and priors do not determine the fixed effects")
    usual = _usual_run(settings, approximation)
    fit = Fit(_ENGINE, "failed")
    for attempt, run in enumerate((usual, _safer(usual)), start=1):
        try:
            fit = _judge(approximation, sample(program, data, run, seed + attempt))
        except SamplingError as error:
            fit = replace(fit, reason=fit.reason or str(error))
        if fit.status == "ok":
            break
    return replace(fit, attempts=attempt)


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


def _safer(run: Run) -> Run:
    adapt_delta = max(0.95, (1 + run.adapt_delta) / 2)
    return Run(run.chains, max(500, run.warmup), 2 * run.draws, adapt_delta, _FULL_DEPTH, True)


def _judge(approximation: Approximation, output: Output) -> Fit:
    system = approximation.quadratic.system
    problem = system.problem
    draws = named_draws(approximation, output.reported)
    draws |= {name: estimand(draws) for name, estimand in problem.estimands.items()}
    if undefined := [name for name, values in draws.items() if not np.isfinite(values).all()]:
        return Fit(_ENGINE, "failed", f"{undefined[0]} is not a finite number in every draw")
    diagnostics = diagnose(draws)
    kinds = problem.layout.parameters
    focal = [name for name in draws if kinds.get(name, "b") in ("Intercept", "b")]
    reason = doubt(diagnostics, output.divergences, focal)
    return Fit(
        _ENGINE,
        "flagged" if reason else "ok",
        reason,
        draws,
        diagnostics,
        output.divergences,
        effects=group_effects(system, output.effects) if problem.keep_effects else {},
    )
