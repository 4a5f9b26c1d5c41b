"""The probability of meeting each goal, along the sample size."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prestudy.arrays import Floats
from prestudy.report import curves
from prestudy.report.forest import add_forest
from prestudy.report.goal_labels import goal_caption, goal_heading, goal_names
from prestudy.report.grid import Grid, Place
from prestudy.report.run_view import FigurePage, RunView, pages
from prestudy.report.sheet import Sheet, sheet_for
from prestudy.report.style import ACCENT, REFERENCE, styled
from prestudy.report.text import sentences
from prestudy.study.solving import FALSE_CLAIM, USUAL_TARGET

TITLE = "Probability of meeting each goal"
_PANELS = 12
_LIMITS = (-0.03, 1.03)
_TICKS = {step / 5: f"{step / 5:.1f}" for step in range(6)}
_ANSWERS = "A star marks an answer, read from a smooth curve, on its 95% Monte Carlo interval."
_LIBERAL = "A cross marks a cell whose test is too liberal."


def power_curves(run: RunView) -> Iterator[tuple[str, Figure]]:
    solved = [row["axis"] for name in goal_names(run) for row in run.answers(name)]
    grid = curves.curve_grid(run, solved[0] if solved and run.grid.x not in solved else None)
    for page in pages(goal_names(run), "goal", _PANELS // len(grid.facets())):
        yield f"power_curves{page.suffix}", (_curves if grid.x else _one_cell)(run, grid, page)


@styled()
def _curves(run: RunView, grid: Grid, page: FigurePage) -> Figure:
    facets = grid.facets()
    panels = len(page.names) * len(facets)
    most = len(facets) if 2 <= len(facets) <= 4 else 3
    sheet = sheet_for(TITLE, panels, most, y_label="Probability", share_x=True, share_y=True)
    # Answers are read off the curves, which must then stand at their true places.
    apart = run.solved is None
    notes: dict[str, None] = {}
    for name in page.names:
        rows = run.rows(run.power, "goal", name)
        for facet in facets:
            panel = curves.add_curve_panel(sheet, run, grid, goal_heading(run, grid, name, facet))
            panel.y_ticks = _TICKS
            panel.axes.set_ylim(_LIMITS)
            for target in _targets(run, name):
                panel.axes.axhline(target, gid="target", **REFERENCE)
            series = curves.each_series(grid, facet, rows, apart)
            for place, (x, line, style) in zip(grid.along(grid.series), series, strict=True):
                values = [line["probability"], line["lower"], line["upper"]]
                curves.draw_curve(panel.axes, x, values, style)
                answers = _answers_on(run, grid, name, {**facet, **place})
                notes[_ANSWERS * _mark_answers(panel.axes, answers, style["color"])] = None
                notes[_LIBERAL * _mark_liberal(panel.axes, x, line)] = None
    note = sentences(*notes, curves.shift_note(grid) * apart)
    return sheet.finish(_caption(run, grid, page, note), curves.series_keys(grid))


def _targets(run: RunView, goal: str) -> list[float]:
    return sorted({row["target"] for row in run.answers(goal)}) or [USUAL_TARGET]


def _answers_on(run: RunView, grid: Grid, goal: str, curve: Place) -> list[dict[str, Any]]:
    return [
        row
        for row in run.answers(goal)
        if (row["axis"], row["status"]) == (grid.x, "ok")
        and row["advice"] != FALSE_CLAIM
        and all(row[axis] == value for axis, value in curve.items())
    ]


def _mark_answers(axes: Axes, answers: list[dict[str, Any]], color: str) -> bool:
    for row in answers:
        value, target = row["value"], row["target"]
        ends = np.array([row["lower"], row["upper"]])
        ends = np.where(np.isnan(ends), axes.get_xlim(), ends)
        axes.hlines(target, ends[0], ends[1], color=color, linewidth=2.2, alpha=0.5)
        axes.vlines(value, _LIMITS[0], target, color=color, linewidth=0.7, linestyle=":")
        axes.plot(
            value, target, "*", color=color, mec="black", mew=0.5, ms=9, zorder=4, gid="answer"
        )
    return bool(answers)


def _mark_liberal(axes: Axes, x: Floats, line: pd.DataFrame) -> bool:
    marked = line["too_liberal"].eq(True).to_numpy()
    if marked.any():
        axes.plot(
            x[marked], line["probability"][marked], "x", color=ACCENT, ms=8, mew=1.2, zorder=4
        )
    return bool(marked.any())


@styled()
def _one_cell(run: RunView, grid: Grid, page: FigurePage) -> Figure:
    sheet = Sheet(TITLE, 1, share_x=True)
    for name in page.names:
        rows = run.rows(run.power, "goal", name)
        labels = [f"{probability:.2f}" for probability in rows["probability"]]
        panel = add_forest(sheet, goal_heading(run, grid, name, {}), labels, rows, "probability")
        panel.x_label, panel.x_ticks = "Probability", _TICKS
        panel.axes.set_xlim(_LIMITS)
        panel.axes.axvline(USUAL_TARGET, **REFERENCE)
    return sheet.finish(_caption(run, grid, page, ""))


def _caption(run: RunView, grid: Grid, page: FigurePage, note: str) -> str:
    targets = sorted({target for name in page.names for target in _targets(run, name)})
    lines = f"line is at {targets[0]:g}"
    if len(targets) > 1:
        lines = f"lines are at each goal's target, or without one at {USUAL_TARGET}"
    text = f"{curves.interval_words(grid)} are 95% Monte Carlo intervals (Wilson); "
    return goal_caption(run, grid, page, sentences(f"{text}the grey dashed {lines}.", note))
