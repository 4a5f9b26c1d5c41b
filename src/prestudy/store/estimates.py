"""What is kept of each posterior: enough to decide any goal later, without the draws."""

import hashlib
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from prestudy.engines.record import Fit
from prestudy.model.arithmetic import Floats
from prestudy.model.matrices import is_factor

_LOWER_HALF = (
    *(0.0005, 0.001, 0.0025, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05),
    *(0.055, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45),
)
PROBABILITIES = np.array([*_LOWER_HALF, 0.5, *(1 - p for p in reversed(_LOWER_HALF))])


def summarize_fit(fit: Fit, truth: Mapping[str, float]) -> list[dict[str, Any]]:
    """A row for each name in `truth`, also when the fit failed."""
    shared = {
        "divergences": fit.divergences,
        "engine": fit.engine,
        "status": fit.status,
        "reason": fit.reason,
    }
    rows = [{"parameter": name, "truth": value, **shared} for name, value in truth.items()]
    if fit.status == "failed":
        return [row | {"quantiles": np.full(len(PROBABILITIES), np.nan)} for row in rows]
    for name, row in zip(truth, rows, strict=True):
        draws = fit.draws[name]
        row |= describe_draws(draws) | vars(fit.diagnostics[name])
        row["quantiles"] = np.quantile(draws, PROBABILITIES)
    return rows


def data_digest(data: pd.DataFrame) -> str:
    """Of a data set, to 24 bits of each number: CPUs round the last of its 53 differently."""
    digest = hashlib.blake2b(digest_size=8)
    for _, column in data.items():
        values = column.cat.codes if is_factor(column) else column
        fraction, exponent = np.frexp(values.to_numpy(float))
        digest.update(
            (np.ldexp(np.round(fraction * 2**24), exponent) + 0.0).astype("<f8").tobytes()
        )
    return digest.hexdigest()


def describe_draws(draws: Floats) -> dict[str, float]:
    """As brms's `fixef()` does, with the median too."""
    lower, median, upper = np.quantile(draws, [0.025, 0.5, 0.975]).tolist()
    mean, sd = float(draws.mean()), float(draws.std(ddof=1))
    return {"estimate": mean, "se": sd, "median": median, "lower": lower, "upper": upper}


def stored_quantile(quantiles: Floats, probability: float) -> Floats:
    """From rows of stored quantiles. Between two, a normal posterior's is interpolated exactly."""
    probit = NormalDist().inv_cdf
    grid = [probit(stored) for stored in PROBABILITIES]
    position = float(np.interp(probit(probability), grid, np.arange(len(grid))))
    below = min(int(position), len(grid) - 2)
    share = position - below
    return (1 - share) * quantiles[:, below] + share * quantiles[:, below + 1]
