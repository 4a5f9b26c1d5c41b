"""The keys of a study file. The JSON Schema in `workflow/` is generated from these."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, WithJsonSchema

from prestudy.errors import InputError, require
from prestudy.study.design import Design
from prestudy.study.evidence import ModelTest, SimpleTest
from prestudy.study.fields import Name, Number, Section, Whole, validate
from prestudy.study.goals import Goal
from prestudy.study.plans import Looks, Plan
from prestudy.study.solving import Solve
from prestudy.study.spec import Analysis, FitSettings, Seed

MAX_REPS = 1_000_000
MAX_GOALS = 100
UNSAFE_IN_NAME = r"[^\w .()+-]|^[ .-]|[ .]$"


MODEL_KEYS = ("design", "model", "truth", "fit", "estimands", "goals")

Reps = Annotated[Whole, Field(ge=1, le=MAX_REPS)]


class _Count(Section):
    max: Reps


def _reps(value: Any) -> Any:
    """Read here, so that an error is about the form that was meant."""
    if isinstance(value, dict):
        return validate(Precision, value, {})
    try:
        return validate(_Count, {"max": value}, {}).max
    except InputError as error:
        raise InputError(error.problem) from None


def _folder_name(name: str) -> str:
    is_safe = 0 < len(name) <= 100 and not re.search(UNSAFE_IN_NAME, name)
    require(
        is_safe, "names a folder, so it takes up to 100 letters, digits, spaces and _ - . ( ) +"
    )
    return name


class Precision(Section):
    mcse: Annotated[Number, Field(ge=0.0005, le=0.1)]
    """The Monte Carlo standard error that every goal's probability is to have at most."""
    max: Reps = 10_000


class Frame(Section):
    """The keys that all cells share."""

    name: Annotated[str, AfterValidator(_folder_name)] | None = None
    """The results folder; the file's stem unless stated."""
    seed: Seed = 1
    reps: Annotated[Reps | Precision, BeforeValidator(_reps)] = 100
    """Replications for each cell; or {mcse, max}, for as many as its goals need."""
    grid: dict[str, Annotated[tuple[Number, ...], Field(min_length=1)]] = {}
    """Axes by name. Every combination is a cell."""
    scenarios: dict[Name, dict[str, Any] | None] = {}
    """Named variants, each a mapping of dotted keys to new values."""
    solve: Annotated[tuple[Solve, ...], Field(max_length=MAX_GOALS)] = ()
    """Where on an axis a goal reaches a target."""


class FitSection(FitSettings):
    audit: Annotated[Whole, Field(ge=0, le=1000)] | None = None
    """For laplace: how many of each cell's replications stan refits as a check."""

    @property
    def settings(self) -> FitSettings:
        """Only those that decide the fits."""
        deciding = set(FitSettings.model_fields) if self.is_bayesian else {"engine"}
        return FitSettings(**self.model_dump(include=deciding))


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


class SequentialFile(Section):
    looks: Looks
    """The sample sizes at which the Bayes factor is computed."""
    plans: Annotated[dict[Name, Plan], Field(max_length=MAX_GOALS)] = {}


class SimpleTestFile(Frame, SequentialFile):
    """A Bayes factor design for a simple test."""

    test: SimpleTest


class ModelTestFile(StudyFile, SequentialFile):
    """A Bayes factor design for a model."""

    test: ModelTest


def json_schema() -> dict[str, Any]:
    schema = TypeAdapter(StudyFile | SimpleTestFile | ModelTestFile).json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
