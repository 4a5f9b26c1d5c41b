"""Outcomes that leave a parameter without a bound: constant, separated or fitted exactly."""

from collections.abc import Mapping

import numpy as np

from prestudy.arrays import Floats
from prestudy.errors import InputError
from prestudy.model.distributions import Distribution
from prestudy.model.model import Layout
from prestudy.model.parameters import FIXED_CLASSES

_NEWTON_STEPS = 15
# Residuals below this share of the outcome's size are rounding error.
_EXACT = 1e-12
_PROPER = "b: normal(0, 2.5)"


def check_outcome(layout: Layout, response: Floats, priors: Mapping[str, Distribution]) -> None:
    """Refuse a pilot's outcome that cannot be fitted, naming the cause."""
    problem = (
        constant_outcome(layout, response)
        or _exact_fit(layout, response)
        or unbounded_effect(layout, response, priors)
    )
    if problem:
        raise InputError(problem)


def unbounded_effect(
    layout: Layout, response: Floats, priors: Mapping[str, Distribution], improper: bool = False
) -> str | None:
    """Describe a separation or an exact fit, if some fixed effect has a flat prior.

    A slope that only the prior of the centred intercept or the thresholds holds back is no
    estimate, but it has a posterior. `improper` asks only for the cases that have none.
    No `priors` means maximum likelihood, which leaves out an ordinal response's unused categories.
    """
    fixed = [name for name, kind in layout.parameters.items() if kind in FIXED_CLASSES]
    flat = [name for name in fixed if priors[name].name == "flat"] if priors else fixed
    if not flat:
        return None
    if not layout.model.family.is_whole:
        return _exact_fit(layout, response)
    slopes = [name for name in flat if layout.parameters[name] == "b"]
    is_anchored = improper and slopes == flat
    if layout.model.formula.centered and not is_anchored and _all_at_one_end(layout, response):
        return constant_outcome(layout, response)
    loose = _loose_threshold(layout, response, flat) if priors else None
    if loose or not (separation := _separation(layout, response, slopes, is_anchored)):
        return loose
    if not priors:
        return f"{separation}. Use the stan or laplace engine, with a prior such as {_PROPER}"
    return f"{separation} under a flat prior. Use a proper prior, such as {_PROPER}"


def constant_outcome(layout: Layout, response: Floats) -> str | None:
    # The same count of successes in every row still says what the probability is.
    if layout.model.family.needs_trials and response.any():
        if (response < layout.trials).any():
            return None
        value = "equals the number of trials"
    elif (response != response[0]).any():
        return None
    else:
        value = f"is {response[0]:g}"
    name = layout.model.formula.response
    return f"the outcome is constant: '{name}' {value} in every row, so it shows no effect"


def _exact_fit(layout: Layout, response: Floats) -> str | None:
    family, columns = layout.model.family, layout.matrices.fixed.values
    if family.is_whole:
        return None
    target = family.on_link_scale(response) - layout.matrices.offset
    scaled = _scaled(columns)
    residuals = target - scaled @ np.linalg.lstsq(scaled, target)[0]
    if np.linalg.norm(residuals) > _EXACT * np.linalg.norm(target):
        return None
    return (
        f"the fixed effects fit '{layout.model.formula.response}' exactly, which leaves nothing "
        f"to estimate {family.parameters[0].name} from. Is it computed from a predictor, or is "
        "there one row per effect?"
    )


def _all_at_one_end(layout: Layout, response: Floats) -> bool:
    if layout.model.is_ordinal:
        return bool(np.ptp(response) == 0)
    return not response.any() or bool((response == _highest(layout)).all())


def _highest(layout: Layout) -> Floats | float:
    """Of a response that is counts or successes."""
    return layout.trials if layout.model.family.support.kind == "successes" else np.inf


def _loose_threshold(layout: Layout, response: Floats, flat: list[str]) -> str | None:
    model = layout.model
    if not model.is_ordinal:
        return None
    ends = ((1, model.auxiliary_names[0]), (model.categories, model.auxiliary_names[-1]))
    for category, name in ends:
        if name in flat and category not in response:
            return (
                f"category {category} of '{model.formula.response}' never occurs, so nothing "
                f"bounds '{name}' under a flat prior. Use a proper one, as Intercept: normal(0, 5)"
            )
    return None


def _separation(
    layout: Layout, response: Floats, slopes: list[str], is_anchored: bool
) -> str | None:
    if not slopes:
        return None
    fixed = layout.matrices.fixed
    columns = fixed.values[:, [fixed.names.index(name) for name in slopes]]
    if layout.model.formula.centered:
        columns = columns - columns.mean(axis=0)
    margins = _margins(layout, response, _scaled(columns))
    if is_anchored:
        margins = margins[:, : len(slopes)]
    if _surely_overlap(margins):
        return None
    names = [f"'{slopes[at]}'" for at in _separating_columns(margins, len(slopes))]
    if not names:
        return None
    return (
        f"separation: {' with '.join(names)} predicts '{layout.model.formula.response}' without "
        "error in some or all rows, so nothing bounds the effect"
    )


def _scaled(columns: Floats) -> Floats:
    sizes = np.abs(columns).max(axis=0)
    return columns / np.where(sizes > 0, sizes, 1)


def _margins(layout: Layout, response: Floats, slopes: Floats) -> Floats:
    """A matrix M such that no row's likelihood falls along a direction d if M d >= 0.

    Its columns are the slopes, then the intercept or the thresholds between used categories.
    """
    if layout.model.is_ordinal:
        used, rank = np.unique(response, return_inverse=True)
        thresholds = np.eye(len(used) - 1)
        above, below = rank > 0, rank < len(used) - 1
        return np.block(
            [
                [slopes[above], -thresholds[rank[above] - 1]],
                [-slopes[below], thresholds[rank[below]]],
            ]
        )
    if layout.model.formula.centered:
        slopes = np.column_stack([slopes, np.ones(len(slopes))])
    return np.vstack([slopes[response > 0], -slopes[response < _highest(layout)]])


def _surely_overlap(margins: Floats) -> bool:
    """Look for positive weights w with M'w = 0, which rule separation out (Stiemke's lemma).

    Each Newton step of a logistic regression gives weights with M'w = 0, and they are all
    positive well before it converges.
    """
    linear = np.zeros(len(margins))
    for _ in range(_NEWTON_STEPS):
        miss = 1 / (1 + np.exp(np.minimum(linear, 500)))
        information = (margins.T * (miss * (1 - miss))) @ margins
        if np.linalg.cond(information) > 1e12:
            return False
        change = margins @ np.linalg.solve(information, miss @ margins)
        # The weights are miss * (1 - (1 - miss) * change); 0.9 leaves room for rounding.
        if ((1 - miss) * change).max() < 0.9:
            return True
        linear += change
    return False


def _separating_columns(margins: Floats, slopes: int) -> list[int]:
    """The slopes in the sparsest direction d with M d >= 0 and M d != 0, if there is one."""
    from scipy.optimize import linprog

    if not len(margins):
        return []
    distinct = np.unique(margins, axis=0)
    # d is the difference of two non-negative vectors, which makes its size linear.
    split = np.hstack([distinct, -distinct])
    cost = np.tile(np.arange(margins.shape[1]) < slopes, 2).astype(float)
    solution = linprog(cost, -split, np.zeros(len(split)), split.mean(axis=0)[None], [1.0])
    if not solution.success:
        return []
    sizes = solution.x.reshape(2, -1).sum(axis=0)[:slopes]
    return np.flatnonzero(sizes > 1e-6 * sizes.max()).tolist()
