"""A study: its grid, and the resolved cell at each point of it."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from prestudy.errors import InputError, Key, require, require_known
from prestudy.model.syntax import quote
from prestudy.study.columns import check_axis_names
from prestudy.study.document import Document, parse_change, read_document
from prestudy.study.evidence import AnySpec
from prestudy.study.fields import Axes, read_number, validate
from prestudy.study.goals import Goal
from prestudy.study.plans import Monitoring
from prestudy.study.resolve import Resolved, resolve_cell
from prestudy.study.schema import UNSAFE_IN_NAME, Frame, ModelTestFile, Precision
from prestudy.study.sequential import resolve_looks
from prestudy.study.solving import Solve
from prestudy.study.spec import Spec

MAX_CELLS = 10_000
MAX_FITS = 20_000_000

Coordinate = int | float | str


@dataclass(frozen=True)
class Cell:
    coordinates: dict[str, Coordinate]
    spec: AnySpec
    goals: dict[str, Goal]
    audit: int | None
    monitoring: Monitoring | None
    # The study file with this cell's scenario applied, to give errors their line.
    document: Document

    @property
    def label(self) -> str:
        return cell_label(self.coordinates)

    @property
    def is_look(self) -> bool:
        """Whether it is one of a model's looks."""
        return bool(self.monitoring and self.monitoring.parameter)

    def locate(self, error: InputError) -> InputError:
        return _in_cell(error, self.document, self.coordinates)


@dataclass(frozen=True)
class Study:
    name: str
    # The most for a cell; with a precision, a cell may get fewer.
    reps: int
    precision: Precision | None
    solve: tuple[Solve, ...]
    # The grid's axes, then `scenario` if there are any, then `n` for a model's looks.
    axes: dict[str, tuple[Coordinate, ...]]
    cells: tuple[Cell, ...]
    path: Path
    # As given to --set.
    changes: tuple[str, ...]

    @property
    def models(self) -> list[tuple[Cell, Spec]]:
        """Each cell with the model that it fits. A study of simple tests has none."""
        return [(cell, cell.spec) for cell in self.cells if cell.spec.fit is not None]

    @property
    def model_specs(self) -> list[Spec]:
        return [spec for _, spec in self.models]

    def cell(self, chosen: Mapping[str, Coordinate]) -> Cell:
        """The cell at these coordinates; an axis with one value need not be named."""
        wanted = {axis: values[0] for axis, values in self.axes.items() if len(values) == 1}
        for axis, given in chosen.items():
            require_known("axis", axis, self.axes)
            wanted[axis] = self._value_on(axis, given)
        if unnamed := [axis for axis in self.axes if axis not in wanted]:
            example = ",".join(f"{axis}={values[0]}" for axis, values in self.axes.items())
            raise InputError(f"the cell needs a value for {', '.join(unnamed)}, as in {example}")
        found = [cell for cell in self.cells if cell.coordinates == wanted]
        require(bool(found), f"no cell is at {cell_label(wanted)}")
        return found[0]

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


def read_study(path: Path, changes: Iterable[str] = (), makes_tables: bool = True) -> Study:
    """The study in a file, after `KEY=VALUE` changes.

    An axis may be named like a column unless tables are to be made: an earlier release had fewer.
    """
    changes = tuple(changes)
    document = read_document(path)
    for change in changes:
        document = document.changed(*parse_change(change))
    try:
        frame = _read_frame(document)
        axes = _grid_axes(frame)
        variants = _variants(document, frame)
        for variant in variants.values() if makes_tables else ():
            check_axis_names(frame, *(bool(variant.data.get(key)) for key in ("model", "test")))
        precision = frame.reps if isinstance(frame.reps, Precision) else None
        reps = frame.reps.max if isinstance(frame.reps, Precision) else frame.reps
        cells = _cells(axes, variants, reps)
        _check_whole(frame, cells)
    except InputError as error:
        raise document.locate(error) from None
    name = frame.name or re.sub(UNSAFE_IN_NAME, "_", path.stem)
    scenarios = {"scenario": tuple(frame.scenarios)} if frame.scenarios else {}
    axes |= scenarios
    if looks := sorted({cell.coordinates["n"] for cell in cells if cell.is_look}):
        axes["n"] = tuple(looks)
    return Study(name, reps, precision, frame.solve, axes, cells, path.absolute(), changes)


