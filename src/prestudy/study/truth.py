"""Which values the parameters that generate the data may take."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from prestudy.errors import InputError, require
from prestudy.model.distributions import Distribution
from prestudy.model.model import Layout, correlation_matrix
from prestudy.model.parameters import cor_names
from prestudy.model.spelling import at_given_key, spell_keys

Truth = dict[str, float | Distribution]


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
        parameter = layout.table[name]
        if isinstance(value, Distribution):
            possible = math.isinf(parameter.kind.lower) or value.mass(*parameter.range) > 1e-6
        else:
            possible = parameter.admits(value)
        require(possible, f"{parameter.rule}, but this is {value}", name)
    fixed = {name: value for name, value in truth.items() if not isinstance(value, Distribution)}
    if clash := contradiction(fixed, layout):
        raise InputError(clash.problem, clash.key if clash.key[0] in given else ())
    return truth


def contradiction(values: Mapping[str, float], layout: Layout) -> InputError | None:
    """Why these values, which need not be all, cannot hold together."""
    for name, value in values.items():
        if not (parameter := layout.table[name]).admits(value):
            return InputError(parameter.rule, (name,))
    for lower, upper in pairwise(name for name in layout.model.threshold_names if name in values):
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
