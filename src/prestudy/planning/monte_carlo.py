"""Statistics over replications, each with its Monte Carlo standard error.

The formulas are those of Morris, White & Crowther (2019), but for the SD's, which here does not
assume normality. With too few replications, a result is NaN.
"""

import math

import numpy as np

from prestudy.arrays import Floats

Z_95 = 1.959963984540054
_UNKNOWN = (math.nan, math.nan)
_FEW = 5


def mean(values: Floats) -> tuple[float, float]:
    if len(values) < 2:
        return (float(values[0]), math.nan) if len(values) else _UNKNOWN
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values)))


def ratio(above: Floats, below: Floats) -> tuple[float, float]:
    """Of two means."""
    if not len(above):
        return _UNKNOWN
    value = float(above.sum() / below.sum())
    return value, mean(above - value * below)[1] / float(below.mean())


def share(holds: np.ndarray) -> tuple[float, float]:
    if not len(holds):
        return _UNKNOWN
    proportion = float(holds.mean())
    return proportion, math.sqrt(proportion * (1 - proportion) / len(holds))


def share_interval(proportion: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval, which unlike the standard error does not vanish at 0 or 1."""
    added = Z_95**2 / count
    center = (proportion + added / 2) / (1 + added)
    half = math.sqrt(added * proportion * (1 - proportion) + added**2 / 4) / (1 + added)
    return (0.0 if proportion == 0 else center - half), (1.0 if proportion == 1 else center + half)


def share_words(proportion: float, count: float) -> str:
    """A percentage with its standard error or, near 0 or 1 where that misleads, its interval."""
    error = math.sqrt(proportion * (1 - proportion) / count)
    if min(proportion, 1 - proportion) * count >= _FEW:
        digits = max(0, -math.floor(math.log10(100 * error)))
        return f"{proportion:.{digits}%} (± {100 * error:.{digits}f})"
    lower, upper = share_interval(proportion, count)
    digits = max(0, 1 - math.floor(math.log10(100 * (upper - lower))))
    ends = f"{100 * lower:.{digits}f} to {upper:.{digits}%}"
    return f"{proportion:.{digits}%} (95% interval {ends})"


def root_mean(squares: Floats) -> tuple[float, float]:
    value, error = mean(squares)
    return math.sqrt(value), error / (2 * math.sqrt(value)) if value else error


def standard_deviation(values: Floats) -> tuple[float, float]:
    if len(values) < 2:
        return _UNKNOWN
    return root_mean((values - values.mean()) ** 2 * len(values) / (len(values) - 1))


def quantile(values: Floats, probability: float) -> tuple[float, float]:
    """The error is that of the share below the quantile, times the quantile function's slope."""
    if len(values) < 2:
        return mean(values)
    error = math.sqrt(probability * (1 - probability) / len(values))
    ends = max(probability - Z_95 * error, 0), min(probability + Z_95 * error, 1)
    value, lower, upper = np.quantile(values, [probability, *ends]).tolist()
    return value, error * (upper - lower) / (ends[1] - ends[0])


def with_errors(statistics: dict[str, tuple[float, float]]) -> dict[str, float]:
    """As a table's columns."""
    columns: dict[str, float] = {}
    for name, (value, error) in statistics.items():
        columns |= {name: value, f"{name}_mcse": error}
    return columns
