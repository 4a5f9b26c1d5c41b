"""Functions of one number. Unlike the C library's, `exp` and `log` let a loop vectorise."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from prestudy.numerics.jit import compiled, inlined

_LOG_2 = math.log(2)
# Polynomials for exp(r) within half of log(2), and for log((1 + s) / (1 - s)) / s in s².
_EXP: tuple[Any, ...] = tuple(
    Chebyshev.interpolate(np.exp, 9, (-_LOG_2 / 2, _LOG_2 / 2)).convert(kind=Polynomial).coef
)
_LOG: tuple[Any, ...] = tuple(
    Chebyshev.interpolate(lambda s2: 2 * np.arctanh(s2**0.5) / s2**0.5, 5, (0, 0.03))
    .convert(kind=Polynomial)
    .coef
)
# Adding this puts a small whole number into the lowest bits of a double.
_SHIFTER = 2.0**52
_SHIFTER_BITS = 0x4330000000000000
_HALF_ROOT_2_BITS = 0x3FE6A09E667F3BCD
_STIRLING_FROM = 16


@inlined
def exp(x: float) -> float:
    """To about 1e-13, and constant beyond -708 and 709."""
    x = -708.0 if x < -708.0 else x
    x = 709.0 if x > 709.0 else x
    twos = np.floor(x * (1 / _LOG_2) + 0.5)
    r = x - twos * _LOG_2
    # In pairs (Estrin's scheme), so that few steps wait for one another.
    r2, c = r * r, _EXP
    r4 = r2 * r2
    high = (c[4] + c[5] * r) + (c[6] + c[7] * r) * r2 + (c[8] + c[9] * r) * r4
    series = (c[0] + c[1] * r) + (c[2] + c[3] * r) * r2 + high * r4
    bits = np.float64(twos + (_SHIFTER + 1023)).view(np.int64)
    return series * np.int64(bits << 52).view(np.float64)


@inlined
def log(x: float) -> float:
    """Of a positive number."""
    bits = np.float64(x).view(np.int64)
    biased = np.int64(np.uint64(bits - _HALF_ROOT_2_BITS + (1023 << 52)) >> np.uint64(52))
    fraction = np.int64(bits - ((biased - 1023) << 52)).view(np.float64)
    ratio = (fraction - 1) / (fraction + 1)
    s2, c = ratio * ratio, _LOG
    s4 = s2 * s2
    series = (c[0] + c[1] * s2) + s4 * ((c[2] + c[3] * s2) + s4 * (c[4] + c[5] * s2))
    # The floor is of a whole number; it keeps the compiler from moving the subtraction.
    twos = np.floor(np.int64(biased | _SHIFTER_BITS).view(np.float64) - (_SHIFTER + 1023))
    return twos * _LOG_2 + ratio * series if x < math.inf else x


@inlined
def log1p(x: float) -> float:
    whole = log(1 + x) if x > -1 else math.nan
    return x * (1 - x * (0.5 - x / 3)) if abs(x) < 1e-4 else whole


@inlined
def softplus(x: float) -> float:
    return log1p(exp(-abs(x))) + (x if x > 0 else 0.0)


@inlined
def logistic(x: float) -> float:
    return 1 / (1 + exp(-x))


@compiled
def log_rising(start: float, count: float) -> tuple[float, float]:
    """lgamma(start + count) - lgamma(start), and its slope in `start`, however large that is."""
    product, slope = 1.0, 0.0
    while start < _STIRLING_FROM:
        product *= start / (start + count)
        slope += count / (start * (start + count))
        start += 1
    end, growth = start + count, math.log1p(count / start)
    value = math.log(product) + (start - 0.5) * growth + count * (math.log(end) - 1)
    slope += growth + 0.5 * count / (start * end)
    for sign, inverse in ((1.0, 1 / end), (-1.0, 1 / start)):
        square = inverse * inverse
        value += sign * inverse * (1 / 12 - square * (1 / 360 - square / 1260))
        slope -= sign * square * (1 / 12 - square * (1 / 120 - square / 252))
    return value, slope
