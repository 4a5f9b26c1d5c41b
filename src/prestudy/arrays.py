"""The types of arrays, and the few functions of them that every layer needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]


def sum_by(codes: Integers, values: Floats, size: int = 0) -> Floats:
    """The sum of the values for each of the codes 0, 1, 2, ..."""
    return np.bincount(codes, values, size).astype(float, copy=False)


def inv_logit(log_odds: Any) -> Any:
    return np.exp(-np.logaddexp(0.0, -log_odds))


def logit(probability: Any) -> Any:
    return np.log(probability) - np.log1p(-probability)
