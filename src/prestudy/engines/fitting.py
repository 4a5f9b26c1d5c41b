"""The one way into the engines."""

from dataclasses import replace
from pathlib import Path

from prestudy.engines.record import Fit, Problem
from prestudy.engines.stan.engine import fit_with_stan
from prestudy.model.outcome import unbounded_effect
from prestudy.study.spec import FitSettings


def fit_problem(problem: Problem, settings: FitSettings, seed: int, program: Path) -> Fit:
    """`program` is the compiled Stan program."""
    posed = (problem.layout, problem.response, problem.priors)
    separation = unbounded_effect(*posed)
    if separation and (cause := unbounded_effect(*posed, improper=True)):
        return Fit(settings.engine, "failed", cause)
    fit = fit_with_stan(problem, settings, seed, program)
    # brms would report such a fit too, so it counts by its result.
    return replace(fit, status="flagged", reason=separation) if separation and fit.draws else fit
