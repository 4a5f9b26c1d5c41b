"""The job that draws a run's figures from its tables, and writes its report."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from prestudy.files import read_json
from prestudy.planning.trajectories import as_arrays
from prestudy.report.account import MOST_READ
from prestudy.report.evidence_figures import MAX_CELLS, EvidenceView, evidence_figures
from prestudy.report.grid import Grid, spread
from prestudy.report.page import write_page
from prestudy.report.reporting import Report
from prestudy.report.run_figures import run_figures
from prestudy.report.run_view import MAX_FOCAL, RunView
from prestudy.report.saving import save_figure
from prestudy.report.text import replications, sentences, shown
from prestudy.store.folder import ResultsFolder
from prestudy.store.manifest import Manifest
from prestudy.store.results import Results, headline_parameters
from prestudy.study.spec import Spec
from prestudy.study.study import cell_label


def draw(folder: ResultsFolder) -> None:
    manifest = Manifest.read(folder)
    results, made = Results(folder.path), []
    if manifest.is_bayes_factor_design:
        figures, size = evidence_figures(_evidence_view(results, manifest)), None
        tested = (cell.monitoring.parameter for cell in manifest.cells if cell.monitoring)
        focal: Sequence[str] = list(dict.fromkeys(filter(None, tested)))
    else:
        view = _view(results, manifest)
        figures, focal, size = run_figures(view), view.focal, view.size_axis
    with folder.publishing("figures", manifest.figures_fingerprint()) as staged:
        for name, figure in figures:
            made += save_figure(figure, staged / "figures", name)
        write_page(Report(results, manifest, made, focal, size).page(), staged / "report.html")


def _evidence_view(results: Results, manifest: Manifest) -> EvidenceView:
    places = list({cell_label(cell.place): cell for cell in manifest.cells}.items())
    cells = []
    for label, listed in spread(places, MAX_CELLS):
        assert listed.monitoring
        filters = [(axis, "==", value) for axis, value in listed.place.items()]
        table = pq.read_table(results.folder / "trajectories.parquet", filters=filters or None)
        cells.append((shown(label.replace("=", " = ")), as_arrays(table, listed.monitoring)))
    flagged = sum(cell.flagged.sum() for _, cell in cells)
    failed = sum(np.isnan(cell.log_bf10).sum() for _, cell in cells)
    note = sentences(
        f"Only {len(cells)} of the {len(places):,} cells are shown." * (len(cells) < len(places)),
        f"\n{replications([cell.reps for cell in manifest.cells])}, so a share's Monte Carlo error",
        f"is at most {0.5 / math.sqrt(min(cell.reps for cell in manifest.cells)):.1%}.",
        f"{flagged:,} looks' fits are flagged and {failed:,} failed." * ("n" in manifest.axes),
    )
    return EvidenceView(cells, [entry.boundary for entry in manifest.solve if entry.boundary], note)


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
    cells = read_json(results.folder / "provenance.json")["cells"]
    specs = [Spec.model_validate(cell["spec"]) for cell in spread(cells, MOST_READ)]
    focal = focal or headline_parameters(specs)
    grid = Grid.arrange(manifest.axes, size := size_axis(cells))
    return RunView(
        axes=manifest.axes,
        reps=[cell.reps for cell in manifest.cells],
        goals=[cell.goals for cell in manifest.cells],
        focal=focal,
        power=results.power,
        width=results.width,
        recovery=results.recovery,
        estimates=_detailed_estimates(results, grid, focal[:MAX_FOCAL]),
        doubtful=_estimates(results, grid, [], [("status", "!=", "ok")]).drop_duplicates(),
        size_axis=size,
        typical={name for spec in specs for name in spec.for_a_typical_unit},
        solved=results.solved,
    )


def _detailed_estimates(results: Results, grid: Grid, focal: list[str]) -> pd.DataFrame:
    """Only the rows that are drawn: a large study's would not fit in memory."""
    filters: list[tuple[str, str, Any]] = [("parameter", "in", focal)]
    for axis, values in grid.for_details().kept.items():
        # Parquet gives the least of some zeros as -0.0, which "in" does not take for 0.0.
        filters.append((axis, "in", [*values, *(-value for value in values if value == 0)]))
    return _estimates(results, grid, ["parameter", "truth", "estimate", "lower", "upper"], filters)


def _estimates(
    results: Results, grid: Grid, columns: list[str], filters: Sequence[tuple[str, str, Any]]
) -> pd.DataFrame:
    path = results.folder / "estimates.parquet"
    return pd.read_parquet(path, columns=[*grid.axes, "rep", "status", *columns], filters=filters)
