"""The look that all figures share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from matplotlib import rc_context, rcParamsDefault
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D

# In inches: two columns of a journal.
PAGE_WIDTH = 7.2
# In points.
TITLE_SIZE, TEXT_SIZE, SMALL_SIZE = 10.0, 8.0, 7.0

# From Okabe & Ito's palette. The first two also differ clearly in grey.
DARK, LIGHT, ACCENT, GREY, PALE = "#00588a", "#e69f00", "#d55e00", "#666666", "#b9d7ea"
_COLORS = (DARK, LIGHT, "#009e73", "#cc79a7", "#000000", "#56b4e9")
_MARKERS = "os^DvP"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (2.5, 2.5)), (0, (8, 1.5)))
MAX_SERIES = len(_COLORS)

REFERENCE: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": (0, (4, 2)), "zorder": 1}
TRUTH: dict[str, Any] = {"color": "black", "linewidth": 0.9, "zorder": 4}

# For scripts that matplotlib's own font lacks.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei")
_SETTINGS = {
    "font.size": TEXT_SIZE,
    # A `$` in a user's name is a dollar sign.
    "text.parse_math": False,
    # Hinting would make text wider in the PNG than it was measured.
    "text.hinting": "no_hinting",
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    # A fixed height spares each drawing a search for where titles fit.
    "axes.titley": 1.0,
    "axes.xmargin": 0.06,
    "axes.ymargin": 0.06,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.8,
    "legend.fontsize": SMALL_SIZE,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.4,
    "legend.handlelength": 2.6,
    "legend.handletextpad": 0.5,
    **{f"{axis}tick.labelsize": SMALL_SIZE for axis in "xy"},
    **{f"{axis}tick.major.{size}": 2.5 for axis in "xy" for size in ("size", "pad")},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}


@contextmanager
def styled() -> Iterator[None]:
    """Around making and saving a figure. The user's own settings neither count nor change."""
    with rc_context(_settings()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def series_style(position: int) -> dict[str, Any]:
    """Series differ in marker and dashes too, so that none depends on colour."""
    return {
        "color": _COLORS[position],
        "marker": _MARKERS[position],
        "linestyle": _DASHES[position],
    }


def key(label: str, **style: Any) -> Line2D:
    """An entry of a legend."""
    return Line2D([], [], label=label, **style)


@cache
def _settings() -> dict[Any, Any]:
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
    defaults = {name: rcParamsDefault[name] for name in rcParamsDefault if name != "backend"}
    return {**defaults, **_SETTINGS, "font.family": fonts}
