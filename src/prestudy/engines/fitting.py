"""The one way into the engines."""

from pathlib import Path

from prestudy.engines.record import Fit, Problem
from prestudy.engines.stan.engine import fit_with_stan
from prestudy.model.outcome import improper_posterior
from prestudy.study.spec import FitSettings


def fit_problem(problem: Problem, settings: FitSettings, seed: int, program: Path) -> Fit:
    """`program` is the compiled Stan program."""
    if cause := improper_posterior(problem.layout, problem.response, problem.priors):
        return Fit(settings.engine, "failed", cause)
    return fit_with_stan(problem, settings, seed, program)
