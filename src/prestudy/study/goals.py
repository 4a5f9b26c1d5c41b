"""The `goals` section: what counts as a successful study."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from prestudy.errors import require, require_known
from prestudy.study.fields import Number, Section

DEFAULT_LEVEL = 0.95
ON_INTERVAL = ("above", "below", "excludes", "inside", "outside", "width_below")
CONDITIONS = (*ON_INTERVAL, "sign", "bf10_above", "bf01_above")

_Range = Annotated[tuple[Number, ...], Field(min_length=2, max_length=2)]
_Names = Annotated[tuple[str, ...], Field(min_length=1)]


class Goal(Section):
    """Holds when all its conditions do, on the parameter's central interval."""

    parameter: str | None = None
    """A parameter or an estimand."""
    level: Annotated[Number, Field(ge=0.2, le=0.999)] | None = None
    """Of the interval; 0.95 unless stated."""
    above: Number | None = None
    below: Number | None = None
    excludes: Number | None = None
    inside: _Range | None = None
    outside: _Range | None = None
    width_below: Annotated[Number, Field(gt=0)] | None = None
    sign: Literal["correct"] | None = None
    """The median has the sign of the truth."""
    bf10_above: Annotated[Number, Field(ge=1)] | None = None
    """The Bayes factor for the slope, against its being 0, is above this."""
    bf01_above: Annotated[Number, Field(ge=1)] | None = None
    """Likewise, for its being 0."""
    all: _Names | None = None
    """Other goals, all of which must hold."""
    any: _Names | None = None
    """Other goals, at least one of which must hold."""

    @property
    def conditions(self) -> dict[str, object]:
        stated = {name: getattr(self, name) for name in CONDITIONS}
        return {name: value for name, value in stated.items() if value is not None}

    @property
    def null_value(self) -> float | None:
        """The value that meeting the goal rules out, if it is a test of one."""
        stated = [v for v in (self.above, self.below, self.excludes) if v is not None]
        stated += [0.0] * bool(self.bf10_above)
        return stated[0] if len(set(stated)) == 1 else None

    @property
    def needs_bayes_factor(self) -> bool:
        return bool(self.bf10_above or self.bf01_above)

    @property
    def parts(self) -> tuple[str, ...]:
        return (*(self.all or ()), *(self.any or ()))

    def describe(self) -> str:
        """In words, such as "95% interval of slope above 0"."""
        clauses = []
        for name, value in self.conditions.items():
            bounds = value if isinstance(value, tuple) else (value,)
            if name in ON_INTERVAL:
                shown = " to ".join(f"{bound:.4g}" for bound in bounds)
                clauses.append(f"{'narrower than' if name == 'width_below' else name} {shown}")
        percent = f"{100 * (self.level or DEFAULT_LEVEL):g}%"
        said = (
            [f"{percent} interval of {self.parameter} {' and '.join(clauses)}"] if clauses else []
        )
        said += [f"median of {self.parameter} has the true sign"] if self.sign else []
        for name, bound in (("BF10", self.bf10_above), ("BF01", self.bf01_above)):
            said += [f"two-sided {name} of {self.parameter} above {bound:.4g}"] if bound else []
        said += self.all or ()
        said += [" or ".join(self.any)] if self.any else []
        return " and ".join(said)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.parameter is not None or self.level is not None or not self.parts:
            require(
                bool(self.conditions), f"needs a condition: {', '.join(CONDITIONS)}, all or any"
            )
        if self.conditions:
            require(self.parameter is not None, "is required", "parameter")
        for name, bounds in (("inside", self.inside), ("outside", self.outside)):
            require(bounds is None or bounds[0] < bounds[1], "needs the lower number first", name)
        if self.above is not None and self.below is not None:
            problem = "can never be both above and below these; did you mean `outside`?"
            require(self.above < self.below, problem)
        require(
            not (self.bf10_above and self.bf01_above), "can never have both Bayes factors above 1"
        )
        if self.inside is not None:
            problem = "`inside` needs `level` stated; 0.9 gives the usual equivalence test"
            require(self.level is not None, problem)
        return self


def in_dependency_order(goals: Mapping[str, Goal]) -> list[str]:
    """The goals' names, each after those that it joins."""
    ordered: list[str] = []
    for name, goal in goals.items():
        for part in goal.parts:
            require_known("goal", part, goals, "goals", name)
    while waiting := [name for name in goals if name not in ordered]:
        ready = [name for name in waiting if set(goals[name].parts) <= set(ordered)]
        require(bool(ready), "goals join one another in a circle", "goals", waiting[0])
        ordered += ready
    return ordered


def leaves(goals: Mapping[str, Goal], name: str) -> list[str]:
    """The goal and those that it joins, however deeply, as far as they have a parameter."""
    reached = [name]
    for goal in reached:
        reached += [part for part in dict.fromkeys(goals[goal].parts) if part not in reached]
    return [goal for goal in reached if goals[goal].parameter]
