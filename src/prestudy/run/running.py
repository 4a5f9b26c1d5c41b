"""The two ways to run a plan's jobs: in this process if they are few, and else under Snakemake."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prestudy.engines.setup import lacks_kernels, lacks_stan
from prestudy.errors import RunError
from prestudy.run.exits import cause_of
from prestudy.run.jobs import audit_cell, store_block
from prestudy.run.launch import Watcher, launch
from prestudy.run.plan import Plan, plan_run
from prestudy.run.readiness import require_ready
from prestudy.run.venue import Venue
from prestudy.study.study import Study

# Shorter work would not repay the start of Snakemake, and of a Python for each job.
QUICK_SECONDS = 30


def make_tables(study: Study, plan: Plan, venue: Venue, watch: Watcher) -> Plan:
    """Run what is missing, up to the tables. Returns the plan of what is then left."""
    if plan.make_tables and is_quick(plan, venue):
        require_ready(plan, is_local=True)
        with _working_here(plan):
            plan = _run_while_quick(study, plan, venue, watch)
    if plan.make_tables:
        plan = launch(study, plan, venue, watch, "tables")
    return plan


def make_figures(study: Study, plan: Plan, venue: Venue) -> None:
    """From tables that are up to date. They are one job, so on one machine it is done here."""
    if not plan.make_figures:
        return
    if not venue.is_plain:
        launch(study, plan, venue, lambda *_: None, "figures")
        return
    from prestudy.report.draw import draw

    with _working_here(plan):
        if not plan.folder.is_current("tables", plan.manifest.tables_fingerprint()):
            raise RunError("another run changed the results meanwhile")
        plan.manifest.write(plan.folder)
        draw(plan.folder)


def is_quick(plan: Plan, venue: Venue, pace: float = 1.0) -> bool:
    """`pace` is how many times longer the fits take than the plan expects."""
    is_set_up = not (lacks_stan(plan.settings) or lacks_kernels(plan.settings))
    return venue.is_plain and is_set_up and pace * plan.seconds < QUICK_SECONDS


@contextmanager
def _working_here(plan: Plan) -> Iterator[None]:
    try:
        with plan.folder.locked():
            yield
    except (OSError, MemoryError) as error:
        raise RunError(
            f"{cause_of(error)}. Finished blocks are kept; run again to go on."
        ) from error


def _run_while_quick(study: Study, plan: Plan, venue: Venue, watch: Watcher) -> Plan:
    """Round by round. It stops early if the work turns out to be long after all."""
    from prestudy.planning.aggregate import aggregate

    folder, done, expected, start = plan.folder, 0, 0.0, time.monotonic()

    def tick(fits: int) -> None:
        nonlocal done
        done += fits
        watch("Fitting" if plan.settings else "Simulating", done, total)

    def pace() -> float:
        """The first seconds go into loading the engine, and say nothing."""
        elapsed = time.monotonic() - start
        return elapsed / expected if elapsed > QUICK_SECONDS / 3 and expected else 1.0

    plan.write_specs()
    while True:
        total, left = done + plan.fits, plan.seconds
        plan.manifest.write(folder)
        for job in plan.jobs:
            if pace() * left > QUICK_SECONDS:
                return plan_run(study, plan.directory, venue.sizing)
            store_block(folder.blocks(job.key), job.span, tick)
            expected, left = expected + job.cost.seconds, left - job.cost.seconds
        # As under Snakemake, the audit waits until the replications are settled.
        for key in plan.audits if plan.is_final else ():
            watch("Auditing", done, total)
            audit_cell(folder, key)
            expected += plan.audits[key].seconds
        if plan.is_last_round:
            watch("Summarising", done, total)
            aggregate(folder)
            return plan.with_tables_made()
        plan = plan_run(study, plan.directory, venue.sizing)
        if not is_quick(plan, venue, pace()):
            return plan
