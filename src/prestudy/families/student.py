"""Student's t about the linear predictor: a continuous response with outliers."""

from dataclasses import replace
from typing import Any

import numpy as np

from prestudy.arrays import Floats
from prestudy.families import special
from prestudy.families.family import REALS, SIGMA, Family, ParameterClass
from prestudy.families.links import IDENTITY

_SCALE = replace(SIGMA, label="Residual scale", start=0.8)
_NU = ParameterClass(
    "nu", "Degrees of freedom", 1, default_prior=("gamma", (2.0, 0.1)), start=6.0, levels_off=True
)


def _log_density(math: Any, y: Any, linear: Any, trials: Any, sigma: Any, nu: Any) -> Any:
    constant = math.log_rising(nu / 2, 0.5) - math.log(sigma) - math.log(math.pi * nu) / 2
    return constant - (nu + 1) / 2 * math.log1p((y - linear) ** 2 / (nu * sigma**2))


def _quantile(uniforms: Floats, linear: Floats, auxiliary: Floats, _: Floats) -> Floats:
    sigma, nu = auxiliary
    return linear + sigma * special.stdtrit(nu, uniforms)


def _residual_sd(auxiliary: Floats) -> float:
    sigma, nu = auxiliary
    return float(sigma * np.sqrt(nu / (nu - 2))) if nu > 2 else np.inf


def _row_information(auxiliary: Floats) -> float:
    sigma, nu = auxiliary
    return float((nu + 1) / (nu + 3) / sigma**2)


STUDENT = Family(
    "student",
    IDENTITY,
    REALS,
    mean=lambda linear, _: linear,
    quantile=_quantile,
    log_density=_log_density,
    parameters=(_SCALE, _NU),
    residual_sd=_residual_sd,
    row_information=_row_information,
    is_symmetric=True,
    stan_number=3,
)
