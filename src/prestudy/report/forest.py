"""Named values with their intervals, one below another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from prestudy.report.sheet import Panel, Sheet
from prestudy.report.style import DARK

_ROW_HEIGHT = 0.25


def add_forest(
    sheet: Sheet, heading: str, labels: Sequence[str], rows: pd.DataFrame, column: str
) -> Panel:
    """`rows` have `column`, `lower` and `upper`."""
    y = np.arange(len(rows))
    panel = sheet.add(heading, _ROW_HEIGHT * len(rows), y_ticks=dict(enumerate(labels)))
    panel.axes.hlines(y, rows["lower"], rows["upper"], color=DARK, linewidth=1.0, gid="interval")
    panel.axes.plot(
        rows[column], y, "o", color=DARK, mfc="white", ms=4.5, gid="statistic", zorder=3
    )
    panel.axes.set_ylim(len(rows) - 0.5, -0.5)
    return panel
