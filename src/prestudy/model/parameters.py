"""The one table of a model's parameters: each one's name, class and place."""

import math
from itertools import combinations
from typing import Literal, NamedTuple

from prestudy.errors import InputError
from prestudy.families.family import Family, ParameterClass
from prestudy.model.matrices import Grouping, Matrices

INTERCEPT = ParameterClass("Intercept", "Intercepts")
SLOPE = ParameterClass("b", "Slopes", default_prior=("flat", ()))
SD = ParameterClass("sd", "Standard deviations between groups", lower=0)
CORRELATION = ParameterClass(
    "cor", "Correlations of group effects", lower=-1, upper=1, default_prior=("lkj", (1.0,))
)
FIXED_CLASSES = (INTERCEPT.name, SLOPE.name)
_RULES = {"sd": "an SD cannot be negative", "cor": "a correlation lies between -1 and 1"}


class Parameter(NamedTuple):
    name: str
    kind: ParameterClass
    part: Literal["fixed", "threshold", "covariance", "family"]
    # Its number within that part; or its row and column in its grouping's covariance.
    place: tuple[int, ...]
    grouping: str = ""

    @property
    def range(self) -> tuple[float, float]:
        return self.kind.lower, self.kind.upper

    def admits(self, value: float) -> bool:
        """An SD or a correlation may lie on its bound, and a family's parameter may not."""
        lower, upper = self.range
        return lower < value < upper if self.part == "family" else lower <= value <= upper

    @property
    def rule(self) -> str:
        lower, upper = self.range
        usual = f"{self.name} must be above {lower:g}" + f" and below {upper:g}" * (
            upper < math.inf
        )
        return _RULES.get(self.kind.name, usual)


def list_parameters(
    matrices: Matrices, family: Family, thresholds: tuple[str, ...], is_centered: bool
) -> dict[str, Parameter]:
    """By name, in the order of brms's summary. Thresholds take the intercept's place."""
    listed = [Parameter(name, INTERCEPT, "threshold", (at,)) for at, name in enumerate(thresholds)]
    for at, name in enumerate(matrices.fixed.names):
        is_intercept = name == "Intercept" and is_centered
        if not (is_intercept and thresholds):
            listed.append(Parameter(name, INTERCEPT if is_intercept else SLOPE, "fixed", (at,)))
    for grouping in matrices.groupings:
        for at, name in enumerate(sd_names(grouping)):
            listed.append(Parameter(name, SD, "covariance", (at, at), grouping.name))
        for (column, row), name in cor_names(grouping).items():
            listed.append(Parameter(name, CORRELATION, "covariance", (row, column), grouping.name))
    listed += [Parameter(k.name, k, "family", (at,)) for at, k in enumerate(family.parameters)]

    table = {parameter.name: parameter for parameter in listed}
    if len(table) < len(listed):
        repeated = next(p.name for p in listed if table[p.name] is not p)
        raise InputError(f"two parameters would be called '{repeated}'; rename the variable")
    return table


def sd_names(grouping: Grouping) -> tuple[str, ...]:
    return tuple(f"sd_{grouping.name}__{name}" for name in grouping.columns.names)


def cor_names(grouping: Grouping) -> dict[tuple[int, int], str]:
    """The correlations' names by their pair of columns, the lower number first."""
    names = grouping.columns.names
    pairs = [pair for block in grouping.blocks for pair in combinations(block, 2)]
    return {
        (first, second): f"cor_{grouping.name}__{names[first]}__{names[second]}"
        for first, second in sorted(pairs, key=lambda pair: pair[::-1])
    }
