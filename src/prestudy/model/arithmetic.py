"""Arithmetic on named numbers or arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from prestudy.arrays import inv_logit, logit
from prestudy.errors import InputError, unknown_name
from prestudy.families.probit import PROBIT
from prestudy.model.syntax import Call, Name, Negation, Node, Number, Operation

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "Phi": PROBIT.inverse,
    "abs": np.abs,
    "exp": np.exp,
    "inv_logit": inv_logit,
    "log": np.log,
    "logit": logit,
    "round": np.round,
    "sqrt": np.sqrt,
}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.float_power,
}


def evaluate(
    tree: Node,
    values: Mapping[str, Any],
    what: str,
    special: Mapping[str, Callable[[Call], Any]] | None = None,
) -> Any:
    """The tree's value, NaN or infinite where undefined.

    `what` says what the names in `values` are, for errors. `special` adds functions that read
    their own arguments.
    """
    calls = special or {}

    def value_of(node: Node) -> Any:
        match node:
            case Number(value):
                return value
            case Name(text) if text in values:
                return values[text]
            case Name(text):
                raise InputError(unknown_name(what, text, values))
            case Negation(operand):
                return np.negative(value_of(operand))
            case Operation(operator, left, right) if operator in _OPERATORS:
                return _OPERATORS[operator](value_of(left), value_of(right))
            case Operation(operator):
                raise InputError(
                    f"'{operator}' is not arithmetic; a name that holds it goes in backticks"
                )
            case Call(function) if function in calls:
                return calls[function](node)
            case Call(function, (argument,), ()) if function in FUNCTIONS:
                return FUNCTIONS[function](value_of(argument))
            case Call(function) if function in FUNCTIONS:
                raise InputError(f"{function}() takes one number")
            case _:
                raise InputError(unknown_name("function", node.function, [*FUNCTIONS, *calls]))

    with np.errstate(all="ignore"):
        return value_of(tree)


def evaluate_number(tree: Node, axes: Mapping[str, Any]) -> float:
    """One finite number, from numbers and the grid's axes."""
    number = float(evaluate(tree, axes, "axis"))
    if not np.isfinite(number):
        raise InputError(f"comes out as {number}, not a finite number")
    return number
