"""The Bayes factor of each slope that has a proper prior: its prior over its posterior at 0."""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr, ndtri

from prestudy.arrays import Floats
from prestudy.engines.record import AtZero, InTail, Problem
from prestudy.inference.estimates import PROBABILITIES, Estimates
from prestudy.model.hypotheses import log_prior_density

_SCORES = ndtri(PROBABILITIES)
# Within this normal score of the median, the quantiles themselves show the density.
_BULK, _BANDWIDTH = 1.7, 0.8
# Evidence beyond this log Bayes factor needs only to stay in order.
_OVERWHELMING = 10.0


def with_bayes_factors(problem: Problem, estimates: Estimates, in_tail: InTail) -> Estimates:
    names, columns = (
        problem.layout.matrices.fixed.names,
        np.full((4, len(estimates.quantiles)), np.nan),
    )
    for row, (name, kind) in enumerate(problem.layout.parameters.items()):
        if kind != "b" or problem.priors[name].name == "flat":
            continue
        log_prior = log_prior_density(problem.priors[name], 0)
        found, score = _from_quantiles(estimates.quantiles[row], estimates.numbers["ess_bulk"][row])
        if abs(score) > _BULK:
            exact = in_tail(names.index(name), log_prior - _OVERWHELMING)
            found = exact if exact and np.isfinite(exact).all() else found._replace(error=np.inf)
        log_rest = np.log1p(-np.exp(found.log_tail))
        sides = (found.log_tail, log_rest) if found.is_positive else (log_rest, found.log_tail)
        columns[:, row] = (log_prior - found.log_density, found.error, *sides)
    keys = ("log_bf10", "log_bf10_mcse", "log_below_0", "log_above_0")
    return replace(
        estimates, numbers={**estimates.numbers, **dict(zip(keys, columns, strict=True))}
    )


def _from_quantiles(quantiles: Floats, ess: float) -> tuple[AtZero, float]:
    """And the normal score of 0. Locally, a quantile is a quadratic in its score."""
    score = float(np.interp(0, quantiles, _SCORES))
    middle, bias = np.clip(score, -2.5, 2.5), 0.0
    if abs(score) > _BULK:
        # As if the posterior were normal from there on.
        inner = np.interp(middle - np.sign(middle), _SCORES, quantiles)
        outer = np.interp(middle, _SCORES, quantiles)
        slope = abs(outer - inner)
        score = middle - outer / slope
    else:
        distances = _SCORES - middle
        roots = np.exp(-((distances / _BANDWIDTH) ** 2) / 4 - _SCORES**2 / 4)
        powers = roots[:, None] * distances[:, None] ** np.arange(4)
        squares, products = powers.T @ powers, powers.T @ (roots * quantiles)
        level, slope, _ = np.linalg.solve(squares[:3, :3], products[:3])
        # A heavy-tailed posterior's peak is smoothed away, and a cubic shows by how much.
        bias = np.linalg.solve(squares, products)[1] / slope - 1
        score -= level / slope
    log_density = -(score**2) / 2 - np.log(slope * np.sqrt(2 * np.pi))
    error = np.hypot((1 + score**2 / 2) / np.sqrt(ess), bias)
    return AtZero(log_density, error, log_ndtr(-abs(score)), score < 0), score
