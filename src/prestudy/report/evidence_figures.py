"""The figures of a Bayes factor design."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from prestudy.arrays import Floats
from prestudy.planning.evidence import Trajectories
from prestudy.report.saving import file_stems
from prestudy.report.sheet import Panel, Sheet, sheet_for
from prestudy.report.style import DARK, GREY, LIGHT, REFERENCE, styled
from prestudy.report.text import sentences, shown
from prestudy.report.ticks import Ticks, round_ticks
from prestudy.study.plans import Plan, describe_boundary
from prestudy.words import counted

MAX_CELLS = 8
_MAX_FIGURES, _LINES, _BINS = 4, 80, 60
_COLORS = {"h1": DARK, "h0": LIGHT, "inconclusive": "#c8c8c8"}
_NAMES = {"h1": "evidence for H1", "inconclusive": "inconclusive", "h0": "evidence for H0"}
_USUAL_BOUNDARY = (0.1, 10.0)
_TARGET: dict[str, Any] = REFERENCE | {"color": "black", "gapcolor": "white", "zorder": 3}


@dataclass(frozen=True)
class EvidenceView:
    # At most `MAX_CELLS`, by their labels.
    cells: Sequence[tuple[str, Trajectories]]
    # Those of `solve`.
    boundaries: Sequence[tuple[float, float]]
    # What every caption ends with.
    note: str

    def plans(self, is_fixed: bool) -> dict[str, list[tuple[str, Trajectories, Plan]]]:
        found: dict[str, list[tuple[str, Trajectories, Plan]]] = {}
        for label, cell in self.cells:
            for name, plan in cell.monitoring.plans.items():
                span = plan.span(cell.monitoring.looks)
                if (span.stop - span.start == 1) == is_fixed:
                    found.setdefault(name, []).append((label, cell, plan))
        return dict(list(found.items())[:_MAX_FIGURES])

    def all_boundaries(self) -> list[tuple[float, float]]:
        of_plans = (
            plan.boundary for _, cell in self.cells for plan in cell.monitoring.plans.values()
        )
        stated = list(dict.fromkeys([*self.boundaries, *of_plans]))
        return stated[:_MAX_FIGURES] or [_USUAL_BOUNDARY]


def evidence_figures(view: EvidenceView) -> Iterator[tuple[str, Figure]]:
    """Each with its file's stem. Without a plan of the kind, a figure shows a likely one."""
    boundaries = view.all_boundaries()
    halfway = []
    for label, cell in view.cells:
        looks = cell.monitoring.looks
        halfway.append((label, cell, Plan(boundary=boundaries[0], n=looks[len(looks) // 2])))
    fixed = view.plans(True) or {"": halfway}
    open_ended = [(label, cell, Plan(boundary=boundaries[0])) for label, cell in view.cells]
    has_looks = all(len(cell.monitoring.looks) > 1 for _, cell in view.cells)
    sequential = view.plans(False) or ({"": open_ended} if has_looks else {})
    for kind, plans, draw in (
        ("densities", fixed, _densities),
        ("trajectories", sequential, _trajectories),
    ):
        for name, stem in file_stems(plans).items():
            yield f"{kind}_{stem}" if name else kind, draw(name, plans[name], view.note)
    for number, boundary in enumerate(boundaries if has_looks else [], 1):
        yield "outcomes" + f"_{number}" * (number > 1), _outcomes(view, boundary)


def _heading(label: str, cell: Trajectories) -> str:
    share = cell.h1_holds.mean()
    is_null = (cell.true_effect == cell.monitoring.null_effect).all()
    truth = (
        "H1 is true" if share == 1 else "H0 is true" if is_null else f"H1 is true in {share:.0%}"
    )
    return f"{label}: {truth}" if label else truth


def _shares(cell: Trajectories, plan: Plan) -> str:
    ended = cell.endings(plan)
    h1, h0 = ended.h1.mean(), ended.h0.mean()
    return f"{h1:.1%} for H1, {h0:.1%} for H0, {abs(1 - h1 - h0):.1%} inconclusive"


def _log_ticks(low: float, high: float, most: int) -> Ticks:
    """Bayes factors, at their logs."""
    ladders = [[10**power for power in range(0, 25, step)] for step in (1, 2, 3, 6)]
    for factors in ([1, 3, 10, 30, 100, 300, 1000], *ladders):
        ticks = {
            float(math.log(f)): f"{f:,}"
            if f < 1e5
            else f"{f:.0e}".replace("+0", "").replace("+", "")
            for f in factors
        }
        ticks |= {-at: f"1/{text}" for at, text in ticks.items() if at}
        inside = {at: ticks[at] for at in sorted(ticks) if low <= at <= high}
        if len(inside) <= most and high < math.log(factors[-1]) + 1.2:
            break
    return inside


def _keys() -> list[Patch]:
    return [Patch(facecolor=_COLORS[kind], label=name) for kind, name in _NAMES.items()]


def _log_boundary(plan: Plan) -> Floats:
    """A boundary of 0 is never reached; it is drawn as if it mirrored the other, further out."""
    lower, upper = plan.boundary
    return np.log([lower or 1 / (10 * upper), upper])


@styled()
def _densities(name: str, cells: list[tuple[str, Trajectories, Plan]], note: str) -> Figure:
    title = "Bayes factors at a fixed n" + f": {shown(name)}" * bool(name)
    sheet = sheet_for(title, len(cells), 2, y_label="Share of studies", share_x=True)
    values = [cell.endings(plan).log_bf10 for _, cell, plan in cells]
    limits = np.concatenate([_log_boundary(plan) for *_, plan in cells])
    low, high = np.nanquantile(np.concatenate(values), [0.002, 0.985])
    low = np.clip(low, -14, limits.min() - 1)
    high = np.clip(high, limits.max() + 1, max(14, limits.max() + 2))
    for (label, cell, plan), logs in zip(cells, values, strict=True):
        n = cell.monitoring.looks[plan.span(cell.monitoring.looks).start]
        heading = f"{_heading(label, cell)}; n = {n:,}\n{_shares(cell, plan)}"
        panel = sheet.add(heading, 1.6, x_label="BF10, log scale", x_ticks=_log_ticks(low, high, 7))
        # Bins end at the boundaries, so that each has one colour.
        lower, upper = _log_boundary(plan)
        step = (upper - lower) / np.ceil(
            (upper - lower) / (high - low) * min(_BINS, 10 + len(logs) // 15)
        )
        edges = lower + step * np.arange(
            np.floor((low - lower) / step), np.ceil((high - lower) / step) + 1
        )
        shares = np.histogram(logs[~np.isnan(logs)].clip(edges[0], edges[-1]), edges)[0] / len(logs)
        middles = edges[:-1] + step / 2
        is_h0 = (middles < lower) & (plan.boundary[0] > 0)
        kinds = np.where(middles > upper, "h1", np.where(is_h0, "h0", "inconclusive"))
        for kind, color in _COLORS.items():
            panel.axes.stairs(shares * (kinds == kind), edges, fill=True, color=color, gid=kind)
        for boundary in filter(None, plan.boundary):
            panel.axes.axvline(np.log(boundary), **REFERENCE)
    text = "Dashed lines are the boundaries. The outermost bins also hold all values beyond them."
    return sheet.finish(sentences(text, note), _keys())


@styled()
def _trajectories(name: str, cells: list[tuple[str, Trajectories, Plan]], note: str) -> Figure:
    title = "Where sequential studies stop" + f": {shown(name)}" * bool(name)
    sheet = sheet_for(title, len(cells), 2, y_label="BF10, log scale")
    endings = [cell.endings(plan) for _, cell, plan in cells]
    tallest = max(
        np.bincount(e.look[stops], minlength=1).max() / len(stops)
        for e in endings
        for stops in (e.h1, e.h0)
    )
    for label, cell, plan in cells:
        _add_trajectories(sheet, label, cell, plan, tallest or 1.0)
    text = (
        f"Lines are the first {counted(min(_LINES, len(endings[0].look)), 'study')}. "
        f"Bars beyond each boundary are the shares of all studies that stop there; "
        f"the tallest is {tallest:.0%}. "
        "Grey bars at the right show where the inconclusive ones end."
    )
    return sheet.finish(sentences(text, note), _keys())


def _add_trajectories(
    sheet: Sheet, label: str, cell: Trajectories, plan: Plan, tallest: float
) -> None:
    span, ended = plan.span(cell.monitoring.looks), cell.endings(plan)
    looks, (lower, upper) = np.array(cell.monitoring.looks), _log_boundary(plan)
    heading = (
        f"{_heading(label, cell)}; mean n {looks[ended.look].mean():,.0f}\n{_shares(cell, plan)}"
    )
    panel = _add_along_n(sheet, heading, cell, span, 2.3)
    ends = {float(np.log(b)): f"{b:.4g}" if b > 1 else f"1/{1 / b:.3g}" for b in plan.boundary if b}
    panel.y_ticks = {**_log_ticks(0.85 * lower, 0.85 * upper, 5), **ends}
    kinds = np.where(ended.h1, "h1", np.where(ended.h0, "h0", "inconclusive"))
    lines = [
        np.column_stack([looks, logs.clip(lower, upper)])[span.start : last + 1]
        for logs, last in zip(cell.log_bf10[:_LINES], ended.look, strict=False)
    ]
    colors = [GREY if kind == "inconclusive" else _COLORS[kind] for kind in kinds[:_LINES]]
    panel.axes.add_collection(LineCollection(lines, colors=colors, linewidths=0.45, alpha=0.6))
    room, taken = 0.3 * (upper - lower), looks[span]
    for kind, boundary, side in (("h1", upper, 1), ("h0", lower, -1)):
        shares = np.bincount(ended.look[kinds == kind], minlength=len(looks))[span] / len(kinds)
        heights = side * room * shares / tallest
        width = 0.85 * np.diff(taken).min(initial=np.ptp(taken) / 10)
        panel.axes.bar(taken, heights, width, boundary, color=_COLORS[kind], gid=kind)
        if plan.boundary[side > 0]:
            panel.axes.axhline(boundary, **REFERENCE)
    left = ended.log_bf10[(kinds == "inconclusive") & ~np.isnan(ended.log_bf10)]
    counts, edges = np.histogram(left.clip(lower, upper), 16, (lower, upper))
    reach = 0.12 * np.ptp(taken)
    lengths = reach * counts / max(counts.max(), 0.02 * len(kinds))
    panel.axes.barh(
        edges[:-1],
        lengths,
        edges[1] - edges[0],
        taken[-1],
        align="edge",
        color=_COLORS["inconclusive"],
    )
    panel.axes.set_xlim(taken[0] - reach / 2, taken[-1] + 1.1 * reach)
    panel.axes.set_ylim(lower - 1.05 * room, upper + 1.05 * room)


def _add_along_n(
    sheet: Sheet, heading: str, cell: Trajectories, span: slice, height: float
) -> Panel:
    looks = cell.monitoring.looks[span]
    ticks = round_ticks((looks[0], looks[-1]), 3, whole=True)
    return sheet.add(
        heading, height, x_label=f"Number {shown(cell.monitoring.counts)}", x_ticks=ticks
    )


@styled()
def _outcomes(view: EvidenceView, boundary: tuple[float, float]) -> Figure:
    title = f"Outcomes of a fixed n, at {describe_boundary(boundary)}"
    sheet = sheet_for(title, len(view.cells), 2, y_label="Share of studies", share_y=True)
    for label, cell in view.cells:
        panel = _add_along_n(sheet, _heading(label, cell), cell, slice(None), 1.8)
        beyond, looks = cell.beyond(boundary), cell.monitoring.looks
        h1, h0 = beyond["h1"].mean(axis=0), beyond["h0"].mean(axis=0)
        # What a study hopes for is at the bottom, where it can be read off the axis.
        order = ["h1", "inconclusive", "h0"][:: 1 if cell.h1_holds.mean() > 0.5 else -1]
        shares = {"h1": h1, "h0": h0, "inconclusive": 1 - h1 - h0}
        panel.axes.stackplot(looks, *(shares[k] for k in order), colors=[_COLORS[k] for k in order])
        panel.axes.axhline(0.8, **_TARGET)
        panel.axes.set(xlim=(looks[0], looks[-1]), ylim=(0, 1))
    text = "Each n is a study of its own, with one look. The dashed line is at 0.8."
    return sheet.finish(sentences(text, view.note), _keys())
