"""The probability of meeting each goal, printed in each cell."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from prestudy.report.goal_labels import goal_caption, goal_heading, goal_names
from prestudy.report.grid import Grid, Place
from prestudy.report.lettering import text_width
from prestudy.report.power_curves import TITLE
from prestudy.report.run_view import FigurePage, RunView, pages
from prestudy.report.sheet import Panel, sheet_for
from prestudy.report.style import PAGE_WIDTH, SMALL_SIZE, styled

_MAX_COLUMNS, _MAX_ROWS, _MAX_FACETS = 10, 40, 6
# For one file. Printing a value takes about 4 ms.
_MAX_PANELS, _MAX_VALUES, _MAX_LINES = 12, 400, 40
_CELL_WIDTH, _CELL_HEIGHT, _FLAT_HEIGHT = 0.46, 0.29, 0.17
# Its lightness rises steadily, so it reads in grey too.
_COLORS = colormaps["cividis"]


def power_heatmaps(run: RunView) -> Iterator[tuple[str, Figure]]:
    grid = _grid(run.grid)
    across, down = _directions(grid)
    columns, facets = _panels_across(grid, across, down), len(grid.facets())
    panels = min(_MAX_PANELS, max(_MAX_LINES // len(grid.along(down)), 1) * columns)
    per_page = min(panels // facets, _MAX_VALUES // len(grid.cells()))
    for page in pages(goal_names(run), "goal", per_page):
        yield f"power_heatmap{page.suffix}", _heatmap(run, grid, page)


def _grid(grid: Grid) -> Grid:
    """The longer of the first two axes may run down the page; the facets get what is left."""
    is_x_longer = len(grid.along(grid.x)) > max(len(grid.along(grid.series)), _MAX_COLUMNS)
    sides = (_MAX_ROWS, _MAX_COLUMNS) if is_x_longer else (_MAX_COLUMNS, _MAX_ROWS)
    one = grid.limited(*sides, 1)
    across, down = _directions(one)
    fitting = _MAX_LINES // len(one.along(down)) * _panels_across(one, across, down)
    return grid.limited(*sides, min(_MAX_FACETS, _MAX_VALUES // len(one.cells()), fitting))


def _directions(grid: Grid) -> tuple[str | None, str | None]:
    """The axes that run across and down."""
    is_too_long = len(grid.along(grid.x)) > _MAX_COLUMNS
    return (grid.series, grid.x) if is_too_long else (grid.x, grid.series)


@styled()
def _panels_across(grid: Grid, across: str | None, down: str | None) -> int:
    labels = min(max(map(text_width, grid.value_labels(down))), 1.1)
    room = PAGE_WIDTH - 0.4 - labels
    return min(max(int(room / (len(grid.along(across)) * _CELL_WIDTH + 0.2)), 1), 3)


@styled()
def _heatmap(run: RunView, grid: Grid, page: FigurePage) -> Figure:
    (across, down), facets = _directions(grid), grid.facets()
    most = _panels_across(grid, across, down)
    most = min(most, len(facets)) if len(facets) > 1 else most
    sheet = sheet_for(
        TITLE, len(page.names) * len(facets), most, y_label=run.axis_label(down), share_y=True
    )
    if len(grid.along(across)) > 6:
        sheet.width = PAGE_WIDTH
    # A long list of wide cells is shorter with each error beside its value.
    is_flat = len(grid.along(down)) > _MAX_COLUMNS and len(grid.along(across)) * sheet.columns <= 5
    row_height = _FLAT_HEIGHT if is_flat else _CELL_HEIGHT
    for name in page.names:
        rows = run.rows(run.power, "goal", name)
        for facet in facets:
            height = max(len(grid.along(down)) * row_height, 0.4)
            panel = sheet.add(goal_heading(run, grid, name, facet), height)
            panel.x_label, panel.x_has_names = run.axis_label(across), True
            panel.x_ticks = dict(enumerate(grid.value_labels(across))) if across else {}
            panel.y_ticks = dict(enumerate(grid.value_labels(down))) if down else {}
            _fill(panel, grid, facet, rows, run.most_reps, " ± " if is_flat else "\n±")
    scale = [Patch(color=_COLORS(step / 5), label=f"{step / 5:.1f}") for step in range(6)]
    figure = sheet.finish(goal_caption(run, grid, page, _explanation(run, grid, page)), scale)
    # Numbers rise up the page, but names are read from the top.
    for axes in figure.axes:
        axes.yaxis.set_inverted(down == "scenario")
    return figure


def _fill(
    panel: Panel, grid: Grid, facet: Place, rows: pd.DataFrame, reps: int, joint: str
) -> None:
    across, down = map(grid.along, _directions(grid))
    cells = rows.reindex([grid.number({**facet, **y, **x}) for y in down for x in across])
    values = cells["probability"].to_numpy(float).reshape(len(down), len(across))
    edges = (np.arange(len(side) + 1) - 0.5 for side in (across, down))
    panel.axes.pcolormesh(*edges, values, cmap=_COLORS, vmin=0, vmax=1, ec="white", lw=0.5)
    panel.axes.spines[:].set_visible(False)
    panel.axes.tick_params(length=0)
    decimals = 2 if reps < 1000 else 3
    errors = cells["mcse"].to_numpy(float).reshape(values.shape)
    for (y, x), value in np.ndenumerate(values):
        text = "–" if np.isnan(value) else f"{value:.{decimals}f}{joint}{errors[y, x]:.{decimals}f}"
        color = "white" if value < 0.5 else "black"
        panel.axes.text(x, y, text, size=SMALL_SIZE - 0.5, color=color, ha="center", va="center")


def _explanation(run: RunView, grid: Grid, page: FigurePage) -> str:
    text = "Each cell gives the share of replications that meet the goal ± its Monte Carlo standard"
    text += " error, which is 0 at a share of 0 or 1; the power curves show intervals."
    goals = [run.goals[grid.number(cell)] for cell in grid.cells()]
    is_missing = any(name not in of_cell for of_cell in goals for name in page.names)
    return text + " A dash marks a cell without this goal." * is_missing
