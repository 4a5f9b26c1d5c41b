"""Every replication's interval, and its estimate against a truth that is drawn."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prestudy.report.cell_panels import CellPanels
from prestudy.report.grid import spread
from prestudy.report.style import ACCENT, DARK, LIGHT, REFERENCE, TRUTH, key, styled
from prestudy.report.ticks import round_ticks

# More lines than this merge in a panel.
_MAX_INTERVALS = 200
_MAX_POINTS = 1000
_LINE: dict[str, Any] = {"solid_capstyle": "butt", "snap": False}
_DRAWN_TRUTH: dict[str, Any] = TRUTH | {"marker": ".", "markersize": 1.5, "linestyle": ""}
_MARKS: dict[str, dict[str, Any]] = {
    "flagged": {"marker": "v", "color": ACCENT, "linestyle": "", "markersize": 3},
    "failed": {"marker": "x", "color": "black", "linestyle": "", "markersize": 3.5},
}


def is_truth_drawn(cells: CellPanels) -> bool:
    return bool((cells.estimates.groupby(level=0)["truth"].nunique() > 1).any())


@styled()
def intervals_figure(cells: CellPanels, is_sorted: bool) -> Figure:
    order = "sorted by lower bound" if is_sorted else "in order"
    sheet = cells.sheet(f"95% intervals of {cells.label}, {order}", cells.label)
    last = cells.run.most_reps if is_sorted else min(cells.run.most_reps, _MAX_INTERVALS)
    limits = (0.5 - 0.02 * last, 0.5 + 1.02 * last)
    ticks = round_ticks((1, last), 1.5, whole=True) if last > 1 else {1: "1"}
    x_label = "Rank of the lower bound" if is_sorted else "Replication"
    room = 0.75 * 72 * (sheet.width - 1) / sheet.columns / min(last, _MAX_INTERVALS)
    is_drawn = is_truth_drawn(cells)
    for panel, _, rows in cells.each(sheet, x_label=x_label, x_ticks=ticks):
        ordered = rows.sort_values("lower", kind="stable") if is_sorted else rows[:last]
        panel.axes.set_xlim(limits)
        _draw_intervals(panel.axes, ordered, min(room, 2.0), is_drawn)
    text = "Each line is one replication's interval."
    if cells.run.most_reps > _MAX_INTERVALS:
        which = "evenly spaced ranks" if is_sorted else "the first"
        text += (
            f" Only {_MAX_INTERVALS} of {cells.run.most_reps:,} replications are shown: {which}."
        )
    return sheet.finish(cells.caption(text), _keys(cells, is_drawn))


@styled()
def against_truth_figure(cells: CellPanels) -> Figure:
    sheet = cells.sheet(f"Estimates of {cells.label} against its drawn truth", "Estimate")
    for panel, _, rows in cells.each(sheet, x_label=f"True {cells.label}"):
        truth, estimate = rows[["truth", "estimate"]][:_MAX_POINTS].to_numpy().T
        panel.axes.plot(truth, estimate, ".", color=DARK, alpha=0.5, mew=0, ms=4, gid="estimates")
        ends = [rows["truth"].min(), rows["truth"].max()]
        panel.axes.plot(ends, ends, **TRUTH)
    text = "Each point is one replication; on the line, the estimate equals the truth."
    if cells.run.most_reps > _MAX_POINTS:
        text += f" Only the first {_MAX_POINTS:,} replications are shown."
    return sheet.finish(cells.caption(text))


def _draw_intervals(axes: Axes, rows: pd.DataFrame, width: float, is_drawn: bool) -> None:
    positions = np.arange(1, len(rows) + 1)
    kept = spread(range(len(rows)), _MAX_INTERVALS)
    x, (lower, upper, truth) = positions[kept], rows[["lower", "upper", "truth"]].to_numpy()[kept].T
    excludes = (lower > 0) | (upper < 0)
    includes = ~excludes & ~np.isnan(lower)
    for name, chosen, color in (("excludes", excludes, DARK), ("includes", includes, LIGHT)):
        # One line with gaps is quicker than a collection of segments.
        ends = np.column_stack([lower, upper, np.full(len(x), np.nan)])[chosen].ravel()
        axes.plot(np.repeat(x[chosen], 3), ends, gid=name, color=color, lw=width, **_LINE)
    if is_drawn:
        axes.plot(x, truth, gid="truth", **_DRAWN_TRUTH)
    elif not np.isnan(true_value := rows["truth"].max()):
        axes.plot(axes.get_xlim(), [true_value] * 2, gid="truth", **TRUTH)
    # As an artist, so that the axis does not stretch to a 0 that is far away.
    zero = key("", transform=axes.get_yaxis_transform(), **REFERENCE | {"zorder": 3})
    zero.set_data([0, 1], [0, 0])
    axes.add_artist(zero)
    for status, style in _MARKS.items():
        marked = positions[rows["status"].to_numpy() == status]
        if len(marked):
            top = np.full(len(marked), 0.97)
            axes.plot(marked, top, transform=axes.get_xaxis_transform(), gid=status, **style)


def _keys(cells: CellPanels, is_drawn: bool) -> list[Artist]:
    present = set(cells.estimates["status"].unique())
    return [
        key("excludes 0", color=DARK, linewidth=2),
        key("includes 0", color=LIGHT, linewidth=2),
        key("truth", **(_DRAWN_TRUTH if is_drawn else TRUTH)),
        key("0", **REFERENCE),
        *(key(status, **style) for status, style in _MARKS.items() if status in present),
    ]
