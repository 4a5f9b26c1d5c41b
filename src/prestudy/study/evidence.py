"""The `test` section of a Bayes factor design."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from prestudy.arrays import Floats, inv_logit, logit
from prestudy.errors import require
from prestudy.model.distributions import Distribution
from prestudy.model.hypotheses import Alternative, log_prior_share
from prestudy.study.fields import Number, NumberOrDrawn, Prior, Section
from prestudy.study.spec import Seed, Spec

MAX_N = 10_000_000

_ON_D = ("cauchy", "student_t", "normal")
_PRIORS = {
    "t_between": _ON_D,
    "t_paired": _ON_D,
    "correlation": ("stretched_beta",),
    "ab": ("normal",),
}
_LARGEST_D = 100
_LEAST_LOG_SHARE = -200
# Of a drawn effect's distribution, the share that must be possible.
_LEAST_MASS = 0.5


class Hypotheses(Section):
    type: Literal["t_between", "t_paired", "correlation", "ab"]
    prior: Prior
    """On d, on the correlation, or on the log odds ratio."""
    alternative: Alternative = "two_sided"

    @property
    def fewest(self) -> int:
        """The smallest sample, for each group."""
        return {"correlation": 3, "ab": 1}.get(self.type, 2)

    @model_validator(mode="after")
    def _check_prior(self) -> Self:
        allowed, name = _PRIORS[self.type], self.prior.name
        cause = "a flat prior has no Bayes factor" if name == "flat" else f"cannot be {self.prior}"
        require(
            name in allowed, f"{cause}. For {self.type}, choose from: {', '.join(allowed)}", "prior"
        )
        *rest, scale = self.prior.arguments
        is_usual = 1e-4 <= scale <= 1e3 and all(abs(value) <= 1e3 for value in rest[-1:])
        require(
            is_usual, "needs a scale from 0.0001 to 1,000, and a location within 1,000", "prior"
        )
        require(
            len(rest) < 2 or 0.1 <= rest[0] <= 1e6, "needs 0.1 to 1e6 degrees of freedom", "prior"
        )
        has_side = log_prior_share(self.prior, self.alternative) > _LEAST_LOG_SHARE
        require(has_side, f"has nearly no mass on the side '{self.alternative}'", "prior")
        return self


class SimpleTest(Hypotheses):
    effect: NumberOrDrawn
    """The true one: a number, an axis, or a distribution that is drawn for each study."""
    effect_type: (
        Literal["odds_ratio", "log_odds_ratio", "relative_risk", "absolute_risk"] | None
    ) = None
    """For ab: what `effect` is."""
    baseline: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """For ab: the control group's probability; 0.5 unless stated."""

    @property
    def control_chance(self) -> float:
        return self.baseline or 0.5

    @property
    def null_effect(self) -> float:
        return float(self.effect_type in ("odds_ratio", "relative_risk"))

    @property
    def effect_range(self) -> tuple[float, float]:
        """Its ends are excluded."""
        ranges = {
            "correlation": (-1.0, 1.0),
            "odds_ratio": (0.0, math.inf),
            "log_odds_ratio": (-math.inf, math.inf),
            "relative_risk": (0.0, 1 / self.control_chance),
            "absolute_risk": (-self.control_chance, 1 - self.control_chance),
        }
        return ranges.get(self.effect_type or self.type, (-_LARGEST_D, _LARGEST_D))

    def treated_chance(self, effect: Floats) -> Floats:
        if self.effect_type in ("relative_risk", "absolute_risk"):
            control = self.control_chance
            return control * effect if self.effect_type == "relative_risk" else control + effect
        log_ratio = np.log(effect) if self.effect_type == "odds_ratio" else effect
        return inv_logit(logit(self.control_chance) + log_ratio)

    @model_validator(mode="after")
    def _check_effect(self) -> Self:
        for key in ("effect_type", "baseline"):
            require(self.type == "ab" or getattr(self, key) is None, "is for the ab test", key)
        problem = "is required: odds_ratio, log_odds_ratio, relative_risk or absolute_risk"
        require(self.type != "ab" or self.effect_type is not None, problem, "effect_type")
        lower, upper = self.effect_range
        limits = f"above {lower:g}" + f" and below {upper:g}" * math.isfinite(upper)
        if self.effect_type in ("relative_risk", "absolute_risk"):
            limits += f", or it takes the probability of {self.control_chance:g} past 0 or 1"
        limits += f". No effect is {self.null_effect:g}"
        if isinstance(self.effect, Distribution):
            is_continuous = self.effect.name not in ("poisson", "bernoulli")
            require(is_continuous, "must be drawn from a continuous distribution", "effect")
            is_mostly_possible = self.effect.mass(lower, upper) >= _LEAST_MASS
            require(is_mostly_possible, f"is mostly impossible; it must be {limits}", "effect")
        else:
            what = (self.effect_type or "effect").replace("_", " ")
            require(
                lower < self.effect < upper,
                f"the {what} is {self.effect:g}, but must be {limits}",
                "effect",
            )
        return self


class ModelTest(Section):
    type: Literal["model"]
    parameter: str
    """A slope with a proper prior."""
    alternative: Alternative = "two_sided"


class TestSpec(Section):
    """All that determines one cell's trajectories of a simple test."""

    __test__ = False

    seed: Seed
    test: SimpleTest
    looks: tuple[int, ...]
    # No model is fitted. Code that serves both kinds of spec tells them apart by this.
    fit: ClassVar[None] = None

    @property
    def rows_in_rep(self) -> float:
        """In rows of estimates, which are some twenty times the size of a trajectory's."""
        return len(self.looks) / 20


AnySpec = Spec | TestSpec


def read_spec(described: dict[str, Any]) -> AnySpec:
    return (TestSpec if "test" in described else Spec).model_validate(described)
