"""A run's main results, as sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from prestudy.study.plans import describe_boundary
from prestudy.study.solving import FALSE_CLAIM
from prestudy.study.study import cell_label

_USUAL_TARGET = 0.8
_EVIDENCE = {
    "h1": "get evidence for H1 ({}) in",
    "h0": "get evidence for H0 ({}) in",
    "misleading": "keep misleading evidence ({}) to",
}


def answer_lines(
    solved: pd.DataFrame, axes: Sequence[str], counts: Mapping[Any, str], with_advice: bool = True
) -> list[str]:
    """Not for cells whose truth rules the question out. `counts` is `Manifest.counts`."""
    lines = []
    for row in solved[solved["advice"] != FALSE_CLAIM].fillna({"advice": ""}).to_dict("records"):
        advice = f" {row['advice'][:1].upper()}{row['advice'][1:]}."
        said = _answer(row, axes, counts.get(row.get("scenario"), ""))
        lines.append(said + advice * bool(with_advice and row["advice"]))
    return lines


def _answer(row: Mapping[str, Any], axes: Sequence[str], counts: str) -> str:
    place = cell_label({axis: row[axis] for axis in axes if not pd.isna(row.get(axis))})
    aim = f'meet the goal "{row["goal"]}" in'
    if "boundary_h1" in row:
        boundary = describe_boundary((row["boundary_h0"], row["boundary_h1"]))
        aim = _EVIDENCE[row["goal"]].format(boundary)
    aim += f" {100 * row['target']:.4g}% of studies" + f" at {place}" * bool(place)
    if pd.isna(row["value"]) or row["status"] != "ok":
        which = "No" if row["status"] == "not_reached" else "Every"
        return f"{which} value of {row['axis']} that was tried is enough to {aim}."
    lower, upper = (_number(row[end]) for end in ("lower", "upper"))
    said = f"It takes {row['axis']} = {_number(row['value'])}" + " or less" * bool(row.get("falls"))
    said += f" (the number {counts})" * bool(counts)
    return f"{said} to {aim}. Its 95% Monte Carlo interval is {lower} to {upper}."


def shortfall_lines(table: pd.DataFrame, wanted: float | None) -> list[str]:
    """From power.csv or evidence.csv, if `reps.max` ended a cell before its error was small."""
    errors = table.filter(["mcse", "h1_mcse", "h0_mcse", "inconclusive_mcse"]).to_numpy(float)
    if wanted is None or not (errors > wanted).any():
        return []
    return [
        f"reps.max was reached, so Monte Carlo errors are up to {errors.max():.2g}, not {wanted:g}."
    ]


def _number(value: float) -> str:
    if pd.isna(value):
        return "beyond the grid"
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:.3g}"


def power_lines(power: pd.DataFrame, axes: Sequence[str], size_axis: str | None) -> list[str]:
    """Without `solve`: for the first goal, the smallest size that was tried and suffices."""
    if power.empty:
        return []
    goal, others = power["goal"].iloc[0], [axis for axis in axes if axis != size_axis]
    rows = power[(power["goal"] == goal) & ~power["is_null"]]
    lines = []
    for _, own in rows.groupby(others or "goal", sort=False):
        own = own.sort_values(size_axis or "goal")
        enough = own[own["probability"] >= _USUAL_TARGET]
        row = (own[-1:] if enough.empty else enough).iloc[0]
        place = cell_label({axis: row[axis] for axis in others})
        said = f'the goal "{goal}" is met in {_share(row, "probability", "mcse")} of studies'
        if size_axis:
            which = "largest size tried" if enough.empty else "smallest size tried that reaches 80%"
            said += f" with {size_axis} = {_number(row[size_axis])}, the {which}"
        lines.append(f"At {place}, {said}." if place else f"T{said[1:]}.")
    return lines


def false_positive_lines(power: pd.DataFrame) -> list[str]:
    lines = []
    for goal, rows in power[power["is_null"].eq(True)].groupby("goal", sort=False):
        ends = rows.sort_values("probability").iloc[[0, -1]].to_dict("records")
        rates = " to ".join(dict.fromkeys(_share(row, "probability", "mcse") for row in ends))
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
            said += f" The mean n is {row['mean_n']:,.0f}; 80% have ended by {row['n_q80']:,.0f}, "
            said += f"and {row['reached_last']:.0%} go on to the last look."
        lines.append(said)
    return lines


def _share(row: Any, name: str, error: str = "") -> str:
    value, mcse = 100 * row[name], 100 * row[error or f"{name}_mcse"]
    decimals = int(mcse < 1)
    return f"{value:.{decimals}f}%" + f" (± {mcse:.{decimals}f})" * bool(mcse >= 0.05)
