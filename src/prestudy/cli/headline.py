"""The table that ends a run."""

import shutil
from collections.abc import Iterator

import pandas as pd

from prestudy.cli.printing import print_table, to_precision
from prestudy.pipeline.results import Results
from prestudy.study.study import Study

_MOST_ROWS = 60


def print_headline(study: Study, results: Results) -> None:
    """A row for each cell, and a column for each goal or, without goals, for a few widths."""
    if results.power.empty:
        title, source = "Mean width of the 95% interval", "width.csv"
        table = results.width[results.width["parameter"].isin(results.headline_parameters())]
        shown = [
            f"{to_precision(r.mean_width, r.mcse)} ± {to_precision(r.mcse, r.mcse)}"
            for r in table.itertuples()
        ]
        table = table.assign(
            column=table["parameter"], shown=shown, failed=study.reps - table["reps_used"]
        )
    else:
        title, source, table = "Probability of meeting each goal", "power.csv", results.power
        digits = 2 if study.reps <= 1000 else 3
        shown = [f"{r.probability:.{digits}f} ± {r.mcse:.{digits}f}" for r in table.itertuples()]
        table = table.assign(column=table["goal"], shown=shown)
    print(f"\n{title}, ± its Monte Carlo standard error")
    _print_wide(list(study.axes), table)
    if len(study.cells) > _MOST_ROWS:
        print(f"... and {len(study.cells) - _MOST_ROWS:,} more cells in {source}")
    _print_goals(study)
    if "flagged" in table and (table["flagged"].any() or table["failed"].any()):
        print(
            "\nFlagged fits count by their result, and failed ones as not meeting a goal. "
            "estimates.parquet gives each one's reason."
        )


def _print_wide(axes: list[str], table: pd.DataFrame) -> None:
    counts = [name for name in ("flagged", "failed") if name in table]
    cells = [rows for _, rows in table.groupby(axes, sort=False)] if axes else [table]
    for columns in _fitting_the_terminal([*axes, *counts], list(table["column"].unique())):
        lines = []
        for rows in cells[:_MOST_ROWS]:
            shown = dict(zip(rows["column"], rows["shown"], strict=True))
            place, tally = (
                [_plain(rows[name].iloc[0]) for name in part] for part in (axes, counts)
            )
            lines.append([*place, *(shown.get(column, "") for column in columns), *tally])
        print()
        print_table([*axes, *columns, *counts], lines)


def _plain(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _fitting_the_terminal(always: list[str], columns: list[str]) -> Iterator[list[str]]:
    room = shutil.get_terminal_size((120, 24)).columns - sum(max(len(n), 5) + 2 for n in always)
    group: list[str] = []
    for column in columns:
        if group and sum(max(len(name), 11) + 2 for name in (*group, column)) > room:
            yield group
            group = []
        group.append(column)
    yield group


def _print_goals(study: Study) -> None:
    meanings: dict[str, set[str]] = {}
    for cell in study.cells:
        for name, goal in cell.goals.items():
            meanings.setdefault(name, set()).add(goal.describe())
    if meanings:
        print()
    for name, described in meanings.items():
        print(f"{name}: {described.pop() if len(described) == 1 else 'differs between cells'}")
    typical = {
        name: None
        for cell in study.cells
        for name, text in cell.spec.estimands.items()
        if "mean(" in text and cell.spec.fitted.formula.groups
    }
    if typical:
        print(f"{', '.join(typical)}: for a typical unit, one whose group effects are 0")
