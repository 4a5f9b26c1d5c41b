"""The types of arrays, and the few functions of them that every layer needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]


def sum_by(codes: Integers, values: Floats, size: int = 0) -> Floats:
    """The sum of the values for each of the codes 0, 1, 2, ..."""
    return np.bincount(codes, values, size).astype(float, copy=False)


def products_by(codes: Integers, left: Floats, right: Floats) -> Floats:
    """For each code, `left.T @ right` over its rows."""
    sums = np.array([[sum_by(codes, one * other) for other in right.T] for one in left.T])
    return sums.transpose(2, 0, 1)


def inv_logit(log_odds: Any) -> Any:
    return np.exp(-np.logaddexp(0.0, -log_odds))


def logit(probability: Any) -> Any:
    return np.log(probability) - np.log1p(-probability)
