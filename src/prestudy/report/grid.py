"""Which axis of a study goes where in a figure, and which values are left out of a large grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from prestudy.report.text import distinctly, shown
from prestudy.study.study import Coordinate

Item = TypeVar("Item")
# Values of some of the axes.
Place = Mapping[str, Coordinate]

_DETAIL_COLUMNS, _DETAIL_ROWS, _DETAILS_OF_ONE_AXIS = 5, 6, 12


@dataclass(frozen=True)
class Grid:
    # All of the study's axes and values, in its own order.
    axes: Mapping[str, Sequence[Coordinate]]
    # The values to show of each axis that varies: first for x, then for series, then for panels.
    kept: Mapping[str, Sequence[Coordinate]]

    @classmethod
    def arrange(cls, axes: Mapping[str, Sequence[Coordinate]], x: str | None) -> Self:
        """Without a choice for x, it is the longest axis of numbers. Scenarios are series."""
        varying = [axis for axis, values in axes.items() if len(values) > 1]
        if varying and x not in varying:
            x = max(varying, key=lambda axis: (axis != "scenario", len(axes[axis])))
        varying.sort(key=lambda axis: (axis != x, axis != "scenario", -len(axes[axis])))
        return cls(axes, {a: axes[a] if a == "scenario" else sorted(axes[a]) for a in varying})

    @property
    def x(self) -> str | None:
        return next(iter(self.kept), None)

    @property
    def series(self) -> str | None:
        return next(iter(list(self.kept)[1:]), None)

    def along(self, axis: str | None) -> list[Place]:
        return [{axis: value} for value in self.kept[axis]] if axis else [{}]

    def facets(self) -> list[Place]:
        return self._combinations(list(self.kept)[2:])

    def cells(self) -> list[Place]:
        """With x changing fastest."""
        return self._combinations(list(self.kept)[::-1])

    def limited(self, x: int, series: int, facets: int) -> Self:
        names = list(self.kept)
        return self._within(names[:1], x)._within(names[1:2], series)._within(names[2:], facets)

    def for_details(self) -> Self:
        """The cells that get a panel each."""
        names = list(self.kept)
        columns = _DETAIL_COLUMNS if self.series else _DETAILS_OF_ONE_AXIS
        return self._within(names[:1], columns)._within(names[1:], _DETAIL_ROWS)

    def number(self, cell: Place) -> int:
        """Its position in `itertools.product` over the study's axes."""
        number = 0
        for axis, values in self.axes.items():
            number = number * len(values) + (values.index(cell[axis]) if axis in cell else 0)
        return number

    def numbers(self, frame: pd.DataFrame) -> np.ndarray:
        """Likewise, of each row's cell."""
        numbers = np.zeros(len(frame), dtype=np.int64)
        for axis, values in self.axes.items():
            numbers = numbers * len(values) + pd.Index(values).get_indexer(frame[axis])
        return numbers

    def value_labels(self, axis: str | None) -> list[str]:
        return distinctly(self.kept[axis]) if axis else [""]

    def label(self, place: Place) -> str:
        labels = {a: self.value_labels(a)[self.kept[a].index(v)] for a, v in place.items()}
        # A line is not broken at these spaces.
        return ", ".join(f"{a}\xa0=\xa0{labels[a]}" for a in self.kept if a in labels)

    def note(self) -> str:
        """What a reader cannot see: the axes that do not vary, and the cells left out."""
        fixed = [f"{a} = {shown(v[0])}" for a, v in self.axes.items() if a not in self.kept]
        notes = [f"Throughout, {', '.join(fixed)}."] if fixed else []
        kept, total = (math.prod(map(len, axes.values())) for axes in (self.kept, self.axes))
        if kept < total:
            notes.append(f"Only {kept:,} of the {total:,} cells are shown; the tables have all.")
        return " ".join(notes)

    def _combinations(self, names: list[str]) -> list[Place]:
        values = product(*(self.kept[name] for name in names))
        return [dict(zip(names, chosen, strict=True)) for chosen in values]

    def _within(self, names: list[str], most: int) -> Self:
        counts = {name: min(len(self.kept[name]), most) for name in reversed(names)}
        while math.prod(counts.values()) > most:
            counts[max(counts, key=counts.__getitem__)] -= 1
        thinned = {name: spread(self.kept[name], count) for name, count in counts.items()}
        return replace(self, kept={**self.kept, **thinned})


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Evenly spaced, from the first to the last."""
    positions = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[at] for at in positions]
