"""Arithmetic on named numbers or arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prestudy.errors import InputError, unknown_name
from prestudy.model.syntax import Call, Name, Negation, Node, Number, Operation

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]


def sum_by(codes: Integers, values: Floats, size: int = 0) -> Floats:
    """The sum of the values for each of the codes 0, 1, 2, ..."""
    return np.bincount(codes, values, size).astype(float, copy=False)


def products_by(codes: Integers, left: Floats, right: Floats) -> Floats:
    """For each code, `left.T @ right` over its rows."""
    sums = np.array([[sum_by(codes, one * other) for other in right.T] for one in left.T])
    return sums.transpose(2, 0, 1)


def inv_logit(log_odds: Any) -> Any:
    return np.exp(-np.logaddexp(0.0, -log_odds))


def logit(probability: Any) -> Any:
    return np.log(probability) - np.log1p(-probability)


FUNCTIONS: dict[str, Callable[[Any], Any]] = {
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
