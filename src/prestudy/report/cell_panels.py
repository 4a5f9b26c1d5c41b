"""A panel for each cell, with one parameter's replications."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from prestudy.report.grid import Grid
from prestudy.report.run_view import MAX_FOCAL, RunView
from prestudy.report.sheet import Panel, Sheet, panel_height, sheet_for
from prestudy.report.text import sentences


@dataclass(frozen=True)
class CellPanels:
    run: RunView
    parameter: str

    @property
    def label(self) -> str:
        return self.run.parameter_label(self.parameter)

    @cached_property
    def grid(self) -> Grid:
        return self.run.grid.for_details()

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Indexed by the cell's number."""
        rows = self.run.rows(self.run.estimates, "parameter", self.parameter)
        return rows[rows.index.isin([self.grid.number(cell) for cell in self.grid.cells()])]

    def sheet(self, title: str, y_label: str) -> Sheet:
        """A column for each value of x."""
        most = len(self.grid.along(self.grid.x)) if self.grid.series else 4
        panels = len(self.grid.cells())
        return sheet_for(title, panels, most, y_label=y_label, share_x=True, share_y=True)

    def each(self, sheet: Sheet, **details: Any) -> Iterator[tuple[Panel, int, pd.DataFrame]]:
        """Adds the panels. Yields those whose cell has the parameter, with its number and rows."""
        cells = self.grid.cells()
        height = min(panel_height(sheet), 5 * sheet.columns / len(cells))
        for cell in cells:
            number = self.grid.number(cell)
            rows = self.estimates[self.estimates.index == number].sort_values("rep")
            lines = [self.grid.label(cell)]
            if any(self.run.doubts(cells)):
                lines.append("{:,} flagged, {:,} failed".format(*self.run.doubts([cell])))
            lines += ["not in this model"] * rows.empty
            panel = sheet.add("\n".join(filter(None, lines)), height, **details)
            if not rows.empty:
                yield panel, number, rows

    def caption(self, text: str) -> str:
        total = len(self.run.focal)
        left_out = f"Only {MAX_FOCAL} of the goals' {total} parameters have such a figure."
        return self.run.caption(
            sentences(text, left_out * (total > MAX_FOCAL)), self.grid, [self.parameter]
        )
