"""The functions that a family's log density and its derivatives may call, compiled."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from prestudy.numerics import elementary
from prestudy.numerics.elementary import exp, log, log1p, logistic, softplus
from prestudy.numerics.jit import inlined

__all__ = [
    "exp",
    "inverse_mills",
    "log",
    "log1p",
    "log_factorial",
    "log_normal_cdf",
    "log_rising",
    "log_rising_slope",
    "logistic",
    "side",
    "softplus",
]

_ROOT_2_PI = math.sqrt(2 * math.pi)
# In t = 1 / (1 + x / this), the normal tail over its density is t times a very smooth function.
_HALF_WAY = 5.0
_TAIL = np.array(
    Chebyshev.interpolate(lambda u: erfcx(_HALF_WAY * (1 - u) / (1 + u) / 2**0.5) / (1 + u), 20)
    .convert(kind=Polynomial)
    .coef[::-1]
)


@inlined
def _scaled_tail(x: float) -> float:
    """P(Z > x) exp(x² / 2), for x from 0 up."""
    t, series = 1 / (1 + x / _HALF_WAY), 0.0
    for at in range(len(_TAIL)):
        series = series * (2 * t - 1) + _TAIL[at]
    return t * series


@inlined
def log_normal_cdf(x: float) -> float:
    tail = _scaled_tail(abs(x))
    above = tail * exp(-x * x / 2)
    # One logarithm serves both sides.
    found = log(tail if x < 0 else 1 - above)
    near_zero = -above * (1 + above * (0.5 + above / 3))
    return found - x * x / 2 if x < 0 else near_zero if above < 1e-4 else found


@inlined
def inverse_mills(x: float) -> float:
    """The normal density over its CDF."""
    tail, height = _scaled_tail(abs(x)), exp(-x * x / 2)
    return (1 / tail if x < 0 else height / (1 - tail * height)) / _ROOT_2_PI


@inlined
def log_rising(start: float, count: float) -> float:
    return elementary.log_rising(start, count)[0]


@inlined
def log_rising_slope(start: float, count: float) -> float:
    return elementary.log_rising(start, count)[1]


@inlined
def log_factorial(count: float) -> float:
    return math.lgamma(count + 1)


@inlined
def side(x: float) -> float:
    """Its sign, and never 0."""
    return -1.0 if x < 0 else 1.0
