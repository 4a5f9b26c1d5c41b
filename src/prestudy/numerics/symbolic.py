"""From a log density to the source of its kernel, with the derivatives that SymPy finds."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import sympy

from prestudy.numerics.records import BY_AUXILIARY, CONSTANT, DERIVATIVES, VALUE


def _function(name: str, *slopes: Callable[..., Any]) -> Any:
    """One of those in `special.py`, with its slope in each argument that may vary."""
    return type(name, (sympy.Function,), {"fdiff": lambda f, at: slopes[at - 1](*f.args)})


_logistic: Any = _function("logistic", lambda x: _logistic(x) * _logistic(-x))
_mills: Any = _function("inverse_mills", lambda x: -_mills(x) * (x + _mills(x)))
MATH = SimpleNamespace(
    pi=sympy.pi,
    exp=sympy.exp,
    log=sympy.log,
    log1p=_function("log1p", lambda x: 1 / (1 + x)),
    softplus=_function("softplus", _logistic),
    log_normal_cdf=_function("log_normal_cdf", _mills),
    log_rising=_function("log_rising", _function("log_rising_slope")),
    log_factorial=_function("log_factorial"),
    side=_function("side", lambda _: 0),
)

_HEAD = """from math import pi, sqrt

from numba import carray

from prestudy.numerics.jit import c_function
from prestudy.numerics.special import *


@c_function
def kernel(task, size, predictor, inputs_at, outputs_at):
    linear = carray(predictor, size)
    inputs, outputs = carray(inputs_at, ({inputs}, size)), carray(outputs_at, ({outputs}, size))
"""


def kernel_source(log_density: Callable[..., Any], lower_bounds: Sequence[float]) -> str:
    """See `Likelihood` for what it computes. It takes each parameter less its lower bound."""
    eta = sympy.Symbol("linear[at]")
    inputs = [sympy.Symbol(f"inputs[{row}, at]") for row in range(2 + len(lower_bounds))]
    response, trials, *auxiliary = inputs
    parameters = [lower + excess for lower, excess in zip(lower_bounds, auxiliary, strict=True)]
    whole = log_density(MATH, response, eta, trials, *parameters)
    constant, value = whole.as_independent(eta, as_Add=True)
    slope = value.diff(eta)
    curvature = -slope.diff(eta)
    tasks = {
        VALUE: [value],
        DERIVATIVES: [slope, curvature, curvature.diff(eta)],
        CONSTANT: [constant, *map(constant.diff, auxiliary)],
        BY_AUXILIARY: [part.diff(by) for by in auxiliary for part in (value, slope, curvature)],
    }
    lines = [_HEAD.format(inputs=len(inputs), outputs=max(map(len, tasks.values())))]
    for task, results in tasks.items():
        if results:
            lines += [f"    if task == {task}:", "        for at in range(size):"]
            lines += [" " * 12 + line for line in _statements(results, task == CONSTANT)]
    return "\n".join(lines)


def _statements(results: list[Any], is_dear: bool) -> list[str]:
    """Dear results, such as log gamma's, are copied for as long as their inputs stay the same."""
    lines = []
    if is_dear:
        used = sorted(map(str, sympy.Tuple(*results).free_symbols))
        same = [f"{name} == {name.replace('at]', 'at - 1]')}" for name in used]
        lines += [f"if {' and '.join(['at', *same])}:"]
        lines += [f"    outputs[{row}, at] = outputs[{row}, at - 1]" for row in range(len(results))]
        lines += ["    continue"]
    shared, results = sympy.cse(results)
    lines += [f"{name} = {value}" for name, value in shared]
    return lines + [f"outputs[{row}, at] = {value}" for row, value in enumerate(results)]
