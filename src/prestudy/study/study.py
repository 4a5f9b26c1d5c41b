"""A study: its grid, and the resolved cell at each point of it."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from prestudy.errors import InputError
from prestudy.model.syntax import quote
from prestudy.study.document import Document, parse_change, read_document
from prestudy.study.fields import read_number, require, require_known, validate
from prestudy.study.file import UNSAFE_IN_NAME, Frame, StudyFile
from prestudy.study.goals import Goal
from prestudy.study.resolve import resolve_cell
from prestudy.study.spec import Spec

MAX_CELLS = 10_000
MAX_FITS = 20_000_000

Coordinate = int | float | str

# Axes stand beside these in the tables.
RESULT_COLUMNS = frozenset(
    (
        *("scenario", "rep", "parameter", "truth", "estimate", "se", "median", "lower", "upper"),
        *("rhat", "ess_bulk", "ess_tail", "divergences", "engine", "status", "reason"),
        *("test_df", "p_value", "singular", "data_digest"),
        *("goal", "probability", "mcse", "reps", "flagged", "failed", "probability_if_failed_met"),
        *("reps_used", "mean_width", "width_q50", "width_q80", "width_q95"),
        *("mean_estimate", "median_estimate", "estimate_q2.5", "estimate_q97.5", "bias"),
        *("empirical_se", "mean_se", "rmse", "coverage"),
    )
)


@dataclass(frozen=True)
class Cell:
    coordinates: dict[str, Coordinate]
    spec: Spec
    goals: dict[str, Goal]
    audit: int | None
    # The study file with this cell's scenario applied, to give errors their line.
    document: Document

    @property
    def label(self) -> str:
        return cell_label(self.coordinates)

    def locate(self, error: InputError) -> InputError:
        return _in_cell(error, self.document, self.coordinates)


@dataclass(frozen=True)
class Study:
    name: str
    reps: int
    # The grid's axes, then `scenario` if there are any.
    axes: dict[str, tuple[Coordinate, ...]]
    cells: tuple[Cell, ...]
    path: Path
    # As given to --set.
    changes: tuple[str, ...]
    # Of the file's content after the changes, to notice an edit.
    digest: str

    def cell(self, chosen: Mapping[str, Coordinate]) -> Cell:
        """The cell at these coordinates; an axis with one value need not be named."""
        wanted = {axis: values[0] for axis, values in self.axes.items() if len(values) == 1}
        for axis, given in chosen.items():
            require_known("axis", axis, self.axes)
            wanted[axis] = self._value_on(axis, given)
        if unnamed := [axis for axis in self.axes if axis not in wanted]:
            example = ",".join(f"{axis}={values[0]}" for axis, values in self.axes.items())
            raise InputError(f"the cell needs a value for {', '.join(unnamed)}, as in {example}")
        return next(cell for cell in self.cells if cell.coordinates == wanted)

    def _value_on(self, axis: str, given: Coordinate) -> Coordinate:
        values = self.axes[axis]
        if axis != "scenario":
            number = read_number(given, None)
            nearest = min(values, key=lambda value: abs(float(value) - number))
            # Tolerant enough for a value such as log(2), copied from a table.
            given = nearest if math.isclose(float(nearest), number, rel_tol=1e-5) else given
        listed = ", ".join(map(str, values))
        require(given in values, f"{axis} has no value {given}. Choose from: {listed}")
        return given


def read_study(path: Path, changes: Iterable[str] = ()) -> Study:
    """The study in a file, after `KEY=VALUE` changes."""
    changes = tuple(changes)
    document = read_document(path)
    for change in changes:
        document = document.changed(*parse_change(change))
    try:
        frame = _read_frame(document)
        axes = _grid_axes(frame)
        variants = _variants(document, frame)
        cells = _cells(axes, variants, frame.reps)
    except InputError as error:
        raise document.locate(error) from None
    name = frame.name or re.sub(UNSAFE_IN_NAME, "_", path.stem)
    digest = hashlib.sha256(repr(document.data).encode()).hexdigest()
    scenarios = {"scenario": tuple(frame.scenarios)} if frame.scenarios else {}
    return Study(name, frame.reps, axes | scenarios, cells, path.absolute(), changes, digest)


def _read_frame(document: Document) -> Frame:
    for key in document.data:
        require_known("key", key, StudyFile.model_fields, key)
    shared = {key: value for key, value in document.data.items() if key in Frame.model_fields}
    return validate(Frame, shared, {})


def _grid_axes(frame: Frame) -> dict[str, tuple[Coordinate, ...]]:
    axes: dict[str, tuple[Coordinate, ...]] = {}
    for axis, values in frame.grid.items():
        is_plain = quote(axis) == axis and len(axis) <= 80
        require(
            is_plain, "an axis is named with letters, digits and _, such as subj_n", "grid", axis
        )
        is_free = axis not in RESULT_COLUMNS and axis.removesuffix("_mcse") not in RESULT_COLUMNS
        require(is_free, "is a column of the results; give the axis another name", "grid", axis)
        require(len(set(values)) == len(values), "has a value twice", "grid", axis)
        is_whole = all(value.is_integer() and abs(value) < 2**53 for value in values)
        axes[axis] = tuple(map(int, values)) if is_whole else values
    return axes


def _variants(document: Document, frame: Frame) -> dict[str | None, Document]:
    """The file as each scenario changes it, without the keys that all cells share."""
    variants: dict[str | None, Document] = {}
    own_keys = {key: v for key, v in document.data.items() if key not in Frame.model_fields}
    base = Document(own_keys | {"seed": frame.seed}, document.places)
    for name, changes in frame.scenarios.items():
        variants[name] = base
        for dotted in changes or {}:
            key = ("scenarios", name, dotted)
            is_shared = dotted.split(".")[0] in Frame.model_fields
            require(not is_shared, "is the same for all scenarios, so one cannot change it", *key)
            variants[name] = variants[name].changed(dotted, document.part(key))
    return variants or {None: base}


class _Watched(dict[str, float]):
    """A cell's axes, which notes the ones that are read."""

    def __init__(self, values: Mapping[str, float], used: set[str]) -> None:
        super().__init__(values)
        self.used = used

    def __getitem__(self, axis: str) -> float:
        self.used.add(axis)
        return super().__getitem__(axis)


