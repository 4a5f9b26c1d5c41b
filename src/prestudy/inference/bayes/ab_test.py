"""The A/B test's Bayes factor (Gronau, Raj & Wagenmakers 2021).

The groups' log odds are beta -+ psi / 2, with beta ~ normal(0, 1); the null has psi = 0.
"""

import numpy as np

from prestudy.arrays import Floats, logit
from prestudy.inference.bayes.integration import log_integral, softplus
from prestudy.model.distributions import Distribution
from prestudy.model.hypotheses import BOUNDS, Alternative, log_prior_share


def log_bf_ab(
    y1: Floats, y2: Floats, n1: float, n2: float, prior: Distribution, alternative: Alternative
) -> Floats:
    """Group 2 is the treated one."""
    mean, sd = prior.arguments
    first, second = (y1 + 0.5) / (n1 + 1), (y2 + 0.5) / (n2 + 1)
    weights = (n1 * first * (1 - first), n2 * second * (1 - second))

    def log_likelihood(psi: Floats) -> Floats:
        def log_density(beta: Floats) -> Floats:
            control, treated = beta - psi / 2, beta + psi / 2
            in_control = y1 * control - n1 * softplus(control)
            return in_control + y2 * treated - n2 * softplus(treated) - beta**2 / 2

        precision = sum(weights) + np.ones(psi.shape)
        score = weights[0] * (logit(first) + psi / 2) + weights[1] * (logit(second) - psi / 2)
        return log_integral(log_density, score / precision, precision**-0.5, nodes=13)

    information = 1 / (1 / weights[0] + 1 / weights[1])
    precision = information + sd**-2
    start = (information * (logit(second) - logit(first)) + mean / sd**2) / precision
    integral = log_integral(
        lambda psi: log_likelihood(psi) - ((psi - mean) / sd) ** 2 / 2,
        start,
        precision**-0.5,
        BOUNDS[alternative],
    )
    constant = np.log(sd * np.sqrt(2 * np.pi)) + log_prior_share(prior, alternative)
    return integral - constant - log_likelihood(np.zeros(y1.shape))
