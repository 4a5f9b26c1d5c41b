"""Successes in one trial, or in several."""

from dataclasses import replace
from typing import Any

from prestudy.families.counts import binomial_quantile
from prestudy.families.family import Family, Support, is_count
from prestudy.families.links import LOGIT, ChanceLink

_BINARY = Support("successes", "0 or 1", lambda y, _: (y == 0) | (y == 1))
_SUCCESSES = Support(
    "successes",
    "a whole number from 0 to the row's trials",
    lambda y, trials: is_count(y) & (y <= trials),
)


def bernoulli(link: ChanceLink) -> Family:
    return Family(
        "bernoulli",
        link,
        _BINARY,
        mean=lambda linear, _: link.inverse(linear),
        quantile=lambda uniforms, linear, _, __: (linear + link.apply(uniforms) > 0).astype(float),
        log_density=lambda math, y, linear, _: link.log_chance(math, (2 * y - 1) * linear),
        fast_path="logistic" if link is LOGIT else None,
        stan_number=1,
        mean_name="probability",
    )


def binomial(link: ChanceLink) -> Family:
    def log_density(math: Any, y: Any, linear: Any, trials: Any) -> Any:
        ways = math.log_rising(trials - y + 1, y) - math.log_factorial(y)
        failures = (trials - y) * link.log_chance(math, -linear)
        return ways + y * link.log_chance(math, linear) + failures

    return replace(
        bernoulli(link),
        name="binomial",
        support=_SUCCESSES,
        quantile=lambda uniforms, linear, _, trials: binomial_quantile(
            uniforms, link.log_odds(linear), trials
        ),
        log_density=log_density,
        stan_number=4,
        needs_trials=True,
    )
