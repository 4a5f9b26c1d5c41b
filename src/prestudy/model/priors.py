"""Each parameter's prior: the user's, by name or by class, or else brms's default."""

import numpy as np

from prestudy.arrays import Floats
from prestudy.errors import InputError
from prestudy.families.family import ParameterClass
from prestudy.families.links import ChanceLink
from prestudy.model.distributions import Distribution
from prestudy.model.model import Layout
from prestudy.model.parameters import CORRELATION, INTERCEPT, cor_names
from prestudy.model.spelling import at_given_key, spell_keys

_ON_REALS = ("flat", "normal", "student_t", "cauchy")
_ON_POSITIVES = (*_ON_REALS, "exponential", "gamma", "inv_gamma", "lognormal")
# R's `mad` scales by this, so that it estimates a normal distribution's SD.
MAD_TO_SD = 1.4826
_LEAST_SCALE = 2.5


def check_priors(layout: Layout) -> dict[str, Distribution]:
    """The stated priors, under the model's own names for its parameters.

    Refuses one that names nothing in the model or does not suit its parameter. The error's key is
    the prior's own.
    """
    given, parameters = layout.model.priors, layout.parameters
    classes = {parameter.kind.name: parameter.kind for parameter in layout.table.values()}
    keys = {name: name for name in classes} | parameters
    priors = spell_keys(given, layout.matrices, keys, "class or parameter")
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
        allowed = _allowed(classes.get(key) or layout.table[key].kind)
        if prior.name not in allowed:
            raise InputError(
                f"{prior} cannot be a prior for {key}. Choose from: {', '.join(allowed)}", (key,)
            )
    for grouping in layout.matrices.groupings:
        for (first, _), name in cor_names(grouping).items():
            size = next(len(block) for block in grouping.blocks if first in block)
            if name in priors and size > 2:
                raise InputError("lkj is for a whole correlation matrix; use the key cor", (name,))


def _allowed(kind: ParameterClass) -> tuple[str, ...]:
    if kind is CORRELATION:
        return ("lkj",)
    names = _ON_POSITIVES if kind.lower >= 0 else _ON_REALS
    return tuple(name for name in names if not (name == "flat" and kind.levels_off))


def resolve_priors(layout: Layout, response: Floats) -> dict[str, Distribution]:
    """By parameter name. The intercept's prior is for centred predictors, as in brms."""
    location, scale = _location_and_scale(layout, response)

    def default(kind: ParameterClass) -> Distribution:
        on_data_scale = "student_t", (3.0, location if kind is INTERCEPT else 0.0, scale)
        return Distribution(*(kind.default_prior or on_data_scale))

    # With `0 + Intercept` there is no class of that name, and the key names the one parameter.
    return {
        name: layout.model.stated_prior(name, parameter.kind.name) or default(parameter.kind)
        for name, parameter in layout.table.items()
    }


def _location_and_scale(layout: Layout, response: Floats) -> tuple[float, float]:
    family = layout.model.family
    if isinstance(family.link, ChanceLink):
        return 0.0, _LEAST_SCALE
    values = family.on_link_scale(response)
    median = float(np.median(values))
    spread = round(MAD_TO_SD * float(np.median(np.abs(values - median))), 1)
    return round(median, 1) - float(layout.matrices.offset.mean()), max(_LEAST_SCALE, spread)
