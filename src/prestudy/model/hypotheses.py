"""The alternative to a null of 0: its side, and its prior there."""

import math
from typing import Literal

from prestudy.model.distributions import Distribution

Alternative = Literal["two_sided", "greater", "less"]
SIDES: dict[Alternative, int] = {"two_sided": 0, "greater": 1, "less": -1}
BOUNDS: dict[Alternative, tuple[float, float]] = {
    "two_sided": (-math.inf, math.inf),
    "greater": (0, math.inf),
    "less": (-math.inf, 0),
}


def student_form(prior: Distribution) -> tuple[float, float, float]:
    """The degrees of freedom, location and scale of a normal, Cauchy or Student prior."""
    location, scale = prior.arguments[-2:]
    freedoms = {"normal": math.inf, "cauchy": 1.0, "student_t": prior.arguments[0]}
    return freedoms[prior.name], location, scale


def log_prior_share(prior: Distribution, alternative: Alternative) -> float:
    """Of the prior's mass, on the alternative's side."""
    from scipy.special import log_ndtr, stdtr

    if alternative == "two_sided":
        return 0.0
    if prior.name == "stretched_beta":
        return math.log(0.5)
    df, location, scale = student_form(prior)
    distance = SIDES[alternative] * location / scale
    if math.isinf(df):
        return float(log_ndtr(distance))
    return math.log(share) if (share := stdtr(df, distance)) else -math.inf


def log_prior_density(prior: Distribution, value: float) -> float:
    df, location, scale = student_form(prior)
    square = ((value - location) / scale) ** 2
    if math.isinf(df):
        return -square / 2 - math.log(scale * math.sqrt(2 * math.pi))
    constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df * math.pi) / 2
    return constant - math.log(scale) - (df + 1) / 2 * math.log1p(square / df)
