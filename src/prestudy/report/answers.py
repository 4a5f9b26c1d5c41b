"""A run's main results, as sentences."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from prestudy.planning.monte_carlo import share_words
from prestudy.report.text import with_error
from prestudy.study.plans import describe_boundary
from prestudy.study.solving import FALSE_CLAIM, USUAL_TARGET
from prestudy.study.study import cell_label

Row = Mapping[str, Any]

_EVIDENCE = {
    "h1": "get evidence for H1 ({}) in",
    "h0": "get evidence for H0 ({}) in",
    "misleading": "keep misleading evidence ({}) to",
}


def answer_lines(
    solved: pd.DataFrame, axes: Sequence[str], counts: Mapping[Any, str], with_advice: bool = True
) -> list[str]:
    """Those that an invalid test rules out come first. Cells whose truth rules the question out
    have none. `counts` is `Manifest.counts`."""
    rows = solved[solved["advice"] != FALSE_CLAIM].fillna({"advice": ""}).to_dict("records")
    curves = list(_curves(rows, axes))
    curves.sort(key=lambda curve: all(row["status"] != "too_liberal" for row in curve))
    lines = []
    for curve in curves:
        # One end that cannot be given leaves the whole range unknown.
        curve = [row for row in curve if row["status"] != "ok"][:1] or curve
        said = _answer(curve, axes, counts.get(curve[0].get("scenario"), ""))
        advice = dict.fromkeys(row["advice"] for row in curve if row["advice"] and with_advice)
        lines.append(" ".join([said, *(f"{text[0].upper()}{text[1:]}." for text in advice)]))
    return lines


def place_of(row: Row, axes: Sequence[str]) -> dict[str, Any]:
    """In solved.csv, a row lacks the axis that it solves for."""
    return {axis: row[axis] for axis in axes if not pd.isna(row.get(axis))}


def _curves(rows: Sequence[Row], axes: Sequence[str]) -> Iterator[list[Row]]:
    """A curve that crosses its target more than once has a row for each crossing."""

    def question(row: Row) -> tuple[Any, ...]:
        return row["goal"], row["axis"], row["target"], place_of(row, axes)

    curve: list[Row] = []
    for row in rows:
        if curve and (
            question(row) != question(curve[-1]) or row.get("falls") == curve[-1].get("falls")
        ):
            yield curve
            curve = []
        curve.append(row)
    if curve:
        yield curve


def _answer(crossings: Sequence[Row], axes: Sequence[str], counts: str) -> str:
    row, place = crossings[0], cell_label(place_of(crossings[0], axes))
    axis, aim = row["axis"], f'meet the goal "{row["goal"]}" in'
    if "boundary_h1" in row:
        boundary = describe_boundary((row["boundary_h0"], row["boundary_h1"]))
        aim = _EVIDENCE[row["goal"]].format(boundary)
    aim += f" {100 * row['target']:.4g}% of studies" + f" at {place}" * bool(place)
    if row["status"] == "too_liberal":
        return (
            f"The test is too liberal, so no value of {axis} is recommended to {aim}: at the "
            f"value that reaches it, {coverage_words(row)}."
        )
    if row["status"] == "too_few_reps":
        return f"There are too few replications to tell what value of {axis} it takes to {aim}."
    if row["status"] != "ok":
        which = "No" if row["status"] == "not_reached" else "Every"
        return f"{which} value of {axis} that was tried is enough to {aim}."
    intervals = " and ".join(map(_interval, crossings))
    if len(crossings) > 1:
        ends = f"The 95% Monte Carlo intervals of these ends are {intervals}."
        return f"It takes {axis} {_ranges(crossings)} to {aim}. {ends}"
    said = f"It takes {axis} = {_number(row, 'value')}" + " or less" * bool(row.get("falls"))
    said += f" (the number {counts})" * bool(counts)
    return f"{said} to {aim}. Its 95% Monte Carlo interval is {intervals}."


def _ranges(crossings: Sequence[Row]) -> str:
    """Where the curve is above its target. The crossings rise and fall in turn."""
    ends = [""] * bool(crossings[0]["falls"]) + [_number(row, "value") for row in crossings] + [""]
    return ", or ".join(
        f"from {start} to {end}"
        if start and end
        else f"from {start} up"
        if start
        else f"up to {end}"
        for start, end in zip(ends[::2], ends[1::2], strict=False)
    )


def _interval(row: Row) -> str:
    lower, upper = _number(row, "lower"), _number(row, "upper")
    if not (lower or upper):
        return "wider than the grid"
    return f"{lower or 'from below the grid'} to {upper or 'beyond the grid'}"


def _number(row: Row, column: str) -> str:
    """With the digits that the row's interval calls for; empty if there is none."""
    value, width = row[column], row["upper"] - row["lower"]
    if pd.isna(value):
        return ""
    if float(value).is_integer():
        return f"{value:z,.0f}"
    if not width > 0:
        return f"{value:.3g}"
    return f"{value:z,.{max(0, 1 - math.floor(math.log10(width)))}f}"


