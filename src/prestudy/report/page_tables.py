"""A run's result tables, as the report shows them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from prestudy.planning.monte_carlo import share_interval
from prestudy.report.page import MAX_ROWS, Table
from prestudy.report.text import shown, with_error

_ERRORS = "Values are ± their Monte Carlo standard error; a share of 0 or 1 has its 95% interval."
_SHARES = {
    *("probability", "false", "type_s", "coverage", "decisions_agree"),
    *("h1", "h0", "inconclusive", "misleading", "reached_last"),
}


def _table(
    caption: str,
    frame: pd.DataFrame,
    names: Sequence[str],
    columns: Mapping[str, str],
    note: str = "",
) -> Table:
    """`columns` has each one's heading. Those without any value are left out."""
    kept = {
        name: heading
        for name, heading in columns.items()
        if name in frame and frame[name].notna().any()
    }
    rows = [
        [*(shown(row[name]) for name in names), *(_cell(row, name) for name in kept)]
        for row in frame[: MAX_ROWS + 1].to_dict("records")
    ]
    return Table(caption, [*names, *kept.values()], rows, len(names), f"{_ERRORS} {note}".strip())


def _cell(row: Mapping[str, Any], name: str) -> str:
    if pd.isna(row[name]):
        return ""
    error = row.get("mcse" if name in ("probability", "mean_width") else f"{name}_mcse")
    if error == 0 and name in _SHARES and (count := _count(row, name)):
        lower, upper = share_interval(row[name], count)
        decimals = 1 - math.floor(math.log10(upper - lower))
        return f"{row[name]:g} ({round(lower, decimals):g} to {round(upper, decimals):g})"
    return shown(row[name]) if error is None else with_error(row[name], error)


def _count(row: Mapping[str, Any], share: str) -> float:
    """Of the replications or fits that the share is taken of."""
    if share == "type_s":
        return row["reps"] * row["probability"]
    return next(row[name] for name in ("reps", "reps_used", "fits") if name in row)


def _counts(frame: pd.DataFrame) -> dict[str, str]:
    """The counts that say something."""
    counts = ("flagged", "failed", "singular", "unjudged")
    doubts = [name for name in counts if name in frame and frame[name].any()]
    return {name: name for name in (*["reps"] * (frame["reps"].nunique() > 1), *doubts)}


def power_table(goal: str, rows: pd.DataFrame, axes: Sequence[str]) -> Table:
    rows = rows.assign(
        probability=rows["probability"].mask(rows["is_null"]),
        false=rows["probability"].where(rows["is_null"]),
        false_mcse=rows["mcse"],
    )
    columns = {"probability": "probability", "false": "false positives"}
    columns |= {"type_s": "wrong sign", "type_m": "exaggeration"}
    note = (
        "Among the studies that meet the goal, wrong sign is the share whose estimate is on the "
        "wrong side (type S), and exaggeration the mean estimate over the truth, in size (type M)."
    )
    note *= bool(rows["type_m"].count())
    liberal = rows["too_liberal"].map({True: "too liberal", False: ""})
    unfit = rows["cannot_fit"].notna().map({True: "too small to fit", False: ""})
    doubts = [", ".join(filter(None, marks)) or None for marks in zip(liberal, unfit, strict=True)]
    columns |= _counts(rows) | {"doubts": "caution"}
    caption = f"Probability of meeting the goal {goal}"
    return _table(caption, rows.assign(doubts=doubts), axes, columns, note)


def precision_table(
    parameter: str, width: pd.DataFrame, recovery: pd.DataFrame, axes: Sequence[str]
) -> Table:
    parts = [
        table[table["parameter"] == parameter].reset_index(drop=True) for table in (width, recovery)
    ]
    rows = parts[0].join(parts[1].drop(columns=[*axes, "parameter", "reps_used"]))
    columns = {
        "truth": "truth",
        "bias": "bias",
        "mean_width": "mean width",
        "width_q80": "80% narrower than",
    }
    return _table(
        f"The 95% intervals of {parameter}", rows, axes, columns | {"coverage": "coverage"}
    )


def evidence_table(evidence: pd.DataFrame, axes: Sequence[str]) -> Table:
    columns = {
        "h1": "for H1",
        "h0": "for H0",
        "inconclusive": "neither",
        "misleading": "misleading",
    }
    note = "Shares of all studies. Misleading evidence is for the hypothesis that is false."
    return _table("How studies end", evidence, [*axes, "plan"], columns | _counts(evidence), note)


def stopping_table(evidence: pd.DataFrame, axes: Sequence[str]) -> Table:
    columns = {"mean_n": "mean n"} | {f"n_q{p}": f"{p}% by n" for p in (50, 80, 95)}
    columns |= {"reached_last": "reach the last look"}
    return _table("When studies stop", evidence, [*axes, "plan"], columns)


def audit_table(audit: pd.DataFrame) -> Table:
    columns = {"fits": "fits", "shift_in_sd": "shift, in SDs", "width_ratio": "ratio of widths"}
    columns |= {"decisions_agree": "same decisions"}
    return _table("The approximation beside Stan's sampler", audit, ["parameter"], columns)
