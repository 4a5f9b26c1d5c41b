"""A response whose log is normal."""

import numpy as np

from prestudy.families.family import SIGMA, Family, Support
from prestudy.families.gaussian import GAUSSIAN
from prestudy.families.links import LOG

LOGNORMAL = Family(
    "lognormal",
    LOG,
    Support("continuous", "above 0", lambda y, _: y > 0),
    mean=lambda linear, sigma: np.exp(linear + sigma[..., 0] ** 2 / 2),
    quantile=lambda *arguments: np.exp(GAUSSIAN.quantile(*arguments)),
    log_density=lambda math, y, *rest: GAUSSIAN.log_density(math, math.log(y), *rest) - math.log(y),
    parameters=(SIGMA,),
    fast_path="normal",
    residual_sd=GAUSSIAN.residual_sd,
    is_symmetric=True,
)