def coverage_words(row: Row) -> str:
    """From a row of power.csv or solved.csv."""
    coverage, error = row["coverage"], row["coverage_mcse"]
    intervals = f"its {100 * row['interval_level']:g}% intervals"
    if not error:
        return f"none of {intervals} held the truth"
    share = share_words(coverage, coverage * (1 - coverage) / error**2)
    return f"the coverage of {intervals} falls to {share}"


def shortfall_lines(table: pd.DataFrame, wanted: float | None) -> list[str]:
    """From power.csv or evidence.csv, if `reps.max` ended a cell before its error was small."""
    errors = table.filter(["mcse", "h1_mcse", "h0_mcse", "inconclusive_mcse"]).to_numpy(float)
    if wanted is None or not (errors > wanted).any():
        return []
    return [
        f"reps.max was reached, so Monte Carlo errors are up to {errors.max():.2g}, not {wanted:g}."
    ]


def power_lines(power: pd.DataFrame, axes: Sequence[str], size_axis: str | None) -> list[str]:
    """Without `solve`: for the first goal, the smallest size that was tried and suffices."""
    if power.empty:
        return []
    goal, others = power["goal"].iloc[0], [axis for axis in axes if axis != size_axis]
    rows = power[(power["goal"] == goal) & ~power["is_null"]]
    lines = []
    for _, curve in rows.groupby(others or "goal", sort=False):
        curve = curve.sort_values(size_axis or "goal")
        reaches = curve["probability"] >= USUAL_TARGET
        enough = curve[reaches & ~curve["too_liberal"]]
        row = (curve[-1:] if enough.empty else enough).iloc[0]
        place = cell_label({axis: row[axis] for axis in others})
        said = f'the goal "{goal}" is met in {_share(row, "probability")} of studies'
        if size_axis:
            which = f"smallest size tried that reaches {USUAL_TARGET:.0%}"
            which += " with a sound test" * bool((reaches & curve["too_liberal"]).any())
            which = "largest size tried" if enough.empty else which
            said += (
                f" with {cell_label({size_axis: row[size_axis]}).replace('=', ' = ')}, the {which}"
            )
        said += ", but by a test that is too liberal" * bool(row["too_liberal"])
        lines.append(f"At {place}, {said}." if place else f"T{said[1:]}.")
    return lines


def false_positive_lines(power: pd.DataFrame) -> list[str]:
    lines = []
    for goal, rows in power[power["is_null"].eq(True)].groupby("goal", sort=False):
        ends = rows.sort_values("probability").iloc[[0, -1]].to_dict("records")
        rates = " to ".join(dict.fromkeys(_share(row, "probability") for row in ends))
        lines.append(
            f'Where its conclusion is false, the goal "{goal}" is still met in {rates} of studies: '
            "the false-positive rate."
        )
    return lines


def evidence_lines(evidence: pd.DataFrame, axes: Sequence[str]) -> list[str]:
    lines = []
    for row in evidence.to_dict("records"):
        place = cell_label({axis: row[axis] for axis in axes})
        said = (
            f"The plan {row['plan']}{f', at {place},' if place else ''} ends with evidence for H1 "
        )
        said += f"in {_share(row, 'h1')} of studies and for H0 in {_share(row, 'h0')}; "
        said += f"it is misleading in {_share(row, 'misleading')}."
        if row["reached_last"] < 1:
            mean, most = (
                with_error(row[name], row[f"{name}_mcse"]) for name in ("mean_n", "n_q80")
            )
            said += f" The mean n is {mean}; 80% have ended by {most}, "
            said += f"and {_share(row, 'reached_last')} go on to the last look."
        lines.append(said)
    return lines


def _share(row: Any, name: str) -> str:
    return share_words(row[name], row["reps"])
