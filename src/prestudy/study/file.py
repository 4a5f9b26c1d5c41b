"""The keys of a study file. The JSON Schema in `workflow/` is generated from these."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema

from prestudy.study.design import Design
from prestudy.study.fields import Name, Number, Section, Whole, require
from prestudy.study.goals import Goal
from prestudy.study.spec import Analysis, FitSettings, Seed

MAX_REPS = 1_000_000
MAX_GOALS = 100
UNSAFE_IN_NAME = r"[^\w .()+-]|^[ .-]|[ .]$"


def _folder_name(name: str) -> str:
    is_safe = 0 < len(name) <= 100 and not re.search(UNSAFE_IN_NAME, name)
    require(
        is_safe, "names a folder, so it takes up to 100 letters, digits, spaces and _ - . ( ) +"
    )
    return name


class Frame(Section):
    """The keys that all cells share."""

    name: Annotated[str, AfterValidator(_folder_name)] | None = None
    """The results folder; the file's stem unless stated."""
    seed: Seed = 1
    reps: Annotated[Whole, Field(ge=1, le=MAX_REPS)] = 100
    """Replications for each cell."""
    grid: dict[str, Annotated[tuple[Number, ...], Field(min_length=1)]] = {}
    """Axes by name. Every combination is a cell."""
    scenarios: dict[Name, dict[str, Any] | None] = {}
    """Named variants, each a mapping of dotted keys to new values."""


class FitSection(FitSettings):
    audit: Annotated[Whole, Field(ge=0, le=1000)] | None = None
    """For laplace: how many of each cell's replications stan refits as a check."""

    @property
    def settings(self) -> FitSettings:
        """Only those that decide the fits."""
        deciding = self.model_dump(exclude={"audit"}) if self.is_bayesian else {"engine": "ml"}
        return FitSettings(**deciding)


class StudyFile(Frame):
    """A prestudy study."""

    design: Design
    model: Analysis
    truth: Annotated[
        dict[str, Any],
        WithJsonSchema({"type": "object", "additionalProperties": {"type": ["number", "string"]}}),
    ]
    """Every parameter's value, axis or distribution; `formula` if another model makes the data."""
    fit: FitSection = FitSection()
    estimands: Annotated[dict[Name, str], Field(max_length=MAX_GOALS)] = {}
    """Named functions of the parameters."""
    goals: Annotated[dict[Name, Goal], Field(max_length=MAX_GOALS)] = {}
