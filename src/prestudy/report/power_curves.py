"""The probability of meeting each goal, along the sample size."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from prestudy.report import curves
from prestudy.report.forest import add_forest
from prestudy.report.goal_labels import goal_caption, goal_heading, goal_names
from prestudy.report.grid import Grid
from prestudy.report.run_view import FigurePage, RunView, pages
from prestudy.report.sheet import Sheet, sheet_for
from prestudy.report.style import REFERENCE, styled
from prestudy.report.text import sentences

TITLE = "Probability of meeting each goal"
_TARGET = 0.8
_PANELS = 12
_LIMITS = (-0.03, 1.03)
_TICKS = {step / 5: f"{step / 5:.1f}" for step in range(6)}


def power_curves(run: RunView) -> Iterator[tuple[str, Figure]]:
    grid = curves.curve_grid(run)
    for page in pages(goal_names(run), "goal", _PANELS // len(grid.facets())):
        yield f"power_curves{page.suffix}", (_curves if grid.x else _one_cell)(run, grid, page)


@styled()
def _curves(run: RunView, grid: Grid, page: FigurePage) -> Figure:
    facets = grid.facets()
    panels = len(page.names) * len(facets)
    most = len(facets) if 2 <= len(facets) <= 4 else 3
    sheet = sheet_for(TITLE, panels, most, y_label="Probability", share_x=True, share_y=True)
    for name in page.names:
        rows = run.rows(run.power, "goal", name)
        for facet in facets:
            panel = curves.add_curve_panel(sheet, run, grid, goal_heading(run, grid, name, facet))
            panel.y_ticks = _TICKS
            panel.axes.set_ylim(_LIMITS)
            panel.axes.axhline(_TARGET, **REFERENCE)
            for x, line, style in curves.each_series(grid, facet, rows):
                values = [line["probability"], line["lower"], line["upper"]]
                curves.draw_curve(panel.axes, x, values, style)
    return sheet.finish(_caption(run, grid, page), curves.series_keys(grid))


@styled()
def _one_cell(run: RunView, grid: Grid, page: FigurePage) -> Figure:
    sheet = Sheet(TITLE, 1, share_x=True)
    for name in page.names:
        rows = run.rows(run.power, "goal", name)
        labels = [f"{probability:.2f}" for probability in rows["probability"]]
        panel = add_forest(sheet, goal_heading(run, grid, name, {}), labels, rows, "probability")
        panel.x_label, panel.x_ticks = "Probability", _TICKS
        panel.axes.set_xlim(_LIMITS)
        panel.axes.axvline(_TARGET, **REFERENCE)
    return sheet.finish(_caption(run, grid, page))


def _caption(run: RunView, grid: Grid, page: FigurePage) -> str:
    text = (
        f"{curves.interval_words(grid)} are 95% Monte Carlo intervals (Wilson); "
        f"the grey dashed line is at {_TARGET}."
    )
    return goal_caption(run, grid, page, sentences(text, curves.shift_note(grid)))
