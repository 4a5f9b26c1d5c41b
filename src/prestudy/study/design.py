"""The `design` section: who is measured on what."""

import math
from collections.abc import Collection
from itertools import pairwise
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from prestudy.errors import InputError, require, require_known
from prestudy.model.distributions import Distribution
from prestudy.model.estimands import Reference
from prestudy.model.matrices import Coding
from prestudy.study.fields import (
    Drawn,
    Level,
    Name,
    Number,
    Section,
    Whole,
    WholeOrDrawn,
    read_number,
    validate,
)

MAX_LEVELS = 10_000
MAX_VARIABLES = 100
# A longer allocation, such as 37:63, gives proportions: nobody recruits in blocks of 100.
_LONGEST_BLOCK = 10


class Unit(Section):
    # A file leaves it out for the unit whose number the looks give.
    model_config = ConfigDict(json_schema_extra=lambda schema: schema.pop("required"))

    n: WholeOrDrawn
    """How many, over all conditions; for a nested unit, how many in each parent."""
    parent: str | None = Field(None, alias="in")
    """The unit that this one is nested in."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.n, Distribution):
            require(self.parent is not None, "only a nested unit's n can be drawn", "n")
        else:
            require(self.n >= 1, f"must be at least 1, not {self.n}", "n")
        return self


class Steps(Section):
    start: Number = Field(alias="from")
    to: Number
    by: Annotated[Number, Field(gt=0)] = 1.0


def _expand_steps(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, dict):
        return value
    steps = validate(Steps, value, {} if info.context is None else info.context)
    intervals = (steps.to - steps.start) / steps.by
    require(0 <= intervals < MAX_LEVELS, f"must count upwards, in at most {MAX_LEVELS:,} steps")
    return [round(steps.start + at * steps.by, 12) for at in range(int(intervals + 1e-9) + 1)]


class Factor(Section):
    levels: tuple[Level, ...] | None = None
    """The first is the reference."""
    values: Annotated[
        tuple[Number, ...] | None,
        BeforeValidator(_expand_steps),
        WithJsonSchema({"type": ["array", "object"]}),
    ] = None
    """For a numeric predictor: a list, or {from, to, by}."""
    between: str | None = None
    """The unit of which each gets one level."""
    allocation: tuple[Annotated[Whole, Field(ge=1, le=1000)], ...] | None = None
    """The levels' shares, such as [1, 2]."""
    counterbalance: tuple[str, ...] | None = None
    """The units over which the levels rotate as a Latin square."""
    coding: Coding | None = None

    @property
    def options(self) -> tuple[str, ...] | tuple[float, ...]:
        return self.levels or self.values or ()

    @property
    def shares(self) -> tuple[int, ...]:
        """The allocation, in lowest terms."""
        stated = self.allocation or (1,) * len(self.options)
        divisor = math.gcd(*stated)
        return tuple(share // divisor for share in stated)

    @property
    def is_within(self) -> bool:
        return self.between is None and self.counterbalance is None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require((self.levels is None) != (self.values is None), "needs either levels or values")
        key = "values" if self.levels is None else "levels"
        require(2 <= len(self.options) <= MAX_LEVELS, f"needs 2 to {MAX_LEVELS:,} entries", key)
        require(len(set(self.options)) == len(self.options), "has an entry twice", key)
        require(all(map(str.strip, self.levels or ())), "has an empty level", key)
        require(not (self.coding and self.values), "is for levels, not for values", "coding")
        require(not (self.between and self.counterbalance), "is either between or counterbalanced")
        if self.allocation is not None:
            require(not self.is_within, "needs `between` or `counterbalance`", "allocation")
            matches = len(self.allocation) == len(self.options)
            require(
                matches, f"needs one share for each of the {len(self.options)} {key}", "allocation"
            )
        if self.counterbalance is not None:
            distinct = len(set(self.counterbalance)) == len(self.counterbalance) >= 2
            require(
                distinct, "needs two or more different units, as in [pid, item]", "counterbalance"
            )
        return self


class Covariate(Section):
    draw: Drawn
    per: str
    """A unit, or `row`."""
    icc: Annotated[dict[str, Annotated[Number, Field(ge=0, le=1)]], Field(max_length=1)] | None = (
        None
    )
    """The correlation between its values in one member of a coarser unit, as in {pid: 0.6}."""


def _cumulative(
    value: Any, info: ValidationInfo
) -> tuple[float, ...] | dict[str, tuple[float, ...]]:
    def chances(listed: Any, *key: str) -> tuple[float, ...]:
        require(isinstance(listed, list | tuple), "must be a list, such as [0, 0.1, 0.3]", *key)
        numbers = tuple(read_number(item, info.context) for item in listed)
        require(all(0 <= number < 1 for number in numbers), "must be at least 0 and below 1", *key)
        require(all(a <= b for a, b in pairwise(numbers)), "is cumulative, so it cannot fall", *key)
        return numbers

    if isinstance(value, dict):
        return {level: chances(listed, level) for level, listed in value.items()}
    return chances(value)


class Dropout(Section):
    unit: str
    along: str
    """A factor that every unit meets, in the order of its levels."""
    cumulative: Annotated[
        Any, PlainValidator(_cumulative), WithJsonSchema({"type": ["array", "object"]})
    ]
    """The chance of being gone by each level; with `by`, such a list for each of its levels."""
    by: str | None = None


class Design(Section):
    units: Annotated[dict[Name, Unit], Field(min_length=1, max_length=MAX_VARIABLES)]
    factors: Annotated[dict[Name, Factor], Field(max_length=MAX_VARIABLES)] = {}
    covariates: Annotated[dict[Name, Covariate], Field(max_length=MAX_VARIABLES)] = {}
    repeats: Annotated[Whole, Field(ge=1)] = 1
    """Rows for each combination."""
    trials: Annotated[Whole, Field(ge=1, le=1_000_000_000)] | None = None
    """For the binomial family: the trials in each row, as the column `trials`."""
    missing: Annotated[Number, Field(ge=0, lt=1)] = 0.0
    """Each row's chance of being lost."""
    dropout: Dropout | None = None
    thinned: Annotated[Number, Field(ge=0, lt=1)] | None = None
    """The share of rows left out to stand for what predictors that go together fail to tell."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.units, *self.factors, *self.covariates, *(["trials"] if self.trials else []))

    @property
    def codings(self) -> dict[str, Coding]:
        return {name: factor.coding for name, factor in self.factors.items() if factor.coding}

    @property
    def draws_sizes(self) -> bool:
        return any(isinstance(unit.n, Distribution) for unit in self.units.values())

    @property
    def is_uneven(self) -> bool:
        """Whether replications differ in which rows they have."""
        return self.draws_sizes or self.loses_rows

    @property
    def loses_rows(self) -> bool:
        return bool(self.missing or self.dropout or self.thinned)

    def lineage(self, unit: str) -> list[str]:
        """The unit, its parent, and so on upwards."""
        line = [unit]
        while (parent := self.units[line[-1]].parent) is not None:
            require_known("unit", parent, self.units, "units", line[-1], "in")
            require(parent not in line, "units are nested in a circle", "units", line[-1], "in")
            line.append(parent)
        return line

    def growing_with(self, unit: str | None) -> set[str]:
        """The unit, and those that are nested in it."""
        return {name for name in self.units if unit in self.lineage(name)}

    def with_size(self, unit: str, n: int) -> Self:
        resized = self.units[unit].model_copy(update={"n": n})
        return self.model_copy(update={"units": self.units | {unit: resized}})

    def shares_over(self, unit: str) -> dict[str, tuple[int, ...]]:
        """Of the factors whose levels the unit's members get in turn."""
        return {
            name: factor.shares
            for name, factor in self.factors.items()
            if factor.between == unit or unit in (factor.counterbalance or ())
        }

    def cycle(self, unit: str, tested: Collection[str]) -> int:
        """The fewest of the unit that give the tested factors' conditions their full shares."""
        shares = (ratio for name, ratio in self.shares_over(unit).items() if name in tested)
        cycles = (sum(ratio) for ratio in shares if max(ratio) == 1 or sum(ratio) <= _LONGEST_BLOCK)
        return math.prod(cycles)

    def reference(self) -> Reference:
        factors = {name: factor.options for name, factor in self.factors.items()}
        means = {name: (covariate.draw.mean(),) for name, covariate in self.covariates.items()}
        return factors | means | ({"trials": (float(self.trials),)} if self.trials else {})

    def example_row(self) -> pd.DataFrame:
        """One row with the design's column types, which is enough to name the parameters."""
        row: dict[str, Any] = {name: [1] for name in self.columns}
        for name, factor in self.factors.items():
            if factor.levels:
                row[name] = pd.Categorical(factor.levels[:1], categories=factor.levels)
        return pd.DataFrame(row)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for section in ("units", "factors", "covariates"):
            for name in getattr(self, section):
                require(self.columns.count(name) == 1, "this name is used twice", section, name)
                require(name != "row", "'row' is reserved for `per: row`", section, name)
        for name in self.units:
            self.lineage(name)
        within = [name for name, factor in self.factors.items() if factor.is_within]
        for name, factor in self.factors.items():
            if factor.between is not None:
                require_known("unit", factor.between, self.units, "factors", name, "between")
            for other in factor.counterbalance or ():
                require_known(
                    "unit", other, [*self.units, *within], "factors", name, "counterbalance"
                )
        for name, covariate in self.covariates.items():
            require_known("unit", covariate.per, [*self.units, "row"], "covariates", name, "per")
            coarser = self.units if covariate.per == "row" else self.lineage(covariate.per)[1:]
            for unit in covariate.icc or ():
                require_known("coarser unit", unit, coarser, "covariates", name, "icc")
        if self.dropout:
            try:
                self._check_dropout(self.dropout, within)
            except InputError as error:
                raise InputError(error.problem, ("dropout", *error.key)) from None
        return self

    def _check_dropout(self, dropout: Dropout, within: list[str]) -> None:
        require_known("unit", dropout.unit, self.units, "unit")
        require_known("within-unit factor", dropout.along, within, "along")
        lists = [dropout.cumulative]
        if dropout.by is None:
            require(
                isinstance(dropout.cumulative, tuple),
                "is one list, unless `by` names a factor",
                "cumulative",
            )
        else:
            lineage = self.lineage(dropout.unit)
            arms = {
                n: f.levels for n, f in self.factors.items() if f.between in lineage and f.levels
            }
            require_known(f"factor between {dropout.unit}", dropout.by, arms, "by")
            levels = arms[dropout.by]
            complete = isinstance(dropout.cumulative, dict) and set(dropout.cumulative) == set(
                levels
            )
            require(complete, f"needs one list for each of: {', '.join(levels)}", "cumulative")
            lists = list(dropout.cumulative.values())
        steps = len(self.factors[dropout.along].options)
        matches = all(len(listed) == steps for listed in lists)
        require(
            matches,
            f"needs one chance for each of the {steps} levels of {dropout.along}",
            "cumulative",
        )
