"""A few replications of one cell, to see what the whole run will cost."""

import time
from dataclasses import dataclass

from prestudy.pipeline.plan import Plan
from prestudy.pipeline.replicate import replicate
from prestudy.pipeline.setup import set_up
from prestudy.pipeline.sizing import fit_cost
from prestudy.study.spec import Spec
from prestudy.study.study import Cell, Study

_TRIAL_SECONDS, _MOST_FITS, _SIMPLE_STUDIES = 2.0, 30, 2000
# Of CPU: to start a job, and for the workflow, tables and figures.
_JOB_SECONDS, _RUN_SECONDS = 2.5, 20


@dataclass(frozen=True)
class Trial:
    seconds: float
    # CPU time of what is still to do: now, and if every cell needs the most replications.
    total_seconds: float
    most_seconds: float
    doubts: list[str]


def try_out(study: Study, plan: Plan, cell: Cell) -> Trial:
    spec, count = cell.spec, min(_SIMPLE_STUDIES, study.reps)
    if isinstance(spec, Spec):
        set_up(spec.fit)
        # The first fit also loads the engine.
        replicate(spec, [1])
        count = max(1, min(_MOST_FITS, int(_TRIAL_SECONDS / fit_cost(spec).seconds)))
    start = time.perf_counter()
    table = replicate(spec, range(1, count + 1)).to_pandas()
    seconds = (time.perf_counter() - start) / count

    pace = seconds / fit_cost(spec).seconds
    fitting = pace * sum(job.cost.seconds for job in plan.jobs)
    rest = sum(cost.seconds for cost in plan.audits.values()) + _RUN_SECONDS
    rest += _JOB_SECONDS * (len(plan.jobs) + len(plan.audits))
    most = fitting * (study.reps * len(plan.specs) - plan.stored) / max(plan.fits, 1)
    reasons = table.drop_duplicates("rep").get("reason", table["rep"][:0]).value_counts()
    doubts = [f"{n} of {count} fits: {reason}" for reason, n in reasons.items() if reason]
    return Trial(seconds, fitting + rest, most + rest, doubts)
