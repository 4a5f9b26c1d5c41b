"""The probit link, whose latent noise is standard normal, as in signal detection theory."""

import numpy as np

from prestudy.families import special
from prestudy.families.links import ChanceLink

PROBIT = ChanceLink(
    "probit",
    apply=lambda chance: special.ndtri(chance),
    inverse=lambda linear: special.ndtr(linear),
    slope=lambda linear: np.exp(-(linear**2) / 2) / np.sqrt(2 * np.pi),
    units="probit units",
    latent_sd=1.0,
    log_odds=lambda linear: special.log_ndtr(linear) - special.log_ndtr(-linear),
    log_chance=lambda math, linear: math.log_normal_cdf(linear),
    stan_number=2,
)