def _read_frame(document: Document) -> Frame:
    for key in document.data:
        require_known("key", key, ModelTestFile.model_fields, key)
    shared = {key: value for key, value in document.data.items() if key in Frame.model_fields}
    return validate(Frame, shared, {})


def _grid_axes(frame: Frame) -> dict[str, tuple[Coordinate, ...]]:
    axes: dict[str, tuple[Coordinate, ...]] = {}
    for axis, values in frame.grid.items():
        is_plain = quote(axis) == axis and len(axis) <= 80
        require(
            is_plain, "an axis is named with letters, digits and _, such as subj_n", "grid", axis
        )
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
        variants[name], set_by = base, dict[Key, str]()
        for dotted in changes or {}:
            key = ("scenarios", name, dotted)
            is_shared = dotted.split(".")[0] in Frame.model_fields
            require(not is_shared, "is the same for all scenarios, so one cannot change it", *key)
            first = set_by.setdefault(variants[name].key_of(dotted), dotted)
            require(first == dotted, f"is the same parameter as {first}; name it once", *key)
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
    _check_size(len(variants) * math.prod(map(len, axes.values())), reps, "grid")
    used: set[str] = set()
    cells = []
    for point, scenario in product(product(*axes.values()), variants):
        coordinates = dict(zip(axes, point, strict=True))
        numbers = _Watched({axis: float(value) for axis, value in coordinates.items()}, used)
        coordinates |= {} if scenario is None else {"scenario": scenario}
        document = variants[scenario]
        try:
            for n, resolved in _resolve(document.data, numbers):
                cells.append(Cell(coordinates | ({"n": n} if n else {}), *resolved, document))
                _check_size(len(cells), reps, "looks")
        except InputError as error:
            # A fault that the first cell already has is the file's, not that cell's.
            shown = (
                coordinates if cells else {k: v for k, v in coordinates.items() if k == "scenario"}
            )
            raise _in_cell(error, document, shown) from None
    for axis in axes:
        require(axis in used, "nothing uses this axis, so its cells would be equal", "grid", axis)
    return tuple(cells)


def _resolve(data: Mapping[str, object], axes: Axes) -> Iterable[tuple[int | None, Resolved]]:
    if data.get("test") is not None:
        return resolve_looks(data, axes)
    for key in ("looks", "plans"):
        require(data.get(key) is None, "is for a Bayes factor design, which needs `test`", key)
    return [(None, resolve_cell({k: v for k, v in data.items() if v is not None}, axes))]


def _check_size(cells: int, reps: int, key: str) -> None:
    require(cells <= MAX_CELLS, f"has {cells:,} cells; the limit is {MAX_CELLS:,}", key)
    problem = f"makes {cells * reps:,} fits in all; the limit is {MAX_FITS:,}"
    require(cells * reps <= MAX_FITS, problem, "reps")


def _check_whole(frame: Frame, cells: tuple[Cell, ...]) -> None:
    """What the cells must have in common, and what the shared keys ask of them."""
    first = cells[0]
    kinds = {(bool(cell.monitoring), cell.is_look) for cell in cells}
    require(
        len(kinds) == 1, "cannot mix simple tests, tests of models and other studies", "scenarios"
    )
    if isinstance(frame.reps, Precision):
        require(not first.is_look, "must be one number for a model's looks", "reps")
        has_aims = all(cell.monitoring.plans if cell.monitoring else cell.goals for cell in cells)
        require(has_aims, "needs goals or plans, whose error it is", "reps", "mcse")
    elif first.monitoring:
        rows = frame.reps * max(len(cell.monitoring.looks) for cell in cells if cell.monitoring)
        require(rows <= MAX_FITS, f"times the looks is {rows:,}; the limit is {MAX_FITS:,}", "reps")
    goals = dict.fromkeys(name for cell in cells for name in cell.goals)
    for at, entry in enumerate(frame.solve):
        if entry.evidence:
            require(
                bool(first.monitoring),
                "is for a Bayes factor design, with `test`",
                "solve",
                at,
                "evidence",
            )
            continue
        require(not first.monitoring, "needs `evidence` and `boundary` here", "solve", at)
        require_known("goal", str(entry.goal), goals, "solve", at, "goal")
        require_known("axis", str(entry.axis), frame.grid, "solve", at, "axis")
        has_values = len(frame.grid[str(entry.axis)]) > 1
        require(has_values, "needs at least two values in the grid", "solve", at, "axis")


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
