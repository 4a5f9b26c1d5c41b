"""A statistic along the x axis of a grid, with a line for each series and Monte Carlo intervals."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from prestudy.arrays import Floats
from prestudy.report.grid import Grid, Place
from prestudy.report.run_view import RunView
from prestudy.report.sheet import Panel, Sheet, panel_height
from prestudy.report.style import MAX_SERIES, key, series_style

# With more values than this on x, intervals are a band and ticks are round numbers.
_FEW_VALUES = 12
_MAX_VALUES, _MAX_NAMES, _MAX_FACETS = 200, 24, 6
_LOG_SCALE_RATIO = 30


def curve_grid(run: RunView, x: str | None = None) -> Grid:
    """`x` replaces the run's usual choice."""
    grid = Grid.arrange(run.axes, x) if x else run.grid
    most = _MAX_NAMES if grid.x == "scenario" else _MAX_VALUES
    return grid.limited(most, MAX_SERIES, _MAX_FACETS)


def add_curve_panel(sheet: Sheet, run: RunView, grid: Grid, heading: str) -> Panel:
    x = _positions(grid)
    panel = sheet.add(heading, panel_height(sheet), x_label=run.axis_label(grid.x))
    panel.x_has_names = _has_names(grid)
    if grid.x is None:
        panel.x_ticks = {}
    elif len(x) <= _FEW_VALUES or _has_names(grid) or _is_logarithmic(grid):
        panel.x_ticks = dict(zip(x.tolist(), grid.value_labels(grid.x), strict=True))
    if _is_logarithmic(grid):
        panel.axes.set_xscale("log")
        panel.axes.minorticks_off()
        panel.x_label += ", log scale"
    even = _evenly(grid, x)
    margin = 0.5 if _has_names(grid) or len(x) == 1 else 0.06 * np.ptp(even) + _shifts(grid)[-1]
    panel.axes.set_xlim(*_back(grid, np.array([even[0] - margin, even[-1] + margin])))
    return panel


def each_series(
    grid: Grid, facet: Place, rows: pd.DataFrame, apart: bool = True
) -> Iterator[tuple[Floats, pd.DataFrame, dict[str, Any]]]:
    """Where to draw, the row for each place (NaN if the cell has none), and in which style."""
    even = _evenly(grid, _positions(grid))
    for position, (line, shift) in enumerate(
        zip(grid.along(grid.series), _shifts(grid), strict=True)
    ):
        cells = [grid.number({**facet, **line, **at}) for at in grid.along(grid.x)]
        yield _back(grid, even + shift * apart), rows.reindex(cells), _style(grid, position)


def draw_curve(axes: Axes, x: Floats, values: Sequence[Any], style: dict[str, Any]) -> None:
    """`values` are the statistic and the two ends of its interval."""
    middle, lower, upper = (np.asarray(column, dtype=float) for column in values)
    if style["marker"]:
        axes.vlines(x, lower, upper, color=style["color"], linewidth=1.0, gid="interval")
    else:
        axes.fill_between(x, lower, upper, color=style["color"], alpha=0.22, linewidth=0)
    axes.plot(x, middle, gid="statistic", zorder=3, **style)


def series_keys(grid: Grid, **changes: Any) -> list[Artist]:
    lines = grid.along(grid.series) if grid.series else []
    return [key(grid.label(line), **_style(grid, at) | changes) for at, line in enumerate(lines)]


def interval_words(grid: Grid) -> str:
    return "Bars" if _style(grid, 0)["marker"] else "Bands"


def shift_note(grid: Grid) -> str:
    return "Series are set slightly apart along the x axis." * bool(_shifts(grid).any())


def _shifts(grid: Grid) -> Floats:
    """Of each series along x, so that no interval hides another."""
    even, count = _evenly(grid, _positions(grid)), len(grid.along(grid.series))
    if not 1 < len(even) <= _FEW_VALUES:
        return np.zeros(count)
    apart = min(0.045 * np.ptp(even), 0.6 * np.diff(even).min() / count)
    return (np.arange(count) - (count - 1) / 2) * apart


def _style(grid: Grid, position: int) -> dict[str, Any]:
    if _has_names(grid):
        return series_style(position) | {"linestyle": ""}
    return series_style(position) | ({"marker": ""} if len(_positions(grid)) > _FEW_VALUES else {})


def _has_names(grid: Grid) -> bool:
    return grid.x in (None, "scenario")


def _positions(grid: Grid) -> Floats:
    if grid.x is None or _has_names(grid):
        return np.arange(len(grid.along(grid.x)), dtype=float)
    return np.array(grid.kept[grid.x], dtype=float)


def _is_logarithmic(grid: Grid) -> bool:
    """For values such as 10, 30, 100 and 300, which would crowd at the left."""
    x = _positions(grid)
    return bool(0 < x[0] <= x[-1] / _LOG_SCALE_RATIO and np.median(x) < x[-1] / 3)


def _evenly(grid: Grid, x: Floats) -> Floats:
    """On the scale where distances are as they look."""
    return np.log(x) if _is_logarithmic(grid) else x


def _back(grid: Grid, even: Floats) -> Floats:
    return np.exp(even) if _is_logarithmic(grid) else even
