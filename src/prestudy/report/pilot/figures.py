"""The figures of one fitted data set."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from prestudy.report.comparisons import comparisons_figure
from prestudy.report.forest import add_forest
from prestudy.report.grid import spread
from prestudy.report.pilot.view import PilotView, PredictiveCheck, Shrinkage
from prestudy.report.sheet import Panel, Sheet, sheet_for
from prestudy.report.style import ACCENT, DARK, GREY, PALE, REFERENCE, key, styled
from prestudy.report.text import sentences, shown
from prestudy.report.ticks import round_ticks
from prestudy.words import counted

_MAX_COEFFICIENTS = 30
_MAX_EFFECTS, _MAX_LEVELS, _MAX_NAMED_LEVELS = 8, 160, 40
_OBSERVED: dict[str, Any] = {"facecolor": PALE, "edgecolor": DARK, "linewidth": 0.4}
_REPLICATED: dict[str, Any] = {"color": "black", "marker": "o", "markersize": 2.5, "linestyle": ""}
_POOLED: dict[str, Any] = {"color": DARK, "marker": "o", "linestyle": "", "zorder": 4}
_UNPOOLED: dict[str, Any] = {"color": ACCENT, "marker": "D", "mfc": "white", "linestyle": ""}


def pilot_figures(pilot: PilotView) -> Iterator[tuple[str, Figure]]:
    """Each with its file's stem."""
    yield "raw_data", comparisons_figure("The data by condition", pilot.raw, pilot.description)
    yield "posterior_predictive", _predictive_check(pilot)
    yield "coefficients", _coefficients(pilot)
    effects = comparisons_figure("Conditional effects", pilot.effects, pilot.description)
    yield "conditional_effects", effects
    if pilot.shrinkage:
        yield "shrinkage", _shrinkage(pilot)


@styled()
def _predictive_check(pilot: PilotView) -> Figure:
    check, title = pilot.check, f"{'Posterior p' if pilot.is_bayesian else 'P'}redictive check"
    sheet, outcome = Sheet(title, 3, y_label="Share"), shown(check.outcome)
    _draw_distribution(sheet.add("Distribution of the rows", 1.9, x_label=outcome), check)
    for name, values in check.replicated.items():
        label = f"{name} of {outcome}"
        axes = sheet.add(f"{name} of each replicated data set", 1.9, x_label=label).axes
        counts, edges = np.histogram(values[np.isfinite(values)], 15)
        axes.stairs(counts / len(values), edges, color="black", linewidth=0.8)
        axes.axvline(check.observed[name], color=DARK, linewidth=2, gid="observed")
    text = (
        f"{counted(len(check.replicated), 'data set')} were simulated from the fit, for the "
        "same rows and groups. At the left, points and bars are their medians and central 90%."
    )
    keys = [
        Patch(label="observed", **_OBSERVED),
        key("observed statistic", color=DARK, linewidth=2),
        key("replicated", **_REPLICATED | {"linestyle": "-", "linewidth": 0.8}),
    ]
    return sheet.finish(sentences(text, check.note, pilot.description), keys)


def _draw_distribution(panel: Panel, check: PredictiveCheck) -> None:
    bins = check.bins
    x, widths = (bins["left"] + bins["right"]) / 2, bins["right"] - bins["left"]
    panel.axes.bar(x, bins["observed"], widths * (0.8 if check.is_discrete else 1), **_OBSERVED)
    panel.axes.vlines(x, bins["lower"], bins["upper"], color="black", lw=0.8, gid="interval")
    panel.axes.plot(x, bins["median"], gid="statistic", **_REPLICATED)
    if check.is_discrete:
        panel.x_ticks = round_ticks((x.min() - 0.4, x.max() + 0.4), 2, whole=True)


@styled()
def _coefficients(pilot: PilotView) -> Figure:
    sheet = Sheet("Coefficients", 1)
    for section, rows in pilot.coefficients.groupby("section", sort=False):
        kept = rows[:_MAX_COEFFICIENTS]
        heading = section + f": only the first {len(kept)} of {len(rows)}" * (len(kept) < len(rows))
        panel = add_forest(sheet, heading, list(map(shown, kept.index)), kept, "estimate")
        panel.x_label = (
            f"{'Posterior mean' if pilot.is_bayesian else 'Estimate'}, with 50% and 95% intervals"
        )
        panel.axes.hlines(range(len(kept)), kept["q25"], kept["q75"], color=DARK, linewidth=2.8)
        low, high = panel.axes.get_xlim()
        # An intercept far from 0 would shrink to a dot.
        if max(low, -high) < 2 * (high - low):
            panel.axes.axvline(0, **REFERENCE)
    text = f"Each panel has its own axis. Intercepts, slopes and group SDs are in {pilot.scale}."
    return sheet.finish(sentences(text, pilot.description))


@styled()
def _shrinkage(pilot: PilotView) -> Figure:
    effects = pilot.shrinkage[:_MAX_EFFECTS]
    sheet = sheet_for("Shrinkage of the group effects", len(effects), 1 + (len(effects) > 4))
    sheet.y_label = f"Effect, in {pilot.scale}"
    for effect in effects:
        _add_shrinkage(sheet, effect, 2.4 if len(effects) == 1 else 1.5)
    text = sentences(
        "Each effect is the population's plus the level's own deviation. The unpooled estimate is "
        "the most likely one from that level's rows alone, with the rest of the model at its "
        "estimate; there is none where those rows are too few, or all at one extreme.",
        f"Only {len(effects)} of {len(pilot.shrinkage)} effects are shown."
        * (len(effects) < len(pilot.shrinkage)),
    )
    keys = [
        key("unpooled", **_UNPOOLED),
        key("partially pooled, with 95% interval", **_POOLED),
        key("population", **REFERENCE),
    ]
    return sheet.finish(sentences(text, pilot.description), keys)


def _add_shrinkage(sheet: Sheet, effect: Shrinkage, height: float) -> None:
    total, lacking = len(effect.levels), int(effect.levels["unpooled"].isna().sum())
    # Leaving out fewer than half would make odd gaps.
    most = _MAX_LEVELS // sheet.columns
    ranks = spread(range(total), total if total <= most else most // 2)
    rows, x = effect.levels.sort_values("estimate", kind="stable").iloc[ranks], np.add(ranks, 1)
    heading = f"{shown(effect.term)} by {shown(effect.group)}"
    heading += f"; only {len(rows)} of {total:,} levels, at even ranks" * (len(rows) < total)
    heading += f"; {lacking:,} without an unpooled estimate" * bool(lacking)
    panel = sheet.add(heading, height, x_label=f"{shown(effect.group)}, ranked by its effect")
    if total <= _MAX_NAMED_LEVELS // sheet.columns:
        panel.x_ticks, panel.x_has_names = dict(enumerate(map(shown, rows["level"]), 1)), True
        panel.axes.set_xlim(0.5, total + 0.5)
    size = 4 if len(rows) <= _MAX_NAMED_LEVELS else 2.5
    panel.axes.axhline(effect.population, **REFERENCE)
    panel.axes.vlines(x, rows["lower"], rows["upper"], color=PALE, linewidth=size * 0.8)
    panel.axes.vlines(x, rows["unpooled"], rows["estimate"], color=GREY, linewidth=0.5)
    panel.axes.plot(x, rows["unpooled"].to_numpy(), gid="unpooled", ms=size, **_UNPOOLED)
    panel.axes.plot(x, rows["estimate"].to_numpy(), gid="pooled", ms=size, **_POOLED)
