"""The table that ends a run."""

import shutil
from collections.abc import Iterator

import pandas as pd

from prestudy.cli.printing import print_table, to_precision
from prestudy.report.answers import answer_lines, shortfall_lines
from prestudy.report.audit import audit_lines
from prestudy.report.cautions import caution_lines, liberal_lines, study_lines
from prestudy.report.grid import spread
from prestudy.store.manifest import Manifest
from prestudy.store.results import Results, headline_parameters
from prestudy.study.study import Study

_MOST_ROWS = 60
# With a space, so that no axis can have this name.
_SHOWN = "as shown"
# By the column of power.csv that calls for it: a mark, and what it means.
_MARKS = {
    "is_null": "* is a false-positive rate: in that cell, the goal's conclusion is false.",
    "too_liberal": "! comes from a test that is too liberal: its intervals miss too often.",
    "cannot_fit": "? is a cell that is too small to fit: over a tenth of its fits failed.",
    "unjudged": "~ counts as misses some fits in which the goal cannot be judged.",
}


def print_headline(study: Study, manifest: Manifest, results: Results) -> None:
    """A row for each cell, and a column for each goal or, without goals, for a few widths."""
    if results.evidence is not None:
        _print_evidence(manifest, results.evidence)
    elif results.power.empty:
        _print_widths(study, results)
    else:
        has_ml = any(not spec.fit.is_bayesian for spec in study.model_specs)
        print_power(study, results.power, ["flagged", "failed", *["singular"] * has_ml], _MOST_ROWS)
    if results.audit is not None:
        print("", *audit_lines(results.audit), sep="\n")
    shares = results.power if results.evidence is None else results.evidence
    axes, answers, cautions = list(study.axes), [], shortfall_lines(shares, manifest.mcse)
    if results.solved is not None:
        answers = answer_lines(results.solved, axes, manifest.counts)[:_MOST_ROWS]
    if study.model_specs:
        answers = liberal_lines(results.power, results.solved, axes) + answers
        cautions += caution_lines(results.power, results.solved, axes)
        models = spread(study.models, _MOST_ROWS)
        cautions += study_lines((spec, cell.goals) for cell, spec in models)
    for lines in filter(None, (answers, cautions)):
        print("", *lines, sep="\n")


def _print_evidence(manifest: Manifest, table: pd.DataFrame) -> None:
    if table.empty:
        return
    axes = list(manifest.cells[0].place)
    shares = {"h1": "for H1", "h0": "for H0", "inconclusive": "neither", "misleading": "misleading"}
    counts = [name for name in ("flagged", "failed") if table[name].any()]
    lines = [
        [
            *(_plain(row[name]) for name in (*axes, "plan")),
            *(f"{row[name]:.1%}" for name in shares),
            *(f"{row[name]:,.0f}" for name in ("mean_n", "n_q80")),
            f"{row['reached_last']:.1%}",
            *(_plain(row[name]) for name in counts),
        ]
        for row in table.to_dict("records")
    ]
    error = table.filter(["h1_mcse", "h0_mcse", "inconclusive_mcse"]).max(axis=None)
    # Shares of 0 or 1 have no standard error of their own, but are no surer than one study's.
    error = max(error, 1 / table["reps"].min())
    print(
        f"\nHow studies end; a share's Monte Carlo standard error is at most {100 * error:.2g}%\n"
    )
    header = [*axes, "plan", *shares.values(), "mean n", "80% by n", "to last look", *counts]
    print_table(header, lines[:_MOST_ROWS])
    if len(lines) > _MOST_ROWS:
        print(f"... and {len(lines) - _MOST_ROWS:,} more rows")
    counted_as = " or ".join(dict.fromkeys(manifest.counts.values()))
    print(f"\nn is the number {counted_as}.", end=" ")
    print("Misleading evidence is for the hypothesis that is false.")
    if counts:
        print("The counts are of looks' fits. A study does not stop at one that failed.")


def _print_widths(study: Study, results: Results) -> None:
    table = results.width[results.width["parameter"].isin(headline_parameters(study.model_specs))]
    shown = [
        f"{to_precision(width, mcse)} ± {to_precision(mcse, mcse)}"
        for width, mcse in zip(table["mean_width"], table["mcse"], strict=True)
    ]
    print("\nMean width of the 95% interval, ± its Monte Carlo standard error")
    table = table.assign(failed=study.reps - table["reps_used"], **{_SHOWN: shown})
    _print_wide(list(study.axes), table, "parameter", ["failed"], _MOST_ROWS)


def print_power(study: Study, table: pd.DataFrame, counts: list[str], most_rows: int) -> None:
    digits = 2 if study.reps <= 1000 else 3
    pairs = table.reindex(columns=["probability", "mcse"]).itertuples(index=False)
    flags = table.reindex(columns=list(_MARKS))
    is_marked = flags.notna() & flags.map(bool)
    marks = ["".join(_MARKS[name][0] for name in own.index[own]) for _, own in is_marked.iterrows()]
    shown = [
        f"{mark}{probability:.{digits}f} ± {mcse:.{digits}f}"
        for (probability, mcse), mark in zip(pairs, marks, strict=True)
    ]
    if table["goal"].any():
        print("\nProbability of meeting each goal, ± its Monte Carlo standard error")
    _print_wide(list(study.axes), table.assign(**{_SHOWN: shown}), "goal", counts, most_rows)
    for name, legend in _MARKS.items():
        if is_marked[name].any():
            print(legend)
    if "mcse" in table and (table["mcse"] == 0).any():
        reach = (table["upper"] - table["lower"])[table["mcse"] == 0].max()
        print(f"A probability of 0 or 1 has no standard error, but may be off by {reach:.2g}.")
    _print_goals(study)
    if "singular" in counts and table["singular"].any():
        print("\nA singular fit has an SD of 0 or a perfect correlation. It is valid, and counts.")
    if table["flagged"].any() or table["failed"].any():
        print(
            "\nFlagged fits count by their result, and failed ones as not meeting a goal. "
            "estimates.parquet gives each one's reason."
        )


def _print_wide(
    axes: list[str], table: pd.DataFrame, across: str, counts: list[str], most_rows: int
) -> None:
    cells = [rows for _, rows in table.groupby(axes, sort=False)] if axes else [table]
    for columns in _fitting_the_terminal(
        [*axes, *counts], list(filter(None, table[across].unique()))
    ):
        lines = []
        for rows in cells[:most_rows]:
            shown = dict(zip(rows[across], rows[_SHOWN], strict=True))
            place, tally = (
                [_plain(rows[name].iloc[0]) for name in part] for part in (axes, counts)
            )
            lines.append([*place, *(shown.get(column, "") for column in columns), *tally])
        print()
        print_table([*axes, *columns, *counts], lines)
    if len(cells) > most_rows:
        print(f"... and {len(cells) - most_rows:,} more cells")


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
    typical = dict.fromkeys(name for spec in study.model_specs for name in spec.for_a_typical_unit)
    if typical:
        print(f"{', '.join(typical)}: for a typical unit, one whose group effects are 0")
