"""Each parameter's prior: the user's, by name or by class, or else brms's default."""

from typing import get_args

import numpy as np

from prestudy.errors import InputError
from prestudy.model.arithmetic import Floats
from prestudy.model.distributions import Distribution
from prestudy.model.model import Layout, ParameterClass, cor_names
from prestudy.model.spelling import at_given_key, spell_keys

_ON_REALS = ("flat", "normal", "student_t", "cauchy")
_ON_POSITIVES = (*_ON_REALS, "exponential", "gamma", "inv_gamma", "lognormal")
_ALLOWED: dict[ParameterClass, tuple[str, ...]] = {
    "Intercept": _ON_REALS,
    "b": _ON_REALS,
    "sd": _ON_POSITIVES,
    "cor": ("lkj",),
    "sigma": _ON_POSITIVES,
    "shape": tuple(name for name in _ON_POSITIVES if name != "flat"),
}
# R's `mad` scales by this, so that it estimates a normal distribution's SD.
_MAD_TO_SD = 1.4826


def check_priors(layout: Layout) -> dict[str, Distribution]:
    """The stated priors, under the model's own names for its parameters.

    Refuses one that names nothing in the model or does not suit its parameter. The error's key is
    the prior's own.
    """
    given, parameters = layout.model.priors, layout.parameters
    classes = {name: name for name in get_args(ParameterClass) if name in parameters.values()}
    priors = spell_keys(given, layout.matrices, classes | parameters, "class or parameter")
    with at_given_key(given, layout.matrices):
        _check_suitable(priors, classes, layout)
    return priors


def _check_suitable(
    priors: dict[str, Distribution], classes: dict[str, ParameterClass], layout: Layout
) -> None:
    parameters = layout.parameters
    for key, prior in priors.items():
        if key in classes and parameters.get(key, key) != key:
            raise InputError(
                f"'{key}' is both a class and a predictor; rename the predictor", (key,)
            )
        allowed = _ALLOWED[classes.get(key) or parameters[key]]
        if prior.name not in allowed:
            raise InputError(
                f"{prior} cannot be a prior for {key}. Choose from: {', '.join(allowed)}", (key,)
            )
    for grouping in layout.matrices.groupings:
        for (first, _), name in cor_names(grouping).items():
            size = next(len(block) for block in grouping.blocks if first in block)
            if name in priors and size > 2:
                raise InputError("lkj is for a whole correlation matrix; use the key cor", (name,))


def resolve_priors(layout: Layout, response: Floats) -> dict[str, Distribution]:
    """By parameter name. The intercept's prior is for centred predictors, as in brms."""
    defaults = _defaults(layout, response)
    # With `0 + Intercept` there is no class of that name, and the key names the one parameter.
    return {
        name: layout.model.stated_prior(name, kind) or defaults[kind]
        for name, kind in layout.parameters.items()
    }


def _defaults(layout: Layout, response: Floats) -> dict[ParameterClass, Distribution]:
    location, scale = 0.0, 2.5
    family = layout.model.family
    if family.link != "logit":
        values = family.on_link_scale(response)
        median = float(np.median(values))
        location = round(median, 1) - float(layout.matrices.offset.mean())
        scale = max(scale, round(_MAD_TO_SD * float(np.median(np.abs(values - median))), 1))
    half_t = Distribution("student_t", (3.0, 0.0, scale))
    return {
        "Intercept": Distribution("student_t", (3.0, location, scale)),
        "b": Distribution("flat"),
        "sd": half_t,
        "cor": Distribution("lkj", (1.0,)),
        "sigma": half_t,
        "shape": Distribution("inv_gamma", (0.4, 0.3)),
    }
