"""The one way into the engines. Each is imported when first used, since that takes a second."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prestudy.engines.record import Fit, Problem
from prestudy.interrupts import deferring_interrupts
from prestudy.model.outcome import unbounded_effect
from prestudy.study.spec import FitSettings


def fit_problem(problem: Problem, settings: FitSettings, seed: int) -> Fit:
    """`stan` and `laplace` need the compiled Stan program to be there."""
    (fit,) = fit_problems([problem], settings, [seed])
    return fit


@deferring_interrupts()
def fit_problems(
    problems: Sequence[Problem], settings: FitSettings, seeds: Sequence[int]
) -> list[Fit]:
    """Data sets of one model."""
    if settings.engine == "ml":
        from prestudy.engines.ml.engine import fit_with_ml

        return fit_with_ml(problems, seeds)
    return [_posterior(own, settings, seed) for own, seed in zip(problems, seeds, strict=True)]


def _posterior(problem: Problem, settings: FitSettings, seed: int) -> Fit:
    # Cells share a replication's seed, but their fits' Monte Carlo errors should not add up.
    seed = zlib.crc32(problem.response.astype(np.float32).data, seed) % 2**31
    if settings.engine == "stan":
        return _sample(problem, settings, seed)
    from prestudy.engines.laplace.engine import fit_with_laplace
    from prestudy.engines.laplace.reach import ApproximationError

    try:
        return fit_with_laplace(problem, seed)
    except ApproximationError as error:
        fit = _sample(problem, settings, seed)
        return replace(fit, reason=fit.reason or f"handed to stan: {error}")


def _sample(problem: Problem, settings: FitSettings, seed: int) -> Fit:
    from prestudy.engines.laplace.engine import densities_at_zero
    from prestudy.engines.savage_dickey import with_bayes_factors
    from prestudy.engines.stan.engine import fit_with_stan

    posed = (problem.layout, problem.response, problem.priors)
    separation = unbounded_effect(*posed)
    if separation and (cause := unbounded_effect(*posed, improper=True)):
        return Fit("stan", "failed", cause)
    fit = fit_with_stan(problem, settings, seed)
    if fit.estimates:
        fit = replace(
            fit,
            estimates=with_bayes_factors(problem, fit.estimates, densities_at_zero(problem, seed)),
        )
    # brms would report such a fit too, so it counts by its result.
    return replace(fit, status="flagged", reason=separation) if separation and fit.draws else fit
