"""The t-tests' Bayes factor, with any normal or Student prior (Gronau, Ly & Wagenmakers 2020).

With a = t / sqrt(df + t²), the likelihood ratio of a noncentrality c is the mean of
exp(c a X - c² / 2) over X ~ chi(df + 1). A normal prior on c integrates in closed form, and a
Student prior is a mixture of normal ones.
"""

import numpy as np
from scipy.special import gammaln, log_ndtr, logsumexp

from prestudy.arrays import Floats
from prestudy.inference.bayes.integration import log_integral
from prestudy.model.distributions import Distribution
from prestudy.model.hypotheses import SIDES, Alternative, log_prior_share, student_form


def log_bf_t(
    t: Floats, df: float, size: float, prior: Distribution, alternative: Alternative
) -> Floats:
    """`size` is n for one sample, and n1 n2 / (n1 + n2) for two."""
    prior_df, location, scale = student_form(prior)
    mean, variance = location * np.sqrt(size), scale**2 * size
    log_factors, log_weights = _mixture(
        prior_df, ((np.abs(t).max() + abs(mean)) ** 2 + 1) / variance
    )
    given = _under_normal(t, df, mean, variance * np.exp(log_factors)[:, None], SIDES[alternative])
    return logsumexp(given + log_weights[:, None], axis=0) - log_prior_share(prior, alternative)


def _mixture(prior_df: float, conflict: float) -> tuple[Floats, Floats]:
    """A trapezoid rule in the log of the inverse-gamma factor on the prior's variance."""
    if np.isinf(prior_df):
        return np.zeros(1), np.zeros(1)
    half, step = prior_df / 2, min(0.5, 0.9 / np.sqrt(prior_df))
    lowest = -np.log1p(25 / half + np.sqrt(50 / half))
    highest = np.log1p(conflict / prior_df) + np.sqrt(80 / (prior_df + 1)) + 36 / (prior_df + 1)
    logs = step * np.arange(np.floor(lowest / step), np.ceil(highest / step) + 1)
    return logs, np.log(step) + half * (np.log(half) - logs - np.exp(-logs)) - gammaln(half)


def _under_normal(t: Floats, df: float, mean: float, variance: Floats, side: int) -> Floats:
    """Not yet divided by the prior's share on that side."""
    a, chi_df, total = t / np.sqrt(df + t**2), df + 1, 1 + variance
    quadratic, linear = (1 + variance * df / (df + t**2)) / total, a * mean / total
    spread = side / np.sqrt(variance * total)

    def log_density(log_x: Floats) -> Floats:
        x = np.exp(np.minimum(log_x, 100))
        value = chi_df * log_x + x * (linear - quadratic * x / 2)
        return value + log_ndtr(spread * (mean + variance * a * x)) if side else value

    # The peak without the truncation; where that bites, it is near the null's.
    free = np.log((linear + np.sqrt(linear**2 + 4 * quadratic * chi_df)) / (2 * quadratic))
    null = np.full(free.shape, np.log(chi_df) / 2)
    start = np.where(np.greater(*log_density(np.array([free, null]))), free, null)
    integral = log_integral(log_density, start, np.full(free.shape, (2 * chi_df) ** -0.5))
    constant = (chi_df / 2 - 1) * np.log(2) + gammaln(chi_df / 2)
    return integral - constant - (np.log(total) + mean**2 / total) / 2
