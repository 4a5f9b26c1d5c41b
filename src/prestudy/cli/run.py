"""`prestudy run`."""

import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

from prestudy import api
from prestudy.cli.headline import print_headline
from prestudy.cli.printing import tell
from prestudy.runner.launch import Watcher
from prestudy.runner.plan import Plan, plan_run
from prestudy.runner.readiness import require_ready
from prestudy.runner.running import make_figures, make_tables
from prestudy.runner.submit import submit
from prestudy.runner.venue import Venue
from prestudy.store.results import Results
from prestudy.words import counted

# The time left follows the pace of this many recent seconds.
_PACE_SECONDS = 300
# A run that is over by then logs no progress.
_QUIET_SECONDS = 3


def execute(options: Namespace) -> None:
    venue = Venue(**{field.name: getattr(options, field.name) for field in fields(Venue)})
    study = api.load(options.study, options.set)
    plan = plan_run(study, options.directory, venue.sizing)
    has_work = plan.make_tables or (plan.make_figures and options.figures)
    print(_describe(plan, options.figures), *plan.notices(), sep="\n", flush=True)
    if options.dry_run:
        return
    if has_work and options.submit:
        _submit(options, plan, venue)
        return
    try:
        with _progress_bar(plan) as watch:
            plan = make_tables(plan, venue, watch)
        print_headline(study, plan.manifest, Results(plan.folder.path))
        if options.figures:
            print(flush=True)
            make_figures(plan, venue)
    except KeyboardInterrupt:
        tell("Stopped. Finished blocks are kept; the same command goes on from there.")
        raise
    made = "Tables, figures and report.html" if options.figures else "\nThe tables"
    print(f"{made} are in {plan.folder.path}")


def _submit(options: Namespace, plan: Plan, venue: Venue) -> None:
    require_ready(plan, not venue.is_cluster)
    arguments = [argument for argument in options.arguments if argument != "--submit"]
    job, log = submit(arguments, plan.folder, venue, options.hours, plan.needs.cmdstan)
    print(f"Submitted as SLURM job {job}; you can log out. Its output goes to {log}")
    print(f"Follow it with prestudy status, and stop it with scancel {job}")


def noun(plan: Plan) -> str:
    """For one replication."""
    return "fit" if plan.has_fits else "study"


def _describe(plan: Plan, with_figures: bool) -> str:
    manifest = plan.manifest
    fewest = min(plan.reps.values())
    reps = f"{fewest:,} to " * (fewest < manifest.reps) + counted(manifest.reps, "replication")
    size = f"{counted(manifest.places, 'cell')} of {reps}{'' if plan.is_final else ' so far'}"
    if plan.jobs:
        jobs = counted(len(plan.jobs), "job")
        work = f"{counted(plan.fits, noun(plan))} to run in {jobs}, {plan.stored:,} stored"
    elif plan.audits:
        cells = counted(sum(len(job.tasks) for job in plan.audits), "cell")
        work = f"All fits are stored, but stan has to refit some in {cells} for the audit"
    elif stale := ["tables"] * plan.make_tables + ["figures"] * (
        plan.make_figures and with_figures
    ):
        work = f"All fits are stored; making the {' and '.join(stale)}"
    else:
        work = "Nothing to do"
    return f"{manifest.name}: {size}. {work}."


@contextmanager
def _progress_bar(plan: Plan) -> Iterator[Watcher]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=_PACE_SECONDS,
        disable=not (plan.jobs and console.is_terminal),
    )
    task = bar.add_task("Starting", total=plan.fits)
    last_said, quiet_until = None, time.monotonic() + _QUIET_SECONDS

    def watch(stage: str, done: int, total: int) -> None:
        nonlocal last_said
        bar.update(task, description=stage, completed=done, total=total)
        # A log file gets a line for each stage and each tenth, instead of a bar.
        reached, is_short = (stage, 10 * done // max(total, 1)), time.monotonic() < quiet_until
        if plan.jobs and not console.is_terminal and not is_short and reached != last_said:
            seconds = bar.tasks[0].time_remaining
            left = f", {seconds // 60:.0f} min {seconds % 60:.0f} s left" if seconds else ""
            tell(f"{stage}: {done:,}/{total:,} {counted(total, noun(plan)).split()[1]}{left}")
            last_said = reached

    with bar:
        yield watch
