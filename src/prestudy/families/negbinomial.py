"""Counts whose variance is mean + mean² / shape."""

from typing import Any

import numpy as np

from prestudy.families.counts import negbinomial_quantile
from prestudy.families.family import COUNTS, Family, ParameterClass
from prestudy.families.links import LOG

_SHAPE = ParameterClass(
    "shape", "Shape", 0, default_prior=("inv_gamma", (0.4, 0.3)), start=2.0, levels_off=True
)


def _log_density(math: Any, y: Any, linear: Any, trials: Any, shape: Any) -> Any:
    log_odds = linear - math.log(shape)
    ways = math.log_rising(shape, y) - math.log_factorial(y)
    return ways + y * log_odds - (y + shape) * math.softplus(log_odds)


NEGBINOMIAL = Family(
    "negbinomial",
    LOG,
    COUNTS,
    mean=lambda linear, _: np.exp(linear),
    quantile=lambda uniforms, linear, shape, _: negbinomial_quantile(uniforms, linear, shape[0]),
    log_density=_log_density,
    parameters=(_SHAPE,),
    fast_path="negbinomial",
    variance=lambda mean, shape: mean + mean**2 / shape[0],
)
