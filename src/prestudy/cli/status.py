"""`prestudy status`."""

from argparse import Namespace

from prestudy import api
from prestudy.cli.headline import print_power
from prestudy.pipeline.plan import plan_run
from prestudy.pipeline.status import DONE, MISSING, power_so_far


def execute(options: Namespace) -> None:
    study = api.load(options.study, options.set)
    plan = plan_run(study, options.directory)
    total = len(plan.specs) * study.reps
    if plan.folder.is_in_use():
        state = "A run is going; fits appear here as their blocks finish"
    else:
        state = "No run is going" if plan.make_figures else "The tables and figures are up to date"
    print(f"{study.name}: {total - plan.fits:,} of {total:,} fits are done. {state}.")
    print_power(study, power_so_far(plan), [DONE, MISSING, "flagged", "failed"], len(study.cells))
