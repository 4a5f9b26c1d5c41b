"""The outcome by condition: as observed, and as the model expects it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prestudy.report.curves import draw_curve
from prestudy.report.pilot.view import FEW_ON_X, Comparison, Comparisons
from prestudy.report.sheet import Panel, panel_height, sheet_for
from prestudy.report.style import key, series_style, styled
from prestudy.report.text import sentences, shown

# Multiples of these, modulo 1, fill a square evenly, and the same way each time.
_JITTER_STEPS = (0.7548777, 0.5698403)


@styled()
def comparisons_figure(title: str, comparisons: Comparisons, description: str) -> Figure:
    panels = comparisons.panels
    sheet = sheet_for(
        title, len(panels), y_label=shown(comparisons.y_label), share_y=comparisons.share_y
    )
    for comparison in panels:
        panel = sheet.add(comparison.heading, panel_height(sheet), x_label=shown(comparison.x_name))
        _draw(panel, comparison)
    return sheet.finish(sentences(comparisons.note, description))


def _draw(panel: Panel, comparison: Comparison) -> None:
    lanes = max(len(comparison.series_labels), 1)
    if (levels := comparison.x_levels) is not None:
        panel.x_ticks, panel.x_has_names = dict(enumerate(map(shown, levels))), True
        panel.axes.set_xlim(-0.5, len(levels) - 0.5)
    labels = comparison.series_labels
    lane = _room(comparison) / lanes
    for position in range(lanes):
        shift = (position - (lanes - 1) / 2) * lane
        means, style = _of_series(comparison.means, position), _style(comparison, position)
        x = means["x"].to_numpy(float) + shift
        if comparison.points is None:
            draw_curve(panel.axes, x, [means["y"], means["lower"], means["upper"]], style)
        else:
            _scatter(panel.axes, _of_series(comparison.points, position), shift, lane, style)
            outlined: dict[str, Any] = style | {"mec": "black", "markersize": 5, "zorder": 3}
            panel.axes.plot(x, means["y"].to_numpy(), gid="statistic", **outlined)
    panel.legend = [key(shown(text), **_style(comparison, at)) for at, text in enumerate(labels)]


def _room(comparison: Comparison) -> float:
    """The width that the series share at one value of x; none where x has many values."""
    if comparison.x_levels is not None:
        return 0.6
    values = np.unique([] if comparison.points is None else comparison.points["x"])
    return 0.4 * float(np.diff(values).min()) if 1 < len(values) <= FEW_ON_X else 0.0


def _of_series(rows: pd.DataFrame, position: int) -> pd.DataFrame:
    return rows[rows["series"] == position]


def _style(comparison: Comparison, position: int) -> dict[str, Any]:
    style = series_style(position)
    if comparison.x_levels is None:
        return style | ({"marker": ""} if comparison.points is None else {})
    # Lines between levels only help to show an interaction.
    return style | ({} if comparison.series_labels else {"linestyle": ""})


def _scatter(
    axes: Axes, points: pd.DataFrame, shift: float, lane: float, style: dict[str, Any]
) -> None:
    x, y = points[["x", "y"]].to_numpy(float).T
    jitter = (np.outer(_JITTER_STEPS, np.arange(len(x))) + 0.5) % 1 - 0.5
    is_short_scale = len(y) > 0 and np.ptp(y) <= 10 and (y == np.round(y)).all()
    x, y = x + shift + 0.7 * lane * jitter[0], y + 0.3 * is_short_scale * jitter[1]
    alpha = float(np.clip(5 / np.sqrt(len(points) + 1), 0.12, 0.5))
    faint: dict[str, Any] = style | {"linestyle": "", "markersize": 3, "mew": 0, "alpha": alpha}
    axes.plot(x, y, gid="points", **faint)
