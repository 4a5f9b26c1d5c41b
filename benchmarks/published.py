"""The whole embodied study beside its published results, with the workflow's overhead.

    python benchmarks/published.py [DIRECTORY]

Runs and times the study, unless DIRECTORY holds its results. Exits with 1 if a number is
further from the published one than their joint Monte Carlo error allows.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import HERE, fit_seconds, measure_command
from scipy import stats

import prestudy

STUDY = HERE.parent / "config" / "config.yaml"
# Ramsey (2026), A Workflow for Experiment Planning and Data Analysis in Education Research: brms,
# 100 replications a cell. A row for each b1, a column for each number of participants.
PUBLISHED = {
    "power": [[0.03, 0.05, 0.05], [0.23, 0.36, 0.40], [0.74, 0.90, 1], [1, 1, 1]],
    "mean_width": [
        [1.16, 0.974, 0.857],
        [1.17, 0.974, 0.877],
        [1.20, 0.992, 0.868],
        [1.22, 1.02, 0.915],
    ],
    "width_12": [[0.71, 0.98, 0.98], [0.59, 0.99, 0.98], [0.57, 0.98, 1], [0.44, 0.94, 0.98]],
    "width_10": [[0.04, 0.67, 0.91], [0.08, 0.63, 0.89], [0.03, 0.58, 0.89], [0.03, 0.45, 0.87]],
    "width_08": [[0, 0, 0.34], [0, 0.03, 0.25], [0, 0.01, 0.25], [0, 0, 0.08]],
}
FALSE_ALARMS = 0.01


def timed_run(directory):
    command = [sys.executable, "-m", "prestudy", "run", STUDY]
    wall, cpu, megabytes = measure_command(command, directory)
    fitting = fit_seconds(directory)
    print(
        f"{wall:.0f} s on the clock and {cpu:.0f} s of CPU, of which fitting took {fitting:.0f} s"
    )
    print(f"Overhead: {cpu / fitting - 1:.1%} of the fitting time. Peak: {megabytes:.0f} MB\n")


def compare(results, column, b1, n, theirs):
    """Our value, and the two-sided p-value of its difference from theirs."""
    cell = f"subj_n == {n} and b1 == {b1}"
    if column == "mean_width":
        row = results.width.query(f"{cell} and parameter == 'groupembodied'").iloc[0]
        error = row["mcse"] * np.sqrt(1 + row["reps_used"] / 100)
        return row["mean_width"], 2 * stats.norm.sf(abs(row["mean_width"] - theirs) / error)
    row = results.power.query(f"{cell} and goal == '{column}'").iloc[0]
    shares = ((row["probability"], row["reps"]), (theirs, 100))
    counts = [[round(share * reps), round((1 - share) * reps)] for share, reps in shares]
    return row["probability"], stats.fisher_exact(counts).pvalue


def report(directory):
    results = prestudy.run(STUDY, directory)
    print("| b1 | Participants | Power | Mean width | Width < 1.2 | Width < 1.0 | Width < 0.8 |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    p_values = []
    for row, b1 in enumerate((0.15, 0.4, 0.87, 1.39)):
        for place, n in enumerate((100, 150, 200)):
            shown = []
            for column, table in PUBLISHED.items():
                ours, p = compare(results, column, b1, n, table[row][place])
                shown.append(f"{ours:.2f} ({table[row][place]:.2f})")
                p_values.append(p)
            print(f"| {b1} | {n} | {' | '.join(shown)} |")
    effect = results.estimates.query("parameter == 'groupembodied'")
    statuses, ess = effect["status"].value_counts().to_dict(), effect["ess_tail"].median()
    print(f"\n{statuses}, median tail ESS {ess:.0f}")
    low = sum(p < 0.05 for p in p_values)
    print(f"Of {len(p_values)} p-values, {low} are below 0.05; the smallest is {min(p_values):.2g}")
    return (
        min(p_values) > FALSE_ALARMS / len(p_values) and (effect["status"] != "ok").mean() <= 0.02
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not (directory / "results" / "embodied").exists():
            timed_run(directory)
        sys.exit(not report(directory))


if __name__ == "__main__":
    main()
