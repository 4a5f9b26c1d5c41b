"""What a family declares. Nothing else in the package knows one by name."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from prestudy.arrays import Floats
from prestudy.families.links import LOG, ChanceLink, Link

# The likelihoods that have hand-written kernels on merged rows; see `engines/terms.py`.
FastPath = Literal["normal", "logistic", "poisson", "negbinomial", "cumulative"]


@dataclass(frozen=True)
class ParameterClass:
    """One of brms's classes, which are also the keys of priors. A family's parameter is its own."""

    name: str
    label: str = ""
    lower: float = -math.inf
    upper: float = math.inf
    # A name and arguments; None for brms's Student t on the scale of the data.
    default_prior: tuple[str, tuple[float, ...]] | None = None
    # Where a fit starts. That of a scale is a multiple of the least-squares residuals' SD.
    start: float = 1.0
    # Whether it is the scale of the noise about the linear predictor.
    is_scale: bool = False
    # Whether the likelihood tends to another family's as it grows, so that only a prior bounds it.
    # Such a parameter comes last, and a scale first.
    levels_off: bool = False


SIGMA = ParameterClass("sigma", "Residual standard deviation", lower=0, is_scale=True)


@dataclass(frozen=True)
class Support:
    """The valid responses."""

    # For `successes` the highest is the row's trials; `categories` are ordered, and start at 1.
    kind: Literal["continuous", "counts", "successes", "categories"]
    expects: str
    # A test of (response, trials).
    accepts: Callable[[Floats, Floats], np.ndarray]


def is_count(response: Floats) -> np.ndarray:
    return (response >= 0) & (response == np.floor(response))


REALS = Support("continuous", "a finite number", lambda y, _: np.isfinite(y))
COUNTS = Support(
    "counts", "a whole number from 0 to 1,000,000,000", lambda y, _: is_count(y) & (y <= 1e9)
)


@dataclass(frozen=True, eq=False)
class Family:
    """Its functions get the `auxiliary` values, its parameters or thresholds, along a last axis."""

    name: str
    link: Link
    support: Support
    # (linear predictor, auxiliary) to the expected response; with trials, that of one trial.
    mean: Callable[[Floats, Floats], Floats]
    # (uniforms, linear predictor, auxiliary, trials) to a response, by inverse CDF.
    quantile: Callable[[Floats, Floats, Floats, Floats], Floats]
    # Of (math, response, linear predictor, trials, *parameters), on symbols. `math` has the
    # functions in `numerics/symbolic.py`. For categories, the parameters are the two thresholds.
    log_density: Callable[..., Any]
    parameters: tuple[ParameterClass, ...] = ()
    # One of these two says how Stan finds it: the second is for `stan/functions/families.stan`.
    fast_path: FastPath | None = None
    stan_number: int = 0
    needs_trials: bool = False
    mean_name: str = "mean"
    # Where the response has a scale: its noise's SD, of the auxiliary values; infinite if none.
    residual_sd: Callable[[Floats], float] | None = None
    # Fisher's, about the linear predictor, of the auxiliary values. Only needed where a row's
    # curvature can be negative, so that simulated curvatures would not average to it.
    row_information: Callable[[Floats], float] | None = None
    # These two say what a fit estimates if it omits something; see `simulation/translation.py`.
    # The first is whether that noise is symmetric. The second, of (mean, auxiliary), is only for
    # a family whose score is (response - mean) / variance, as in a generalised linear model.
    is_symmetric: bool = False
    variance: Callable[[Floats, Floats], Floats] | None = None

    @property
    def is_normal(self) -> bool:
        """Whether the response is normal on the link scale."""
        return self.fast_path == "normal"

    @property
    def is_whole(self) -> bool:
        return self.support.kind != "continuous"

    @property
    def is_binary(self) -> bool:
        return self.support.kind == "successes" and not self.needs_trials

    @property
    def is_ordinal(self) -> bool:
        return self.support.kind == "categories"

    @property
    def is_multinomial(self) -> bool:
        """Whether each trial falls in a category, with chances that the link alone gives."""
        return isinstance(self.link, ChanceLink) and not self.parameters

    @property
    def has_scale(self) -> bool:
        """Whether the response, on the link scale, is the linear predictor plus noise.

        The noise's scale is then the first parameter.
        """
        return bool(self.parameters) and self.parameters[0].is_scale

    @property
    def has_outliers(self) -> bool:
        """Whether it has a scale, and noise that is not normal."""
        return self.has_scale and not self.is_normal

    def on_link_scale(self, response: Floats) -> Floats:
        """The response as brms transforms it for default priors; not for a link of chances."""
        return self.link.apply(
            np.where(response == 0, 0.1, response) if self.link is LOG else response
        )
