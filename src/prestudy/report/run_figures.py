"""The figures of a run."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from prestudy.report.cell_panels import CellPanels
from prestudy.report.intervals import against_truth_figure, intervals_figure, is_truth_drawn
from prestudy.report.power_curves import power_curves
from prestudy.report.power_heatmap import power_heatmaps
from prestudy.report.recovery import recovery_figures
from prestudy.report.run_view import MAX_FOCAL, RunView
from prestudy.report.saving import file_stems
from prestudy.report.widths import widths_figure


def run_figures(run: RunView) -> Iterator[tuple[str, Figure]]:
    """Each with its file's stem, made only when asked for."""
    yield from power_heatmaps(run)
    yield from power_curves(run)
    for parameter, stem in file_stems(run.focal[:MAX_FOCAL]).items():
        cells = CellPanels(run, parameter)
        yield f"intervals_{stem}", intervals_figure(cells, is_sorted=False)
        yield f"sorted_intervals_{stem}", intervals_figure(cells, is_sorted=True)
        yield f"widths_{stem}", widths_figure(cells)
        if is_truth_drawn(cells):
            yield f"against_truth_{stem}", against_truth_figure(cells)
    yield from recovery_figures(run)
