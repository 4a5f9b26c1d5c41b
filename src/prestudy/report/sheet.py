"""A figure as a page: title, legend, a grid of panels, caption.

It is laid out from the sizes of its texts, in inches from the top left. matplotlib's layout engines
would draw everything once more for each file, and they wrap nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Bbox

from prestudy.report.lettering import text_height, text_width, wrap
from prestudy.report.style import PAGE_WIDTH, SMALL_SIZE, TEXT_SIZE, TITLE_SIZE
from prestudy.report.ticks import Ticks, round_ticks, set_x_ticks

_MARGIN, _GAP, _TICK = 0.1, 0.1, 0.08
# Room for the half of a tick label that may stand beyond its panel.
_OVERHANG = 0.16
_LONGEST_Y_TICK = 2.2
_KEY_WIDTH, _KEY_HEIGHT = 4.5 * SMALL_SIZE / 72, 1.55 * SMALL_SIZE / 72


@dataclass
class Panel:
    axes: Axes
    heading: str
    height: float
    x_label: str = ""
    # Round numbers, unless given.
    x_ticks: Ticks | None = None
    y_ticks: Ticks | None = None
    x_has_names: bool = False
    y_is_count: bool = False
    legend: Sequence[Artist] = ()


@dataclass
class Sheet:
    title: str
    columns: int
    y_label: str = ""
    # Whether all panels have one y scale, which only the first of each row then labels.
    share_y: bool = False
    # Likewise for x, which only the last of each column labels.
    share_x: bool = False
    width: float = PAGE_WIDTH
    figure: Figure = field(default_factory=Figure)
    panels: list[Panel] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Points to the top left corner, once the height is known.
        self._corner = Affine2D().scale(1, -1)
        self._inches = self._corner + self.figure.dpi_scale_trans

    def add(self, heading: str, height: float, **details: Any) -> Panel:
        panel = Panel(self.figure.add_axes((0, 0, 1, 1), label=heading), heading, height, **details)
        self.panels.append(panel)
        return panel

    def finish(self, caption: str, legend: Sequence[Artist] = ()) -> Figure:
        self.columns = min(self.columns, len(self.panels))
        self._share_limits()
        inner = self.width - 2 * _MARGIN
        top = _MARGIN + self._write(self.title, _MARGIN, _MARGIN, inner, TITLE_SIZE, most=3) + 0.06
        top += self._legend(legend, _MARGIN, top, inner)
        boxes, bottom = self._place_panels(top)
        bottom += self._write(caption, _MARGIN, bottom, inner, SMALL_SIZE) + _MARGIN
        self.figure.set_size_inches(self.width, bottom)
        self._corner.translate(0, bottom)
        to_figure = self._inches - self.figure.transFigure
        for panel, box in zip(self.panels, boxes, strict=True):
            panel.axes.set_position(Bbox(to_figure.transform(box.get_points())))
        return self.figure

    def _share_limits(self) -> None:
        """Once and for all: matplotlib's own sharing costs the square of the panels' number."""
        for name, is_shared in (("xlim", self.share_x), ("ylim", self.share_y)):
            if is_shared:
                drawn = [p.axes for p in self.panels if p.axes.has_data()] or [self.panels[0].axes]
                ends = [end for axes in drawn for end in getattr(axes, f"get_{name}")()]
                for panel in self.panels:
                    getattr(panel.axes, f"set_{name}")(min(ends), max(ends))

    def _place_panels(self, top: float) -> tuple[list[Bbox], float]:
        """Each panel's box, and where the last row ends."""
        y_label = wrap(self.y_label, self._tallest_column() + 0.4, TEXT_SIZE, most=3)
        gutter = max(self._set_y_ticks(at) for at in range(len(self.panels))) + _TICK
        left = _MARGIN + text_height(y_label, TEXT_SIZE) + 0.04 + gutter
        between = _OVERHANG + (0.04 if self.share_y else gutter)
        step = (self.width - _MARGIN - _OVERHANG - left + between) / self.columns
        boxes: list[Bbox] = []
        for first in range(0, len(self.panels), self.columns):
            row = range(first, min(first + self.columns, len(self.panels)))
            lefts = {at: left + (at - first) * step for at in row}
            placed, top = self._place_row(lefts, step - between, top)
            boxes += placed
        middle = (boxes[0].y1 + boxes[-1].y0) / 2
        self._text(y_label, _MARGIN, middle, TEXT_SIZE, rotation=90, va="center", ma="center")
        if label := self._common_x_label():
            width = self.columns * step - between
            top += self._write(label, left, top - _GAP + 0.02, width, TEXT_SIZE, 3, centered=True)
        return boxes, top + 0.04

    def _place_row(
        self, lefts: dict[int, float], width: float, top: float
    ) -> tuple[list[Bbox], float]:
        top += max(self._head(self.panels[at], left, top, width) for at, left in lefts.items())
        boxes, ends = [], []
        for at, left in lefts.items():
            panel = self.panels[at]
            bottom = top + panel.height
            boxes.append(Bbox.from_extents(left, bottom, left + width, top))
            bottom += self._set_x_ticks(at, width) + _TICK
            if not self._common_x_label():
                bottom += self._write(panel.x_label, left, bottom, width, TEXT_SIZE, 2, True)
            ends.append(bottom)
        return boxes, max(ends) + _GAP

    def _head(self, panel: Panel, left: float, top: float, width: float) -> float:
        height = self._write(panel.heading, left, top, width + _GAP, SMALL_SIZE + 0.5, most=7)
        return height + self._legend(panel.legend, left, top + height + 0.02, width) + 0.05

    def _tallest_column(self) -> float:
        return sum(panel.height for panel in self.panels[:: self.columns])

    def _common_x_label(self) -> str:
        labels = {panel.x_label for panel in self.panels}
        return labels.pop() if len(labels) == 1 else ""

    def _set_y_ticks(self, at: int) -> float:
        """Returns the labels' width."""
        panel = self.panels[at]
        ticks = panel.y_ticks
        if ticks is None:
            ticks = round_ticks(panel.axes.get_ylim(), panel.height, panel.y_is_count)
        room = _LONGEST_Y_TICK / min(self.columns, 2)
        lines = 2 if panel.height >= len(ticks) * 1.9 * text_height("x") else 1
        labels = [wrap(text, room, most=lines) for text in ticks.values()]
        is_labelled = not self.share_y or at % self.columns == 0
        panel.axes.set_yticks(list(ticks), labels if is_labelled else [])
        # Otherwise each drawing measures the ticks, to place a label that the axis does not have.
        panel.axes.yaxis.set_label_coords(0, 0)
        return max(map(text_width, labels), default=0.0)

    def _set_x_ticks(self, at: int, width: float) -> float:
        """Returns the labels' height."""
        panel = self.panels[at]
        ticks = panel.x_ticks
        if ticks is None:
            ticks = round_ticks(panel.axes.get_xlim(), width)
        height = set_x_ticks(panel.axes, ticks, width, panel.x_has_names)
        panel.axes.xaxis.set_label_coords(0, 0)
        if self.share_x and at + self.columns < len(self.panels):
            panel.axes.tick_params("x", labelbottom=False)
            return -_TICK / 2
        return height

    def _legend(self, keys: Sequence[Artist], left: float, top: float, width: float) -> float:
        """In as few rows as fit. Returns its height."""
        if not keys:
            return 0.0
        labels = [wrap(str(entry.get_label()), width - _KEY_WIDTH, most=1) for entry in keys]
        for rows in range(1, len(keys) + 1):
            columns = -(-len(keys) // rows)
            widest = sorted(map(text_width, labels), reverse=True)[:columns]
            if sum(widest) + columns * _KEY_WIDTH <= width + 0.14:
                break
        anchor: dict[str, Any] = {"bbox_to_anchor": (left, top), "bbox_transform": self._inches}
        self.figure.legend(keys, labels, loc="upper left", ncols=columns, **anchor)
        return rows * _KEY_HEIGHT + 0.04

    def _write(
        self,
        text: str,
        left: float,
        top: float,
        width: float,
        size: float,
        most: int = 40,
        centered: bool = False,
    ) -> float:
        """Returns the height that it takes."""
        wrapped = wrap(text, width, size, most)
        x, align = (left + width / 2, "center") if centered else (left, "left")
        self._text(wrapped, x, top, size, ha=align, va="top")
        return text_height(wrapped, size)

    def _text(self, text: str, x: float, y: float, size: float, **style: Any) -> None:
        if text:
            self.figure.text(x, y, text, size=size, transform=self._inches, **style)


def sheet_for(title: str, panels: int, most_columns: int = 3, **details: Any) -> Sheet:
    """With rows that are as full as can be; a lone panel gets a narrower page."""
    rows = -(-panels // most_columns)
    return Sheet(title, -(-panels // rows), width=4.8 if panels == 1 else PAGE_WIDTH, **details)


def panel_height(sheet: Sheet) -> float:
    return {1: 2.5, 2: 1.9, 3: 1.4}.get(sheet.columns, 1.15)