def _cells(
    axes: dict[str, tuple[Coordinate, ...]], variants: dict[str | None, Document], reps: int
) -> tuple[Cell, ...]:
    count = len(variants) * math.prod(map(len, axes.values()))
    require(count <= MAX_CELLS, f"has {count:,} cells; the limit is {MAX_CELLS:,}", "grid")
    problem = f"makes {count * reps:,} fits in all; the limit is {MAX_FITS:,}"
    require(count * reps <= MAX_FITS, problem, "reps")
    used: set[str] = set()
    cells = []
    for point, scenario in product(product(*axes.values()), variants):
        coordinates = dict(zip(axes, point, strict=True))
        numbers = _Watched({axis: float(value) for axis, value in coordinates.items()}, used)
        coordinates |= {} if scenario is None else {"scenario": scenario}
        document = variants[scenario]
        try:
            cells.append(Cell(coordinates, *resolve_cell(document.data, numbers), document))
        except InputError as error:
            # A fault that the first cell already has is the file's, not that cell's.
            shown = (
                coordinates if cells else {k: v for k, v in coordinates.items() if k == "scenario"}
            )
            raise _in_cell(error, document, shown) from None
    for axis in axes:
        require(axis in used, "nothing uses this axis, so its cells would be equal", "grid", axis)
    return tuple(cells)


def cell_label(coordinates: Mapping[str, Coordinate]) -> str:
    return ", ".join(
        f"{axis}={value:g}" if isinstance(value, float) else f"{axis}={value}"
        for axis, value in coordinates.items()
    )


def _in_cell(
    error: InputError, document: Document, coordinates: Mapping[str, Coordinate]
) -> InputError:
    where = f" (at {cell_label(coordinates)})" if coordinates else ""
    return document.locate(InputError(error.problem + where, error.key))
