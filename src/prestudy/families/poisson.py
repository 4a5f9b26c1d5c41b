"""Counts whose variance is their mean."""

import numpy as np

from prestudy.families.counts import poisson_quantile
from prestudy.families.family import COUNTS, Family
from prestudy.families.links import LOG

POISSON = Family(
    "poisson",
    LOG,
    COUNTS,
    mean=lambda linear, _: np.exp(linear),
    quantile=lambda uniforms, linear, _, __: poisson_quantile(uniforms, linear),
    log_density=lambda math, y, linear, _: y * linear - math.exp(linear) - math.log_factorial(y),
    fast_path="poisson",
    variance=lambda mean, _: mean,
)
