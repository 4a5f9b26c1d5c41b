"""The job that draws a run's figures from its tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from prestudy.model.estimands import uses_mean
from prestudy.pipeline.manifest import Manifest
from prestudy.pipeline.results import Results
from prestudy.report.grid import Grid
from prestudy.report.run_figures import run_figures
from prestudy.report.run_view import MAX_FOCAL, RunView
from prestudy.report.saving import save_figure
from prestudy.store.files import read_json
from prestudy.store.folder import ResultsFolder


def draw(folder: ResultsFolder) -> None:
    manifest = Manifest.read(folder)
    made = []
    for name, figure in run_figures(_view(Results(folder.path), manifest)):
        made += save_figure(figure, folder.path / "figures", name)
    folder.record("figures", manifest.figures_fingerprint(), made)


def size_axis(cells: Sequence[Mapping[str, Any]]) -> str | None:
    """The axis that sets the first unit's n, or else a later unit's, the repeats or the trials.

    `cells` are those of provenance.json.
    """
    designs = [cell["spec"]["design"] for cell in cells]
    units = dict.fromkeys(unit for design in designs for unit in design["units"])
    sizes = [[design["units"].get(unit, {}).get("n") for design in designs] for unit in units]
    sizes += [[design.get(key) for design in designs] for key in ("repeats", "trials")]
    axes = [axis for axis in cells[0]["coordinates"] if axis != "scenario"]
    return next((axis for size in sizes for axis in axes if _changes(axis, size, cells)), None)


def _changes(axis: str, sizes: Sequence[Any], cells: Sequence[Mapping[str, Any]]) -> bool:
    """Whether two cells that differ in this axis alone differ in size."""
    seen: dict[tuple[Any, ...], Any] = {}
    for size, cell in zip(sizes, cells, strict=True):
        others = tuple(value for name, value in cell["coordinates"].items() if name != axis)
        if seen.setdefault(others, size) != size:
            return True
    return False


def _view(results: Results, manifest: Manifest) -> RunView:
    goals = [goal for cell in manifest.cells for goal in cell.goals.values()]
    focal = list(dict.fromkeys(goal.parameter for goal in goals if goal.parameter))
    focal = focal or results.headline_parameters()
    cells = read_json(results.folder / "provenance.json")["cells"]
    grid = Grid.arrange(manifest.axes, size := size_axis(cells))
    estimands = {item for cell in cells for item in cell["spec"].get("estimands", {}).items()}
    return RunView(
        axes=manifest.axes,
        reps=manifest.reps,
        goals=[cell.goals for cell in manifest.cells],
        focal=focal,
        power=results.power,
        width=results.width,
        recovery=results.recovery,
        estimates=_detailed_estimates(results, grid, focal[:MAX_FOCAL]),
        doubtful=_estimates(results, grid, [], [("status", "!=", "ok")]).drop_duplicates(),
        size_axis=size,
        typical={name for name, text in estimands if uses_mean(text)},
    )


def _detailed_estimates(results: Results, grid: Grid, focal: list[str]) -> pd.DataFrame:
    """Only the rows that are drawn: a large study's would not fit in memory."""
    wanted = {**grid.for_details().kept, "parameter": focal}
    filters = [(column, "in", values) for column, values in wanted.items()]
    return _estimates(results, grid, ["parameter", "truth", "estimate", "lower", "upper"], filters)


def _estimates(
    results: Results, grid: Grid, columns: list[str], filters: Sequence[tuple[str, str, Any]]
) -> pd.DataFrame:
    path = results.folder / "estimates.parquet"
    return pd.read_parquet(path, columns=[*grid.axes, "rep", "status", *columns], filters=filters)
