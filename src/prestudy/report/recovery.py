"""How well every parameter is recovered: estimates against the truth, bias and coverage."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prestudy.arrays import Floats
from prestudy.planning.monte_carlo import Z_95, share_interval
from prestudy.report import curves
from prestudy.report.grid import Grid
from prestudy.report.run_view import FigurePage, RunView, pages
from prestudy.report.sheet import sheet_for
from prestudy.report.style import MAX_SERIES, REFERENCE, TRUTH, key, styled
from prestudy.report.text import sentences, shown

_PANELS = 12
_MAX_FACETS = 3
_MAX_SIDE_BY_SIDE = 6
_TRUE_VALUE: dict[str, Any] = TRUTH | {"marker": "_", "markersize": 6, "linestyle": ""}


class _Measure(NamedTuple):
    title: str
    y_label: str
    draw: Callable[[Axes, Floats, pd.DataFrame, dict[str, Any]], None]
    # Where a line marks the ideal; None for the estimates, whose ideal is each cell's truth.
    ideal: float | None
    # `{}` stands for "Bars" or "Bands".
    caption: str


def recovery_figures(run: RunView) -> Iterator[tuple[str, Figure]]:
    everything = list(dict.fromkeys([*run.focal, *run.recovery["parameter"].unique()]))
    with_interval = set(run.width.loc[run.width["reps_used"] > 0, "parameter"])
    whole = curves.curve_grid(run)
    for stem, measure in _MEASURES.items():
        names = [n for n in everything if n in with_interval or measure.draw is not _draw_coverage]
        x = _MAX_SIDE_BY_SIDE if measure.ideal is None else len(whole.along(whole.x))
        grid = run.grid.limited(x, MAX_SERIES, _MAX_FACETS)
        for page in pages(names, "parameter", _PANELS // len(grid.facets())):
            yield f"{stem}{page.suffix}", _figure(run, grid, page, measure)


@styled()
def _figure(run: RunView, grid: Grid, page: FigurePage, measure: _Measure) -> Figure:
    facets = grid.facets()
    most = len(facets) if len(facets) > 1 else 3
    sheet = sheet_for(measure.title, len(page.names) * len(facets), most, share_x=True)
    sheet.y_label, sheet.share_y = measure.y_label, measure.draw is _draw_coverage
    for name in page.names:
        rows = run.rows(run.recovery, "parameter", name)
        for facet in facets:
            heading = f"{run.parameter_label(name)}\n{grid.label(facet)}".strip()
            panel = curves.add_curve_panel(sheet, run, grid, heading)
            for x, line, style in curves.each_series(grid, facet, rows):
                measure.draw(panel.axes, x, line, style)
            if measure.ideal is not None:
                panel.axes.axhline(measure.ideal, **REFERENCE)
    keys = curves.series_keys(grid)
    if measure.ideal is None:
        keys = [*curves.series_keys(grid, linestyle=""), key("truth", **_TRUE_VALUE)]
    return sheet.finish(_caption(run, grid, page, measure), keys)


def _caption(run: RunView, grid: Grid, page: FigurePage, measure: _Measure) -> str:
    rows = run.recovery[run.recovery["parameter"].isin(page.names)]
    drawn, unknown = (
        ", ".join(map(shown, rows.loc[chosen, "parameter"].unique()))
        for chosen in (rows["truth_mcse"] > 0, rows["truth"].isna())
    )
    treated = "its mean is marked" if measure.ideal is None else "each is compared with its own"
    text = sentences(
        measure.caption.format(curves.interval_words(grid)),
        f"The truth of {drawn} is drawn for each replication; {treated}." * bool(drawn),
        f"The generating model implies no known truth for {unknown}." * bool(unknown),
        curves.shift_note(grid),
        "Failed fits are left out.",
        page.note,
    )
    return run.caption(text, grid, page.names)


def _with_interval(rows: pd.DataFrame, column: str) -> list[pd.Series]:
    half = Z_95 * rows[f"{column}_mcse"]
    return [rows[column], rows[column] - half, rows[column] + half]


def _draw_estimates(axes: Axes, x: Floats, rows: pd.DataFrame, style: dict[str, Any]) -> None:
    ends = rows["estimate_q2.5"], rows["estimate_q97.5"]
    axes.vlines(x, *ends, color=style["color"], linewidth=2.6, alpha=0.25, gid="range")
    curves.draw_curve(
        axes, x, _with_interval(rows, "mean_estimate"), style | {"linestyle": "", "ms": 2.8}
    )
    axes.plot(x, rows["truth"].to_numpy(), gid="truth", **_TRUE_VALUE)


def _draw_bias(axes: Axes, x: Floats, rows: pd.DataFrame, style: dict[str, Any]) -> None:
    curves.draw_curve(axes, x, _with_interval(rows, "bias"), style)


def _draw_coverage(axes: Axes, x: Floats, rows: pd.DataFrame, style: dict[str, Any]) -> None:
    ends = [
        share_interval(share, count) if share >= 0 else (np.nan, np.nan)
        for share, count in zip(rows["coverage"], rows["reps_used"], strict=True)
    ]
    curves.draw_curve(axes, x, [rows["coverage"], *np.transpose(ends)], style)


_MEASURES = {
    "recovery": _Measure(
        "Estimates against the truth",
        "Estimate",
        _draw_estimates,
        None,
        "Points are mean estimates, thin bars their 95% Monte Carlo intervals, and pale bars the "
        "central 95% of the estimates.",
    ),
    "bias": _Measure(
        "Bias of the estimates",
        "Mean of estimate − truth",
        _draw_bias,
        0.0,
        "{} are 95% Monte Carlo intervals; the grey dashed line is at 0.",
    ),
    "coverage": _Measure(
        "Coverage of the 95% intervals",
        "Share of intervals that hold the truth",
        _draw_coverage,
        0.95,
        "{} are 95% Monte Carlo intervals (Wilson); the grey dashed line is at 0.95.",
    ),
}
