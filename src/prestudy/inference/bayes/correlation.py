"""A correlation's Bayes factor under a stretched beta prior (Ly, Verhagen & Wagenmakers 2016)."""

import numpy as np
from scipy.special import betaln

from prestudy.arrays import Floats
from prestudy.inference.bayes.integration import log_integral, softplus
from prestudy.model.distributions import Distribution
from prestudy.model.hypotheses import BOUNDS, Alternative, log_prior_share

_STEPS = np.arange(0, 8, 0.25)


def log_bf_correlation(
    z: Floats, n: float, prior: Distribution, alternative: Alternative
) -> Floats:
    """`z` is atanh(r). The integral is over atanh(rho), of Fisher's density of r."""
    power = 2 / prior.arguments[0]
    # The density's hypergeometric factor is the mean of (2 + (1 - rho r) y²)^(-1/2) over these.
    squares = np.sinh(_STEPS) ** 2 / n
    weights = np.cosh(_STEPS) * np.exp(-(n - 1) * np.log1p(squares)) * np.where(_STEPS, 1, 0.5)
    squares, weights = squares[weights > 1e-12], weights[weights > 1e-12]

    def log_factor(gap: Floats) -> Floats:
        return np.log((2 + gap[..., None] * squares) ** -0.5 @ weights)

    def log_density(true: Floats) -> Floats:
        of_true = _log_cosh(true)
        log_gap = _log_cosh(true - z) - of_true - _log_cosh(z)
        return -(n - 1 + power) * of_true - (n - 1.5) * log_gap + log_factor(np.exp(log_gap))

    scale = np.full(z.shape, (n + power) ** -0.5)
    integral = log_integral(log_density, z * n / (n + power), scale, BOUNDS[alternative], nodes=24)
    constant = log_factor(np.ones(1)) + betaln(power / 2, 0.5)
    return integral - constant - log_prior_share(prior, alternative)


def _log_cosh(x: Floats) -> Floats:
    return softplus(2 * x) - x - np.log(2)
