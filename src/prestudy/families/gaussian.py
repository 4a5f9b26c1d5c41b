"""A normal response."""

from typing import Any

from prestudy.families import special
from prestudy.families.family import REALS, SIGMA, Family
from prestudy.families.links import IDENTITY


def _log_density(math: Any, y: Any, linear: Any, trials: Any, sigma: Any) -> Any:
    return -(((y - linear) / sigma) ** 2) / 2 - math.log(sigma) - math.log(2 * math.pi) / 2


GAUSSIAN = Family(
    "gaussian",
    IDENTITY,
    REALS,
    mean=lambda linear, _: linear,
    quantile=lambda uniforms, linear, sigma, _: linear + sigma[0] * special.ndtri(uniforms),
    log_density=_log_density,
    parameters=(SIGMA,),
    fast_path="normal",
    residual_sd=lambda sigma: sigma[0],
    is_symmetric=True,
)
