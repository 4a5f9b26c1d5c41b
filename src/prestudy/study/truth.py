"""Which values the parameters that generate the data may take."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from prestudy.errors import InputError, require
from prestudy.model.distributions import Distribution
from prestudy.model.model import Layout, ParameterClass, cor_names, correlation_matrix
from prestudy.model.spelling import at_given_key, spell_keys

Truth = dict[str, float | Distribution]

_RANGES = {
    "sd": (0.0, math.inf),
    "cor": (-1.0, 1.0),
    "sigma": (0.0, math.inf),
    "shape": (0.0, math.inf),
}
_RULES = {
    "sd": "an SD cannot be negative",
    "cor": "a correlation lies between -1 and 1",
    "sigma": "sigma must be above 0",
    "shape": "the shape must be above 0",
}


def parameter_range(kind: ParameterClass) -> tuple[float, float]:
    return _RANGES.get(kind, (-math.inf, math.inf))


def complete_truth(given: Truth, layout: Layout) -> Truth:
    """Checked, in the model's order and spelling, and with unstated correlations at 0."""
    spelled = spell_keys(given, layout.matrices, layout.parameters)
    with at_given_key(given, layout.matrices):
        return _completed(spelled, layout)


def _completed(given: Truth, layout: Layout) -> Truth:
    parameters = layout.parameters
    if missing := [
        name for name, kind in parameters.items() if name not in given and kind != "cor"
    ]:
        raise InputError(
            f"missing a value for {', '.join(missing)}. "
            f"The model's parameters are: {', '.join(parameters)}"
        )
    truth = {name: given.get(name, 0.0) for name in parameters}
    for name, value in truth.items():
        kind = parameters[name]
        lower, upper = parameter_range(kind)
        if isinstance(value, Distribution):
            possible = kind not in _RANGES or value.mass(lower, upper) > 1e-6
        else:
            possible = lower <= value <= upper and not (value == 0 and kind in ("sigma", "shape"))
        require(possible, f"{_RULES.get(kind)}, but this is {value}", name)
    fixed = {name: value for name, value in truth.items() if not isinstance(value, Distribution)}
    if clash := contradiction(fixed, layout):
        raise InputError(clash.problem, clash.key if clash.key[0] in given else ())
    return truth


def contradiction(values: Mapping[str, float], layout: Layout) -> InputError | None:
    """Why these values, which need not be all, cannot hold together."""
    for name in ("sigma", "shape"):
        if layout.parameters.get(name) == name and values.get(name) == 0:
            return InputError(_RULES[name], (name,))
    if layout.model.is_ordinal:
        thresholds = [name for name in layout.model.auxiliary_names if name in values]
        for lower, upper in pairwise(thresholds):
            if values[upper] <= values[lower]:
                return InputError(f"thresholds must rise, but this is not above {lower}", (upper,))
    for grouping in layout.matrices.groupings:
        names = list(cor_names(grouping).values())
        known = len(names) > 1 and all(name in values for name in names)
        if known and np.linalg.eigvalsh(correlation_matrix(grouping, values))[0] < -1e-12:
            listed = ", ".join(f"{name} = {values[name]:g}" for name in names)
            return InputError(
                f"impossible correlation matrix (not positive semi-definite): {listed}",
                (next(name for name in names if values[name]),),
            )
    return None
