"""What every engine is given, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.model.distributions import Distribution
from prestudy.model.estimands import Estimand
from prestudy.model.model import Layout

Status = Literal["ok", "flagged", "failed"]

# The most numbers that a fit keeps of its group effects' draws.
STORED_EFFECTS = 5_000_000

_LOWER_HALF = (
    *(0.0005, 0.001, 0.0025, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05),
    *(0.055, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45),
)
PROBABILITIES = np.array([*_LOWER_HALF, 0.5, *(1 - p for p in reversed(_LOWER_HALF))])
# Where the median and the 95% interval are among them.
NAMED_QUANTILES = {"median": len(_LOWER_HALF), "lower": 9, "upper": len(PROBABILITIES) - 10}


@dataclass(frozen=True)
class Problem:
    layout: Layout
    response: Floats
    # For every parameter, by name.
    priors: Mapping[str, Distribution]
    estimands: Mapping[str, Estimand] = field(default_factory=dict)
    # Whether to return draws of the group effects, which a study does not need.
    keep_effects: bool = False

    @property
    def names(self) -> list[str]:
        """What a fit reports, in order."""
        return [*self.layout.parameters, *self.estimands]

    def with_estimands(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """From draws of the parameters, those of all `names`."""
        ordered = {name: values[name] for name in self.layout.parameters}
        return ordered | {name: estimand(ordered) for name, estimand in self.estimands.items()}


class AtZero(NamedTuple):
    """A slope's posterior there."""

    log_density: float
    # Its Monte Carlo standard error.
    error: float
    # The mass on the side of 0 that has less.
    log_tail: float
    is_positive: bool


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
class Fit:
    engine: str
    status: Status
    # Why the fit is flagged or failed, or was handed to another engine.
    reason: str = ""
    # None if the fit failed.
    estimates: Estimates | None = None
    # Of all names, each as (chains, draws). `laplace` and `ml` make them only with `keep_effects`.
    draws: Mapping[str, Floats] = field(default_factory=dict)
    # For each grouping, (all draws, levels, columns).
    effects: Mapping[str, Floats] = field(default_factory=dict)
    divergences: int = 0
    attempts: int = 1
    # Of `ml`: whether a covariance is on the edge of what is possible, and lme4's logLik().
    singular: bool = False
    log_likelihood: float | None = None

    def without_draws(self) -> "Fit":
        return replace(self, draws={}) if self.draws else self
