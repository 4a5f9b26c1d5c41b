"""Means, quantiles and Bayes factors from a posterior's draws."""

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.laplace.weighted import Weights, smoother
from prestudy.engines.record import Draws, Fit, Problem
from prestudy.inference.estimates import PROBABILITIES, Estimates, Result
from prestudy.inference.savage_dickey import with_bayes_factors

_SMOOTHING = smoother(PROBABILITIES, bandwidth=0.6, degree=3)


@np.errstate(all="ignore")
def summarize_posterior(problem: Problem, fit: Fit) -> Result:
    if not (posterior := fit.posterior):
        return Result.of(problem, fit, None)
    if posterior.shares is None:
        values = np.stack([*problem.with_estimands(posterior.values).values()])
        estimates = Estimates.of_draws(values.reshape(len(values), -1), **posterior.diagnostics)
    else:
        estimates = _of_weighted_draws(problem, posterior, posterior.shares)
    if not np.isfinite([estimates.numbers["se"], *estimates.quantiles.T]).all():
        return Result(fit.engine, "failed", "an estimand is not a finite number in every draw")
    return Result.of(problem, fit, with_bayes_factors(problem, estimates, posterior.in_tail))


def _of_weighted_draws(problem: Problem, posterior: Draws, shares: Floats) -> Estimates:
    named = problem.with_estimands(posterior.values)
    rows: dict[str, Floats] = {}
    for merged in (shares, shares.sum(axis=1, keepdims=True)):
        names = [name for name, values in named.items() if values.shape == merged.shape]
        weights = Weights(merged.ravel())
        values = np.array([named[name] for name in names]).reshape(-1, merged.size)
        if not np.isfinite(values).all():
            # Far out, where a draw has no weight, it may also have overflowed.
            values[:, weights.shares < 1e-12] = values[:, [weights.shares.argmax()]]
        found = np.column_stack([*weights.moments(values), weights.quantiles(values, _SMOOTHING)])
        rows |= dict(zip(names, found, strict=True))
    table = np.array([rows[name] for name in named])
    moments = {"estimate": table[:, 0], "se": table[:, 1]}
    return Estimates(moments | {**posterior.diagnostics}, table[:, 2:])
