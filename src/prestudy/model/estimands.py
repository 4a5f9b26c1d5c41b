"""Named functions of the parameters, computed alike for the truth and for each posterior draw."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from prestudy.arrays import Floats
from prestudy.errors import InputError, unknown_name
from prestudy.model.arithmetic import FUNCTIONS, evaluate, evaluate_number
from prestudy.model.formula import Formula
from prestudy.model.matrices import Coding, Columns, build_columns, build_offset
from prestudy.model.model import Model
from prestudy.model.syntax import Call, Negation, Node, Operation, names_in, parse, walk

MAX_COMBINATIONS = 10_000

# The values that `mean()` averages each variable over: a factor's levels (text), a numeric
# factor's values, or a covariate's one mean.
Reference = Mapping[str, tuple[str, ...] | tuple[float, ...]]
# A variable, the values of it that one `mean()` averages over, and all its values.
_Choice = tuple[str, tuple[Any, ...], tuple[Any, ...]]


def uses_mean(text: str) -> bool:
    """Whether the estimand is for a typical unit."""
    return any(isinstance(node, Call) and node.function == "mean" for node in walk(parse(text)))


def free_names(text: str) -> tuple[str, ...]:
    """The names in an estimand that may be constants, those in the settings of `mean()` too."""
    tree = parse(text)
    settings = (
        value for node in walk(tree) if isinstance(node, Call) for _, value in node.settings
    )
    return (*names_in(tree), *(name for value in settings for name in re.findall(r"[\w.]+", value)))


@dataclass(frozen=True)
class Estimand:
    """Arithmetic on parameters and on `mean(...)`, the expected response of a typical unit."""

    text: str
    model: Model
    reference: Reference
    # Named numbers, such as a cell's axes.
    constants: Mapping[str, float] = field(default_factory=dict)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """From one number for each parameter, or from arrays of draws that have one shape."""
        return self._value(parse(self.text), values)

    @cached_property
    def inverse_link(self) -> Call | None:
        """The exp(), inv_logit() or Phi() of which this is only a shift or a multiple, if any."""
        node = parse(self.text)
        while True:
            match node:
                case Call("exp" | "inv_logit" | "Phi", (_,)):
                    return node
                case Negation(operand):
                    node = operand
                case Operation("+" | "-" | "*" | "/", left, right) if self._is_constant(right):
                    node = left
                case Operation("+" | "-" | "*", left, right) if self._is_constant(left):
                    node = right
                case _:
                    return None

    def on_link_scale(self, values: Mapping[str, Any]) -> Any:
        """The argument of `inverse_link`."""
        assert self.inverse_link
        return self._value(self.inverse_link.arguments[0], values)

    def from_link_scale(self, argument: Floats) -> Floats:
        assert self.inverse_link
        function = self.inverse_link.function
        special = {function: lambda call: FUNCTIONS[function](argument)}
        return evaluate(parse(self.text), self.constants, "parameter", special)

    def _is_constant(self, node: Node) -> bool:
        """Without a call, so that the only one left is the inverse link."""
        has_call = any(isinstance(part, Call) for part in walk(node))
        return not has_call and self.constants.keys() >= {*names_in(node)}

    def _value(self, tree: Node, values: Mapping[str, Any]) -> Any:
        special = {"mean": lambda call: self.mean_at(self._settings(call), values)}
        return evaluate(tree, {**self.constants, **values}, "parameter", special)

    def check(self, name: str, parameters: Collection[str]) -> None:
        """Refuse a name that is taken, and an expression that is unreadable or constant."""
        if name in parameters:
            raise InputError(f"'{name}' is already a parameter; give the estimand another name")
        if np.ndim(self(dict.fromkeys(parameters, np.ones(2)))) == 0:
            raise InputError(f"'{self.text}' does not depend on any parameter")

    def mean_at(self, settings: Mapping[str, str | float], values: Mapping[str, Any]) -> Any:
        """`mean()`, with these predictors set."""
        codings = tuple(self.model.codings.items())
        fixed, offsets = _rows(self.model.formula, codings, self._choices(settings))
        slopes = self.model.slopes(fixed)
        names, columns = slopes.names, slopes.values
        auxiliary = self.model.auxiliary_values(values)
        total: Any = 0.0
        for row, offset in zip(columns, offsets, strict=True):
            terms = (weight * values[name] for name, weight in zip(names, row, strict=True))
            total = total + self.model.family.mean(np.asarray(sum(terms, offset)), auxiliary)
        return total / len(offsets)

    def _settings(self, call: Call) -> dict[str, str | float]:
        if call.arguments:
            raise InputError("mean() takes settings of predictors, as in mean(group=treated)")
        settings = {name: self._setting(name, text) for name, text in call.settings}
        if len(settings) < len(call.settings):
            raise InputError("mean() sets the same predictor twice")
        return settings

    def _choices(self, settings: Mapping[str, str | float]) -> tuple[_Choice, ...]:
        formula = self.model.formula
        names = dict.fromkeys((*formula.fixed.predictors, *formula.offset_variables))
        choices = [
            (settings[name],) if name in settings else self.reference[name] for name in names
        ]
        if math.prod(map(len, choices)) > MAX_COMBINATIONS:
            raise InputError(f"mean() would average over more than {MAX_COMBINATIONS:,} conditions")
        return tuple(zip(names, choices, (self.reference[name] for name in names), strict=True))

    def _setting(self, name: str, text: str) -> str | float:
        if name not in self.reference:
            raise InputError(unknown_name("predictor", name, self.reference))
        levels = self.reference[name]
        if not isinstance(levels[0], str):
            return evaluate_number(parse(text), self.constants)
        if text not in levels:
            raise InputError(unknown_name(f"level of {name}", text, map(str, levels)))
        return text


@lru_cache(maxsize=256)
def _rows(
    formula: Formula, codings: tuple[tuple[str, Coding], ...], choices: tuple[_Choice, ...]
) -> tuple[Columns, Floats]:
    """The columns and offset of every combination. Most cells of a study have the same."""
    combinations = list(product(*(chosen for _, chosen, _ in choices)))
    grid: dict[str, Any] = {}
    for (name, _, levels), values in zip(choices, zip(*combinations, strict=True), strict=True):
        is_text = isinstance(levels[0], str)
        grid[name] = pd.Categorical(values, categories=levels) if is_text else np.array(values)
    return build_columns(formula.fixed, grid, dict(codings)), build_offset(formula, grid)
