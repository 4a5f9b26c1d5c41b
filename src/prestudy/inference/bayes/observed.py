"""The Bayes factor of real data."""

from typing import Any

import numpy as np

from prestudy.errors import require
from prestudy.inference.bayes.factors import log_bf
from prestudy.study.evidence import MAX_N, Hypotheses
from prestudy.study.fields import validate

_TAKES = {
    "t_between": ("n2", "statistic"),
    "t_paired": ("statistic",),
    "correlation": ("statistic",),
    "ab": ("n2", "y1", "y2"),
}


def log_bayes_factor(
    test: str,
    *,
    prior: str,
    alternative: str,
    n1: int,
    n2: int | None = None,
    statistic: Any = None,
    y1: Any = None,
    y2: Any = None,
) -> Any:
    """The natural log of BF10, for a `test` and `prior` as in a study file.

    `statistic` is t, for group 2 less group 1, or r. `y1` and `y2` are the successes of the control
    and the treated group. Each may be an array. `n2` is `n1` unless given.
    """
    require(test != "model", "a model's Bayes factors come from prestudy.fit", "test")
    posed = validate(Hypotheses, {"type": test, "prior": prior, "alternative": alternative}, {})
    given = {"n2": n2, "statistic": statistic, "y1": y1, "y2": y2}
    for name, value in given.items():
        is_absent = value is None or bool(np.isnan(np.asarray(value, float)).all())
        require(is_absent or name in _TAKES[test], f"is not for the test {test}", name)
        require(not is_absent or name not in _TAKES[test] or name == "n2", "is required", name)
        given[name] = None if is_absent else value
    sizes = {"n1": n1, "n2": n1 if given["n2"] is None else given["n2"]}
    for name, size in sizes.items():
        is_valid = np.ndim(size) == 0 and posed.fewest <= size <= MAX_N and size == round(size)
        require(is_valid, f"must be a whole number from {posed.fewest} to {MAX_N:,}", name)

    names = [name for name in _TAKES[test] if name != "n2"]
    observed = np.broadcast_arrays(*(np.asarray(given[name], float) for name in names))
    for name, values, size in zip(names, observed, sizes.values(), strict=False):
        if test == "ab":
            is_count = (values >= 0) & (values <= size) & (values == np.round(values))
            require(bool(is_count.all()), f"must be a whole number from 0 to {size:g}", name)
        limit = 1 if test == "correlation" else 1e12
        require(
            bool((np.abs(values) < limit).all()), f"must lie between {-limit:g} and {limit:g}", name
        )
    flat = [np.arctanh(v.ravel()) if test == "correlation" else v.ravel() for v in observed]
    result = log_bf(posed, float(sizes["n1"]), float(sizes["n2"]), *flat).reshape(observed[0].shape)
    return result if result.ndim else float(result)
