"""The two ways to run a plan's jobs: in this process if they are few, and else under Snakemake."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prestudy.errors import RunError
from prestudy.runner.exits import cause_of
from prestudy.runner.jobs import audit_cells, store_block
from prestudy.runner.launch import Watcher, launch
from prestudy.runner.plan import Plan
from prestudy.runner.readiness import lacking, require_ready
from prestudy.runner.venue import Venue

# Shorter work would not repay the start of Snakemake, and of a Python for each job.
QUICK_SECONDS = 30


def make_tables(plan: Plan, venue: Venue, watch: Watcher) -> Plan:
    """Run what is missing, up to the tables. Returns the plan of what is then left."""
    if plan.make_tables and is_quick(plan, venue):
        require_ready(plan, is_local=True)
        with _working_here(plan):
            plan = _run_while_quick(plan, venue, watch)
    if plan.make_tables:
        plan = launch(plan, venue, watch, "tables")
    return plan


def make_figures(plan: Plan, venue: Venue) -> None:
    """From tables that are up to date. They are one job, so on one machine it is done here."""
    if not plan.make_figures:
        return
    if not venue.is_plain:
        launch(plan, venue, lambda *_: None, "figures")
        return
    from prestudy.report.draw import draw

    with _working_here(plan):
        draw(plan.folder)


def is_quick(plan: Plan, venue: Venue, pace: float = 1.0) -> bool:
    """`pace` is how many times longer the fits take than the plan expects."""
    return venue.is_plain and not lacking(plan) and pace * plan.seconds < QUICK_SECONDS


@contextmanager
def _working_here(plan: Plan) -> Iterator[None]:
    try:
        with plan.folder.locked():
            plan.begin()
            yield
    except (OSError, MemoryError) as error:
        raise RunError(
            f"{cause_of(error)}. Finished blocks are kept; run again to go on."
        ) from error


def _run_while_quick(plan: Plan, venue: Venue, watch: Watcher) -> Plan:
    """Round by round. It stops early if the work turns out to be long after all."""
    from prestudy.planning.aggregate import aggregate

    folder, done, expected, start = plan.folder, 0, 0.0, time.monotonic()

    def tick(fits: int) -> None:
        nonlocal done
        done += fits
        watch("Fitting" if plan.has_fits else "Simulating", done, total)

    def pace() -> float:
        """The first seconds go into loading the engine, and say nothing."""
        elapsed = time.monotonic() - start
        return elapsed / expected if elapsed > QUICK_SECONDS / 3 and expected else 1.0

    while True:
        total, left = done + plan.fits, plan.seconds
        for key, span, cost in (task for job in plan.jobs for task in job.tasks):
            if pace() * left > QUICK_SECONDS:
                return plan.again()
            store_block(folder.blocks(key), span, tick)
            expected, left = expected + cost.seconds, left - cost.seconds
        for job in plan.due["audit"]:
            watch("Auditing", done, total)
            audit_cells(folder, {task.key for task in job.tasks})
            expected += job.cost.seconds
        if plan.is_last_round:
            watch("Summarising", done, total)
            aggregate(folder)
            return plan.with_tables_made()
        plan = plan.again()
        if not is_quick(plan, venue, pace()):
            return plan
        plan.manifest.write(folder)
