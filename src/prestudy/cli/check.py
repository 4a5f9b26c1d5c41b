"""`prestudy check`."""

from argparse import Namespace

from prestudy import api
from prestudy.cli.arguments import assignments, comma_separated
from prestudy.cli.printing import print_table, tell
from prestudy.report.description import (
    MAX_CONDITIONS,
    analysis_words,
    conditions,
    mean_words,
    number,
)
from prestudy.report.methods import data_words, plan_words
from prestudy.runner.plan import plan_run
from prestudy.runner.readiness import lacking, require_ready, require_room
from prestudy.runner.sizing import Sizing, fit_cost
from prestudy.runner.trial import try_out
from prestudy.runner.venue import available_cores
from prestudy.study.spec import Spec
from prestudy.study.study import Cell
from prestudy.words import counted


def execute(options: Namespace) -> None:
    study = api.load(options.study, options.set)
    plan = plan_run(study, options.directory, Sizing(available_cores()))
    chosen = assignments("--cell", comma_separated(options.cell))
    cell = study.cell(study.cells[-1].coordinates | chosen)
    plan.needs.require_cache()
    require_ready(plan, is_local=True)
    require_room(fit_cost(cell.spec), cell.label)
    reps = "up to " * bool(study.precision) + counted(study.reps, "replication")
    print(f"{study.name} is valid: {counted(plan.manifest.places, 'cell')} of {reps}.")
    if len(study.cells) > 1:
        print(f"This is the cell {cell.label}; --cell shows another.")
    if cell.spec.fit is not None:
        _print_model(cell, cell.spec)
    else:
        print(f"\nThe analysis is {analysis_words(cell.spec)}; {data_words(cell.spec)}.")
    if monitoring := cell.monitoring:
        print(
            "",
            *(f"{n}: {plan_words(own, monitoring.looks)}" for n, own in monitoring.plans.items()),
            sep="\n",
        )

    print(flush=True)
    if lacking(plan):
        tell("Installing and compiling for the trial fit; this takes a few minutes, once.")
    trial = try_out(plan, cell)
    print(f"A trial replication took {_duration(trial.seconds)}.", end=" ")
    if plan.jobs:
        rounds = (
            "" if plan.is_final else f", and up to {_duration(trial.most_seconds)} with all rounds"
        )
        print(
            f"The run will take about {_duration(trial.total_seconds)} "
            f"on {counted(trial.at_once, 'core')}{rounds}."
        )
    else:
        print("All replications are stored.")
    for doubt in trial.doubts:
        print(f"In the trial: {doubt}")


def _print_model(cell: Cell, spec: Spec) -> None:
    table = conditions(spec)
    counts = table.drop(columns="mean")
    rows = [
        [at, *(f"{n:,}" for n in counts.loc[at]), mean]
        for at, mean in zip(table.index, mean_words(table[["mean"]])["mean"], strict=True)
    ]
    print()
    print_table(["", *counts, spec.fitted.family.mean_name], rows, left=1)
    first = f"These are the first {MAX_CONDITIONS} conditions. " * (len(table) == MAX_CONDITIONS)
    print(f"{first}Counts are replication 1's, and means are for a typical unit.\n")

    rows = []
    for name, kind in spec.parameters.items():
        prior = spec.fitted.stated_prior(name, kind) or (
            "flat" if kind == "b" else "brms's default"
        )
        truth = "" if spec.truth_formula else number(spec.truth[name])
        rows.append([name, truth, str(prior) * spec.fit.is_bayesian])
    print_table(
        ["parameter", "truth" * (not spec.truth_formula), "prior" * spec.fit.is_bayesian],
        rows,
        left=1,
    )
    lines = [f"{name} = {text}" for name, text in spec.estimands.items()]
    if lines := lines + [f"{name}: {goal.describe()}" for name, goal in cell.goals.items()]:
        print("", *lines, sep="\n")


def _duration(seconds: float) -> str:
    units = ((3600.0, "h"), (60.0, "min"), (1.0, "s"), (1e-3, "ms"))
    size, unit = next((own for own in units if seconds >= 1.5 * own[0]), units[-1])
    return f"{float(f'{seconds / size:.2g}'):,g} {unit}"
