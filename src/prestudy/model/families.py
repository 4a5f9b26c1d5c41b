"""The response families, with brms's default links."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from prestudy.errors import InputError, unknown_name
from prestudy.model.arithmetic import Floats, inv_logit, logit
from prestudy.model.counts import binomial_quantile, negbinomial_quantile, poisson_quantile

# What a family has beside its linear predictor. Functions get its values along the last axis.
Auxiliary = Literal["sigma", "shape", "thresholds"]


@dataclass(frozen=True)
class Family:
    name: str
    link: Literal["identity", "log", "logit"]
    # What a valid response is, in words and as a test of (response, trials).
    expects: str
    accepts: Callable[[Floats, Floats], Floats | np.ndarray]
    # (linear predictor, auxiliary) to the expected response; for `binomial`, of one trial.
    mean: Callable[[Floats, Floats], Floats]
    # (uniforms, linear predictor, auxiliary, trials) to a response, by inverse CDF.
    quantile: Callable[[Floats, Floats, Floats, Floats], Floats]
    # The form of its log density, in `engines/core` and in `stan/`.
    likelihood: Literal["normal", "logistic", "poisson", "negbinomial", "cumulative"]
    auxiliary: Auxiliary | None = None
    needs_trials: bool = False

    @property
    def is_normal(self) -> bool:
        """Whether the response is normal on the link scale; all other families' are whole."""
        return self.auxiliary == "sigma"

    @property
    def is_binary(self) -> bool:
        return self.likelihood == "logistic" and not self.needs_trials

    @property
    def mean_name(self) -> str:
        return {"logistic": "probability", "cumulative": "mean score"}.get(self.likelihood, "mean")

    def on_link_scale(self, response: Floats) -> Floats:
        """The response as brms transforms it for default priors; not for the logit link."""
        return np.log(np.where(response == 0, 0.1, response)) if self.link == "log" else response


def _is_count(response: Floats) -> np.ndarray:
    return (response >= 0) & (response == np.floor(response))


def _normal_quantile(uniforms: Floats, linear: Floats, sigma: Floats, _: Floats) -> Floats:
    from scipy.special import ndtri

    return linear + sigma[0] * ndtri(uniforms)


_ALL = (
    Family(
        "bernoulli",
        "logit",
        expects="0 or 1",
        accepts=lambda y, _: (y == 0) | (y == 1),
        mean=lambda linear, _: inv_logit(linear),
        quantile=lambda uniforms, linear, _, __: (linear + logit(uniforms) > 0).astype(float),
        likelihood="logistic",
    ),
    Family(
        "binomial",
        "logit",
        expects="a whole number from 0 to the row's trials",
        accepts=lambda y, trials: _is_count(y) & (y <= trials),
        mean=lambda linear, _: inv_logit(linear),
        quantile=lambda uniforms, linear, _, trials: binomial_quantile(uniforms, linear, trials),
        likelihood="logistic",
        needs_trials=True,
    ),
    Family(
        "gaussian",
        "identity",
        expects="a finite number",
        accepts=lambda y, _: np.isfinite(y),
        mean=lambda linear, _: linear,
        quantile=_normal_quantile,
        likelihood="normal",
        auxiliary="sigma",
    ),
    Family(
        "lognormal",
        "log",
        expects="above 0",
        accepts=lambda y, _: y > 0,
        mean=lambda linear, sigma: np.exp(linear + sigma[..., 0] ** 2 / 2),
        quantile=lambda *arguments: np.exp(_normal_quantile(*arguments)),
        likelihood="normal",
        auxiliary="sigma",
    ),
    Family(
        "poisson",
        "log",
        expects="a whole number from 0 to 1,000,000,000",
        accepts=lambda y, _: _is_count(y) & (y <= 1e9),
        mean=lambda linear, _: np.exp(linear),
        quantile=lambda uniforms, linear, _, __: poisson_quantile(uniforms, linear),
        likelihood="poisson",
    ),
    Family(
        "negbinomial",
        "log",
        expects="a whole number from 0 to 1,000,000,000",
        accepts=lambda y, _: _is_count(y) & (y <= 1e9),
        mean=lambda linear, _: np.exp(linear),
        quantile=lambda uniforms, linear, shape, _: negbinomial_quantile(
            uniforms, linear, shape[0]
        ),
        likelihood="negbinomial",
        auxiliary="shape",
    ),
    Family(
        "cumulative",
        "logit",
        expects="a category, numbered from 1",
        accepts=lambda y, _: _is_count(y) & (y >= 1),
        mean=lambda linear, thresholds: 1 + inv_logit(linear[..., None] - thresholds).sum(axis=-1),
        quantile=lambda uniforms, linear, thresholds, _: (
            1.0 + np.searchsorted(thresholds, linear + logit(uniforms))
        ),
        likelihood="cumulative",
        auxiliary="thresholds",
    ),
)
FAMILIES = {family.name: family for family in _ALL}


def find_family(name: str) -> Family:
    if name not in FAMILIES:
        raise InputError(unknown_name("family", name, FAMILIES))
    return FAMILIES[name]
