"""Tick labels that never overlap. Lengths are in inches."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from prestudy.report.lettering import text_height, text_width, wrap
from prestudy.report.text import distinctly

Ticks = Mapping[float, str]

_GAP = 0.05
_LONGEST_UPRIGHT = 1.1


def round_ticks(limits: tuple[float, float], length: float, whole: bool = False) -> Ticks:
    low, high = sorted(limits)
    count = min(max(int(length / 0.24), 4), 7)
    found = MaxNLocator(count, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high)
    slack = (high - low) * 1e-9
    values = [
        0.0 if abs(v) < slack else float(v) for v in found if low - slack <= v <= high + slack
    ]
    labels = distinctly(values)
    if any("e" in label for label in labels):
        return dict(zip(values, labels, strict=True))
    decimals = max((len(label.partition(".")[2]) for label in labels), default=0)
    return {value: f"{value:,.{decimals}f}".replace("-", "−") for value in values}


def set_x_ticks(axes: Axes, ticks: Ticks, length: float, are_names: bool) -> float:
    """Names are wrapped or set upright, and numbers thinned. Returns the labels' height."""
    scale = axes.xaxis.get_transform().transform
    low, high = scale(np.array(axes.get_xlim()))
    places = (scale(np.array(list(ticks), dtype=float)) - low) / (high - low) * length
    labels, upright = list(ticks.values()), False
    if are_names:
        room = min((b - a for a, b in pairwise(places)), default=length) - _GAP
        words = [word for label in labels for word in label.split()]
        upright = any(text_width(word) > room for word in words)
        labels = [
            wrap(label, _LONGEST_UPRIGHT, most=1) if upright else wrap(label, room, most=3)
            for label in labels
        ]
    along, across = (text_height, text_width) if upright else (text_width, text_height)
    kept = _clear_of_each_other(places.tolist(), [along(label) for label in labels], upright)
    positions = list(ticks)
    axes.set_xticks([positions[at] for at in kept], [labels[at] for at in kept])
    if upright:
        axes.tick_params("x", labelrotation=90)
    return max((across(labels[at]) for at in kept), default=0.0)


def _clear_of_each_other(places: list[float], sizes: list[float], upright: bool) -> list[int]:
    """The positions of the labels to keep: at a regular step, if the ticks are regular."""
    gap = -0.02 if upright else _GAP - 1e-9

    def is_clear(first: int, second: int) -> bool:
        return places[second] - places[first] >= (sizes[first] + sizes[second]) / 2 + gap

    steps = np.diff(places)
    if len(steps) and math.isclose(steps.min(), steps.max(), rel_tol=1e-6):
        runs = (range(0, len(places), step) for step in range(1, len(places) + 1))
        return list(next(run for run in runs if all(is_clear(*pair) for pair in pairwise(run))))
    kept: list[int] = []
    for at in range(len(places)):
        if not kept or is_clear(kept[-1], at):
            kept.append(at)
    return kept
