"""What a link declares, and brms's default ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from prestudy.arrays import Floats, inv_logit, logit


@dataclass(frozen=True)
class Link:
    name: str
    # From a mean to the linear predictor; back; and the slope of the way back.
    apply: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    # What exp() of a coefficient is, if anything.
    ratio_name: str = ""
    # Those of the linear predictor, unless they are the response's own.
    units: str = ""

    @property
    def is_identity(self) -> bool:
        return not self.units


@dataclass(frozen=True, kw_only=True)
class ChanceLink(Link):
    """Its inverse is the CDF of a latent noise that is symmetric about 0."""

    latent_sd: float
    log_odds: Callable[[Floats], Floats]
    # The log of the inverse, of (math, linear predictor) as in a family's log density.
    log_chance: Callable[[Any, Any], Any]
    # For `stan/functions/families.stan`.
    stan_number: int


IDENTITY = Link("identity", np.asarray, np.asarray, np.ones_like)
LOG = Link("log", np.log, np.exp, np.exp, ratio_name="ratio", units="log units")
LOGIT = ChanceLink(
    "logit",
    apply=logit,
    inverse=inv_logit,
    slope=lambda linear: inv_logit(linear) * inv_logit(-linear),
    ratio_name="odds ratio",
    units="log-odds",
    latent_sd=math.pi / math.sqrt(3),
    log_odds=np.asarray,
    log_chance=lambda math, linear: -math.softplus(-linear),
    stan_number=1,
)
