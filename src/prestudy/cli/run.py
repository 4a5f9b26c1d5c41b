"""`prestudy run`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

from prestudy import api
from prestudy.cli.headline import print_headline
from prestudy.cli.printing import tell
from prestudy.pipeline.launch import Watcher, launch
from prestudy.pipeline.plan import Plan, plan_run
from prestudy.pipeline.readiness import require_ready
from prestudy.pipeline.results import Results
from prestudy.pipeline.submit import submit
from prestudy.pipeline.venue import Venue
from prestudy.words import counted

# The time left follows the pace of this many recent seconds.
_PACE_SECONDS = 300


def execute(options: Namespace) -> None:
    venue = Venue(**{field.name: getattr(options, field.name) for field in fields(Venue)})
    study = api.load(options.study, options.set)
    plan = plan_run(study, options.directory, venue.sizing)
    print(_describe(plan), flush=True)
    if options.dry_run:
        return
    if plan.make_figures and options.submit:
        _submit(options, plan, venue)
        return
    if plan.make_figures:
        try:
            with _progress_bar(plan) as watch:
                launch(study, plan, venue, watch)
        except KeyboardInterrupt:
            tell("Stopped. Finished blocks are kept; the same command goes on from there.")
            raise
    print_headline(study, plan.manifest, Results(plan.folder.path))
    print(f"\nTables, figures and report.html are in {plan.folder.path}")


def _submit(options: Namespace, plan: Plan, venue: Venue) -> None:
    require_ready(plan, not venue.is_cluster)
    arguments = [argument for argument in options.arguments if argument != "--submit"]
    job, log = submit(arguments, plan.folder, venue, options.hours)
    print(f"Submitted as SLURM job {job}; you can log out. Its output goes to {log}")
    print(f"Follow it with prestudy status, and stop it with scancel {job}")


def _describe(plan: Plan) -> str:
    manifest = plan.manifest
    fewest = min(plan.reps.values())
    reps = f"{fewest:,} to " * (fewest < manifest.reps) + counted(manifest.reps, "replication")
    size = f"{counted(manifest.places, 'cell')} of {reps}{'' if plan.is_final else ' so far'}"
    if plan.jobs:
        jobs = counted(len(plan.jobs), "job")
        work = f"{counted(plan.fits, plan.noun)} to run in {jobs}, {plan.stored:,} stored"
    elif plan.make_figures:
        work = f"All fits are stored; making the {'tables and ' * plan.make_tables}figures"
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
    last_said = None

    def watch(stage: str, done: int, total: int) -> None:
        nonlocal last_said
        bar.update(task, description=stage, completed=done, total=total)
        # A log file gets a line for each stage and each tenth, instead of a bar.
        reached = (stage, 10 * done // max(total, 1))
        if plan.jobs and not console.is_terminal and reached != last_said:
            seconds = bar.tasks[0].time_remaining
            left = f", {seconds // 60:.0f} min {seconds % 60:.0f} s left" if seconds else ""
            tell(f"{stage}: {done:,}/{total:,} {counted(total, plan.noun).split()[1]}{left}")
            last_said = reached

    with bar:
        yield watch
