"""How wide the replications' intervals are."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from prestudy.arrays import Floats
from prestudy.report.cell_panels import CellPanels
from prestudy.report.style import ACCENT, DARK, PALE, REFERENCE, TRUTH, key, styled
from prestudy.report.text import sentences, shown, with_error
from prestudy.study.goals import DEFAULT_LEVEL, Goal

_THRESHOLD: dict[str, Any] = REFERENCE | {"color": ACCENT, "linewidth": 1.0, "zorder": 3}
_MAX_LISTED = 8


@styled()
def widths_figure(cells: CellPanels) -> Figure:
    sheet = cells.sheet(f"Widths of the 95% intervals of {cells.label}", "Replications")
    edges = _bin_edges(cells)
    summary = cells.run.rows(cells.run.width, "parameter", cells.parameter)
    goals: list[tuple[str, Goal]] = []
    for panel, number, rows in cells.each(sheet, x_label="Width of the interval", y_is_count=True):
        widths = (rows["upper"] - rows["lower"]).dropna()
        counts, _ = np.histogram(widths.clip(upper=edges[-1]), edges)
        panel.axes.stairs(counts, edges, fill=True, fc=PALE, ec=DARK, lw=0.5, gid="widths")
        mean, error = summary.loc[number, ["mean_width", "mcse"]]
        panel.heading = f"{panel.heading}\nmean {with_error(mean, error)}".strip()
        panel.axes.axvline(mean, gid="mean", **TRUTH)
        for name, goal in cells.run.goals[number].items():
            if goal.parameter == cells.parameter and goal.width_below:
                goals.append((name, goal))
                if _is_comparable(goal):
                    panel.axes.axvline(goal.width_below, gid="threshold", **_THRESHOLD)
    keys = [key("mean width", **TRUTH)]
    keys += [key("a goal's limit", **_THRESHOLD)] * any(_is_comparable(goal) for _, goal in goals)
    return sheet.finish(cells.caption(_explanation(cells, edges, goals)), keys)


def _all_widths(cells: CellPanels) -> Floats:
    widths = (cells.estimates["upper"] - cells.estimates["lower"]).to_numpy()
    return widths[np.isfinite(widths)]


def _bin_edges(cells: CellPanels) -> Floats:
    """The same for all cells. A few huge widths must not squeeze the rest into one bin."""
    widths = _all_widths(cells)
    if len(widths):
        widths = widths.clip(max=3 * np.quantile(widths, 0.95))
    return np.histogram_bin_edges(widths, 20 if cells.run.most_reps < 50 else 40)


def _is_comparable(goal: Goal) -> bool:
    return goal.level in (None, DEFAULT_LEVEL)


def _explanation(cells: CellPanels, edges: Floats, goals: list[tuple[str, Goal]]) -> str:
    limits = {f"{shown(n)} at {shown(g.width_below or 0)}": _is_comparable(g) for n, g in goals}
    marked = [text for text, is_marked in limits.items() if is_marked]
    others = [text for text, is_marked in limits.items() if not is_marked]
    return sentences(
        "Means are ± their Monte Carlo standard error, without failed fits.",
        f"Limits: {_listed(marked)}." * bool(marked),
        f"Not marked, being for intervals of another level: {_listed(others)}." * bool(others),
        "The last bin holds all greater widths." * bool((_all_widths(cells) > edges[-1]).any()),
    )


def _listed(texts: list[str]) -> str:
    return ", ".join(texts[:_MAX_LISTED]) + " and more" * (len(texts) > _MAX_LISTED)
