"""A few replications of one cell, to see what the whole run will cost."""

import time
from dataclasses import dataclass

from prestudy.engines.setup import set_up
from prestudy.memory import free_megabytes
from prestudy.runner.plan import Plan
from prestudy.runner.replicate import replicate
from prestudy.runner.running import is_quick
from prestudy.runner.sizing import fit_cost
from prestudy.runner.venue import Venue
from prestudy.study.study import Cell

_TRIAL_SECONDS, _MOST_FITS, _SIMPLE_STUDIES = 2.0, 30, 2000
# To start a job under Snakemake; and for the tables and figures, which take one core.
_JOB_SECONDS, _RUN_SECONDS = 2.5, 5


@dataclass(frozen=True)
class Trial:
    seconds: float
    # How many jobs this machine's cores and memory run at once.
    at_once: int
    # By the clock, for what is still to do: now, and if every cell needs the most replications.
    total_seconds: float
    most_seconds: float
    doubts: list[str]


def try_out(plan: Plan, cell: Cell) -> Trial:
    study, cores = plan.study, plan.sizing.slots
    per_fit = fit_cost(cell.spec)
    spec, count = cell.spec, min(_SIMPLE_STUDIES, study.reps)
    if spec.fit:
        set_up(spec.fit, spec.fitted.family)
        # The first fit also loads the engine.
        replicate(spec, [1])
        count = max(1, min(_MOST_FITS, int(_TRIAL_SECONDS / per_fit.seconds)))
    start = time.perf_counter()
    table = replicate(spec, range(1, count + 1)).to_pandas()
    seconds = (time.perf_counter() - start) / count

    pace = seconds / per_fit.seconds
    fitting = pace * sum(job.cost.seconds for job in plan.jobs)
    is_here = is_quick(plan, Venue(), pace)
    largest = max((job.cost.megabytes for job in plan.jobs), default=1)
    at_once = 1 if is_here else max(min(cores, len(plan.jobs), int(free_megabytes() / largest)), 1)
    rest = sum(job.cost.seconds for job in plan.audits)
    rest += 0 if is_here else _JOB_SECONDS * (len(plan.jobs) + len(plan.audits))
    most = fitting * (study.reps * len(plan.specs) - plan.stored) / max(plan.fits, 1)
    reasons = table.drop_duplicates("rep").get("reason", table["rep"][:0]).value_counts()
    doubts = [f"{n} of {count} fits: {reason}" for reason, n in reasons.items() if reason]
    now, at_most = ((work + rest) / at_once + _RUN_SECONDS for work in (fitting, most))
    return Trial(seconds, at_once, now, at_most, doubts)
