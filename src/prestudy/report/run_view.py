"""What a run's figures are drawn from, and what their captions say of it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from prestudy.report.grid import Grid, Place
from prestudy.report.text import replications, sentences, shown
from prestudy.study.goals import Goal
from prestudy.study.study import Coordinate
from prestudy.words import counted

MAX_FOCAL = 6
_MAX_PAGES = 4


@dataclass(frozen=True)
class RunView:
    axes: Mapping[str, Sequence[Coordinate]]
    # For each cell, in the order of `itertools.product` over the axes.
    reps: Sequence[int]
    goals: Sequence[Mapping[str, Goal]]
    # The parameters that goals are about.
    focal: Sequence[str]
    power: pd.DataFrame
    width: pd.DataFrame
    recovery: pd.DataFrame
    # At least of the first `MAX_FOCAL` focal parameters, in the cells of `Grid.for_details`.
    estimates: pd.DataFrame
    # The axes and `status` of every fit that is flagged or failed.
    doubtful: pd.DataFrame
    # The axis that sets the sample size, if that is known.
    size_axis: str | None = None
    # The estimands that use `mean()`.
    typical: Collection[str] = ()
    solved: pd.DataFrame | None = None

    @cached_property
    def grid(self) -> Grid:
        return Grid.arrange(self.axes, self.size_axis)

    @property
    def most_reps(self) -> int:
        return max(self.reps)

    def rows(self, table: pd.DataFrame, column: str, name: str) -> pd.DataFrame:
        """Of one goal or parameter, indexed by their cell's number."""
        chosen = table[table[column] == name]
        return chosen.set_axis(self.grid.numbers(chosen))

    def answers(self, goal: str) -> list[dict[str, Any]]:
        """The goal's rows of solved.csv."""
        if self.solved is None:
            return []
        return self.solved[self.solved["goal"] == goal].to_dict("records")

    def axis_label(self, axis: str | None) -> str:
        return f"Sample size ({axis})" if axis and axis == self.size_axis else axis or ""

    def parameter_label(self, name: str) -> str:
        return shown(name) + (" (typical unit)" if name in self.typical else "")

    def doubts(self, cells: Iterable[Place]) -> tuple[int, int]:
        """How many of these cells' fits are flagged, and how many failed."""
        numbers = [self.grid.number(cell) for cell in cells]
        flagged, failed = (sum(of.get(n, 0) for n in numbers) for of in self._doubts_by_cell)
        return flagged, failed

    def caption(self, text: str, grid: Grid, parameters: Iterable[str | None]) -> str:
        """`text`, then what every figure must say."""
        cells = grid.cells()
        flagged, failed = self.doubts(cells)
        fits = sum(self.reps[grid.number(cell)] for cell in cells)
        typical = [shown(n) for n in dict.fromkeys(parameters) if n and n in self.typical]
        return sentences(
            text,
            f"{', '.join(typical)}: for a typical unit, with group effects at 0." * bool(typical),
            grid.note(),
            f"\n{replications(self.reps)};",
            f"of {counted(fits, 'fit')}, {flagged:,} flagged and",
            f"{failed:,} failed.",
        )

    @cached_property
    def _doubts_by_cell(self) -> list[dict[int, int]]:
        rows = (self.rows(self.doubtful, "status", status) for status in ("flagged", "failed"))
        return [chosen.index.value_counts().to_dict() for chosen in rows]


class FigurePage(NamedTuple):
    # Of the file's stem.
    suffix: str
    names: Sequence[str]
    note: str


def pages(names: Sequence[str], noun: str, per_page: int) -> Iterator[FigurePage]:
    """Goals or parameters, shared out over a bounded number of files."""
    per_page = max(per_page, 1)
    kept = names[: per_page * _MAX_PAGES]
    note = f"Only the first {len(kept)} of {counted(len(names), noun)} are drawn."
    for number, first in enumerate(range(0, len(kept), per_page), 1):
        suffix = f"_{number}" if number > 1 else ""
        yield FigurePage(suffix, kept[first : first + per_page], note * (len(kept) < len(names)))
