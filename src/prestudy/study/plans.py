"""The `looks` and `plans` of a Bayes factor design: when to look, and when to stop."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from prestudy.errors import require
from prestudy.model.hypotheses import Alternative
from prestudy.study.evidence import MAX_N
from prestudy.study.fields import Section, Whole, read_number

MAX_LOOKS = 2000

Size = Annotated[Whole, Field(ge=1, le=MAX_N)]


def _boundary(value: Any, info: ValidationInfo) -> tuple[float, float]:
    if not isinstance(value, list | tuple):
        upper = read_number(value, info.context)
        require(upper > 1, "must be above 1: a boundary of 6 stops at a BF10 of 1/6 or 6")
        return 1 / upper, upper
    require(len(value) == 2, "must be one number, or two such as [1/6, 10]")
    lower, upper = (read_number(item, info.context) for item in value)
    problem = "needs first the BF10 that speaks for H0, below 1, then that for H1, above 1"
    require(0 <= lower < 1 < upper, f"{problem}, as in [1/6, 10]")
    return lower, upper


Boundary = Annotated[
    tuple[float, float],
    BeforeValidator(_boundary),
    WithJsonSchema({"type": ["number", "string", "array"]}),
]


def describe_boundary(boundary: tuple[float, float]) -> str:
    lower, upper = boundary
    return f"a BF10 of {f'1/{1 / lower:.3g} or ' if lower else ''}{upper:.4g}"


class _Looks(Section):
    start: Size | None = Field(None, alias="from")
    to: Size | None = None
    by: Size | None = None
    values: Annotated[tuple[Size, ...], Field(min_length=1, max_length=MAX_LOOKS)] | None = None
    """Instead of from, to and by."""
    unit: str | None = None
    """For a model: the unit whose number grows."""

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.values or tuple(range(self.start or 0, (self.to or 0) + 1, self.by or 1))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.values:
            require(not (self.start or self.to or self.by), "has either values, or from, to and by")
            require(all(a < b for a, b in pairwise(self.values)), "must rise from look to look")
            return self
        require(self.start is not None, "is required", "from")
        require(self.to is not None, "is required", "to")
        count = ((self.to or 0) - (self.start or 0)) // (self.by or 1) + 1
        require(count > 0, "must not be below `from`", "to")
        require(count <= MAX_LOOKS, f"makes {count:,} looks; the limit is {MAX_LOOKS:,}")
        return self


Looks = Annotated[
    _Looks,
    BeforeValidator(
        lambda value: {"values": value} if isinstance(value, list) else value,
        json_schema_input_type=_Looks | list[int | str],
    ),
]


class Plan(Section):
    """Stop at the first look, from n_min to n_max, where BF10 reaches a boundary."""

    boundary: Boundary
    """6 means [1/6, 6]."""
    n: Size | None = None
    """For a fixed design: its one look."""
    n_min: Size | None = None
    n_max: Size | None = None

    def span(self, looks: tuple[int, ...]) -> slice:
        """Of the looks that it takes."""
        first, last = self.n or self.n_min or looks[0], self.n or self.n_max or looks[-1]
        return slice(looks.index(first), looks.index(last) + 1)

    def check_looks(self, looks: tuple[int, ...]) -> None:
        for key in ("n", "n_min", "n_max"):
            if (size := getattr(self, key)) is not None:
                near = sorted(sorted(looks, key=lambda look: abs(look - size))[:2])
                nearest = " and ".join(map(str, near))
                require(
                    size in looks, f"{size} is not one of the looks; the nearest: {nearest}", key
                )

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(not (self.n and (self.n_min or self.n_max)), "has either n, or n_min and n_max")
        require((self.n_min or 1) <= (self.n_max or MAX_N), "must not be above n_max", "n_min")
        return self


class Monitoring(Section):
    """How one cell's trajectories are read. None of it decides what is simulated."""

    looks: tuple[int, ...]
    plans: dict[str, Plan]
    alternative: Alternative
    null_effect: float = 0.0
    # What n counts, in words.
    counts: str
    # For a model: the slope, and the log of its prior's share on the alternative's side.
    parameter: str | None = None
    log_prior_share: float = 0.0
