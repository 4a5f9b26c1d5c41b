"""Tables as CSV that spreadsheets, R and pandas read alike."""

import re
from pathlib import Path

import pandas as pd

from prestudy.files import atomically

_TEXT_COLUMNS = (
    "scenario",
    "goal",
    "parameter",
    "plan",
    "axis",
    "advice",
    "cannot_fit",
    "prior_conflict",
    "prior_dominates",
)
# A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
_LIKE_FORMULA = re.compile(r"(?![+-][0-9.]*\Z)[=+\-@'\t\r]")


def as_csv_text(table: pd.DataFrame) -> pd.DataFrame:
    text = table.select_dtypes(exclude=["number", "bool"])
    guarded = {name: text[name].map(_guard) for name in text}
    return table.assign(**guarded).rename(columns=_guard)


def write_table(path: Path, table: pd.DataFrame) -> None:
    with atomically(path) as unfinished:
        as_csv_text(table).to_csv(unfinished, index=False, lineterminator="\n")


def read_table(path: Path) -> pd.DataFrame:
    """One of a run's summary tables."""
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values=[""],
    )
    text = table.filter(_TEXT_COLUMNS)
    return table.assign(**{name: text[name].str.removeprefix("'") for name in text})


def _guard(text: str) -> str:
    return f"'{text}" if _LIKE_FORMULA.match(text) else text
