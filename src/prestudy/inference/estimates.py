"""What is concluded from a fit about each parameter and estimand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.record import Fit, Problem

_LOWER_HALF = (
    *(0.0005, 0.001, 0.0025, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05),
    *(0.055, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45),
)
PROBABILITIES = np.array([*_LOWER_HALF, 0.5, *(1 - p for p in reversed(_LOWER_HALF))])
# Where the median and the 95% interval are among them.
NAMED_QUANTILES = {"median": len(_LOWER_HALF), "lower": 9, "upper": len(PROBABILITIES) - 10}


@dataclass(frozen=True)
class Estimates:
    """Of each parameter and estimand."""

    # `estimate` and `se`, then what the engine has of diagnostics, tests and Bayes factors.
    numbers: Mapping[str, Floats]
    # At `PROBABILITIES`: of the posterior, or the ends of one-sided confidence intervals.
    quantiles: Floats

    @classmethod
    def of_draws(cls, draws: Floats, **more: Floats) -> "Estimates":
        """As brms's `fixef()` does, from (names, draws)."""
        moments = {"estimate": draws.mean(axis=1), "se": draws.std(axis=1, ddof=1)}
        return cls(moments | more, np.quantile(draws, PROBABILITIES, axis=1).T)

    @property
    def columns(self) -> dict[str, Floats]:
        named = {name: self.quantiles[:, at] for name, at in NAMED_QUANTILES.items()}
        return {name: self.numbers[name] for name in ("estimate", "se")} | named | {**self.numbers}


@dataclass(frozen=True)
class Result(Fit):
    """A fit with its estimates, which are None if it failed. Its `draws` include the estimands."""

    estimates: Estimates | None = None

    @classmethod
    def of(cls, problem: Problem, fit: Fit, estimates: Estimates | None) -> "Result":
        """Without the posterior, which holds on to the engine's workspace."""
        draws = problem.with_estimands(fit.draws) if fit.draws else {}
        fields: dict[str, Any] = {**vars(fit), "posterior": None, "draws": draws}
        return cls(**fields, estimates=estimates)
