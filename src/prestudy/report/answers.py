"""The rows of solved.csv, as sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from prestudy.study.plans import describe_boundary
from prestudy.study.study import cell_label

_EVIDENCE = {"h1": "Evidence for H1", "h0": "Evidence for H0", "misleading": "Misleading evidence"}


def answer_lines(solved: pd.DataFrame, axes: Sequence[str]) -> list[str]:
    return [_answer(row, axes) for row in solved.to_dict("records")]


def _answer(row: Mapping[str, Any], axes: Sequence[str]) -> str:
    place = cell_label({axis: row[axis] for axis in axes if not pd.isna(row.get(axis))})
    aim = f"{100 * row['target']:.4g}% of studies"
    if "boundary_h1" in row:
        boundary = describe_boundary((row["boundary_h0"], row["boundary_h1"]))
        bound = "at most " * (row["goal"] == "misleading")
        asked = f"{_EVIDENCE[row['goal']]} ({boundary}) in {bound}{aim}"
    else:
        asked = f"Meeting the goal {row['goal']} in {aim}"
    asked += f", at {place}," * bool(place)
    advice = "" if pd.isna(row["advice"]) else str(row["advice"])
    if pd.isna(row["value"]):
        verdict = (
            "is not reached" if row["status"] == "not_reached" else "needs less than the grid has"
        )
        return f"{asked} {verdict}: {advice}."
    lower, upper = (_number(row[end]) for end in ("lower", "upper"))
    said = f"{asked} takes {row['axis']} = {_number(row['value'])}"
    said += f" (95% Monte Carlo interval {lower} to {upper})."
    return f"{said} {advice[:1].upper()}{advice[1:]}." if advice else said


def _number(value: float) -> str:
    if pd.isna(value):
        return "beyond the grid"
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:.3g}"
