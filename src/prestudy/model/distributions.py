"""Distributions as Stan spells them: for priors, and for drawing by inverse CDF."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from prestudy.arrays import Floats
from prestudy.errors import InputError, unknown_name
from prestudy.model.arithmetic import evaluate_number
from prestudy.model.syntax import Call, Name, Node, parse


@dataclass(frozen=True)
class _Kind:
    arguments: tuple[str, ...]
    positive: tuple[str, ...] = ()
    # Arguments to scipy's name and keywords; None for what cannot be drawn from.
    scipy: Callable[..., tuple[str, dict[str, float]]] | None = None


_KINDS = {
    "flat": _Kind(()),
    "lkj": _Kind(("eta",), ("eta",)),
    "stretched_beta": _Kind(("kappa",), ("kappa",)),
    "normal": _Kind(("mean", "sd"), ("sd",), lambda m, s: ("norm", {"loc": m, "scale": s})),
    "student_t": _Kind(
        ("df", "location", "scale"),
        ("df", "scale"),
        lambda df, m, s: ("t", {"df": df, "loc": m, "scale": s}),
    ),
    "cauchy": _Kind(
        ("location", "scale"), ("scale",), lambda m, s: ("cauchy", {"loc": m, "scale": s})
    ),
    "exponential": _Kind(("rate",), ("rate",), lambda rate: ("expon", {"scale": 1 / rate})),
    "gamma": _Kind(
        ("shape", "rate"), ("shape", "rate"), lambda a, rate: ("gamma", {"a": a, "scale": 1 / rate})
    ),
    "inv_gamma": _Kind(
        ("shape", "scale"), ("shape", "scale"), lambda a, s: ("invgamma", {"a": a, "scale": s})
    ),
    "lognormal": _Kind(
        ("log_mean", "log_sd"),
        ("log_sd",),
        lambda m, s: ("lognorm", {"s": s, "scale": np.exp(m)}),
    ),
    "uniform": _Kind(("lower", "upper"), (), lambda a, b: ("uniform", {"loc": a, "scale": b - a})),
    "beta": _Kind(("a", "b"), ("a", "b"), lambda a, b: ("beta", {"a": a, "b": b})),
    "poisson": _Kind(("mean",), ("mean",), lambda mean: ("poisson", {"mu": mean})),
    "bernoulli": _Kind(("probability",), (), lambda p: ("bernoulli", {"p": p})),
}
DRAWABLE = tuple(name for name, kind in _KINDS.items() if kind.scipy)


@dataclass(frozen=True)
class Distribution:
    name: str
    arguments: tuple[float, ...] = ()

    def __str__(self) -> str:
        listed = ", ".join(repr(float(argument)).removesuffix(".0") for argument in self.arguments)
        return f"{self.name}({listed})" if listed else self.name

    def quantile(
        self, uniforms: Floats | float, lower: float = -math.inf, upper: float = math.inf
    ) -> Floats:
        """The inverse CDF, truncated to [lower, upper]."""
        if self.name == "normal" and (lower, upper) == (-math.inf, math.inf):
            # The usual covariate, spared the half second that scipy.stats takes to import.
            from scipy.special import ndtri

            return self.arguments[0] + self.arguments[1] * ndtri(uniforms)
        start = self._scipy("cdf", np.nextafter(lower, -math.inf))
        return self._scipy("ppf", start + uniforms * self.mass(lower, upper))

    def mass(self, lower: float, upper: float) -> float:
        """The probability of [lower, upper]."""
        return float(self._scipy("cdf", upper) - self._scipy("cdf", np.nextafter(lower, -math.inf)))

    def mean(self) -> float:
        """The mean or, where the tails are too heavy for one, the median."""
        if self.name == "normal":
            return self.arguments[0]
        mean = float(self._scipy("mean"))
        return mean if math.isfinite(mean) else float(self._scipy("median"))

    def sd(self) -> float:
        """Infinite where the tails are too heavy for one."""
        if self.name == "normal":
            return self.arguments[1]
        sd = float(self._scipy("std"))
        return math.inf if math.isnan(sd) else sd

    def _scipy(self, method: str, *values: Any) -> Any:
        from scipy import stats

        translate = _KINDS[self.name].scipy
        if translate is None:
            raise InputError(f"cannot draw from {self}. Choose from: {', '.join(DRAWABLE)}")
        name, keywords = translate(*self.arguments)
        return getattr(getattr(stats, name), method)(*values, **keywords)


def is_distribution(tree: Node) -> bool:
    return isinstance(tree, Call) and tree.function in _KINDS


def parse_distribution(text: str, axes: Mapping[str, Any] | None = None) -> Distribution:
    """Read `normal(0, 2 * scale)`; its arguments may be arithmetic on the axes."""
    match parse(text):
        case Name(name):
            call = Call(name, ())
        case Call(settings=()) as call:
            pass
        case _:
            raise InputError(f"'{text}' is not a distribution, such as normal(0, 1)")
    if call.function not in _KINDS:
        raise InputError(unknown_name("distribution", call.function, _KINDS))
    kind = _KINDS[call.function]
    if len(call.arguments) != len(kind.arguments):
        raise InputError(
            f"'{text}' must have the form {call.function}({', '.join(kind.arguments)})"
        )
    values = tuple(
        evaluate_number(argument, {} if axes is None else axes) for argument in call.arguments
    )
    distribution = Distribution(call.function, values)
    _check_arguments(distribution, kind)
    return distribution


def _check_arguments(distribution: Distribution, kind: _Kind) -> None:
    named = dict(zip(kind.arguments, distribution.arguments, strict=True))
    for name in kind.positive:
        if named[name] <= 0:
            raise InputError(f"the {name} of {distribution} must be above 0")
    if not 0 <= named.get("probability", 0) <= 1:
        raise InputError(f"the probability of {distribution} must be between 0 and 1")
    if named.get("lower", 0) >= named.get("upper", 1):
        raise InputError(f"the lower end of {distribution} must be below its upper end")
