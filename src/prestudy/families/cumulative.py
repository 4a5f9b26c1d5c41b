"""Ordered categories: the linear predictor plus latent noise, cut at thresholds."""

from typing import Any

import numpy as np

from prestudy.families.family import Family, Support, is_count
from prestudy.families.links import LOGIT, ChanceLink

_CATEGORIES = Support(
    "categories", "a category, numbered from 1", lambda y, _: is_count(y) & (y >= 1)
)


def cumulative(link: ChanceLink) -> Family:
    def log_density(math: Any, y: Any, linear: Any, trials: Any, below: Any, above: Any) -> Any:
        # By the noise's symmetry, from whichever tail keeps the digits.
        side = math.side((below + above) / 2 - linear)
        middle, half = -side * ((below + above) / 2 - linear), (above - below) / 2
        nearer, further = (link.log_chance(math, middle + end) for end in (half, -half))
        return nearer + math.log1p(-math.exp(further - nearer))

    return Family(
        "cumulative",
        link,
        _CATEGORIES,
        mean=lambda linear, thresholds: (
            1 + link.inverse(linear[..., None] - thresholds).sum(axis=-1)
        ),
        quantile=lambda uniforms, linear, thresholds, _: (
            1.0 + np.searchsorted(thresholds, linear + link.apply(uniforms))
        ),
        log_density=log_density,
        fast_path="cumulative" if link is LOGIT else None,
        stan_number=2,
        mean_name="mean score",
    )
