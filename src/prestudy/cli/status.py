"""`prestudy status`."""

from argparse import Namespace

from prestudy import api
from prestudy.cli.headline import print_power
from prestudy.cli.run import noun
from prestudy.planning.progress import DONE, MISSING, power_so_far
from prestudy.runner.plan import Plan, plan_run
from prestudy.runner.progress import waiting_for
from prestudy.runner.submit import LOG, submitted_controller
from prestudy.words import counted


def execute(options: Namespace) -> None:
    study = api.load(options.study, options.set)
    plan = plan_run(study, options.directory)
    table = power_so_far(plan.folder, plan.manifest)
    total = counted(plan.stored + plan.fits, noun(plan))
    print(f"{study.name}: {plan.stored:,} of {total} are done. {_state(plan)}.")
    print_power(study, table, [DONE, MISSING, "flagged", "failed"], len(study.cells))


def _state(plan: Plan) -> str:
    folder = plan.folder
    if folder.is_in_use():
        going = "A run is going; fits appear here as their blocks finish"
        return ". ".join([going, *waiting_for(folder)])
    if job := submitted_controller(folder):
        return f"The run waits to start, as SLURM job {job}"
    if not plan.make_tables:
        return f"The tables{'' if plan.make_figures else ' and figures'} are up to date"
    log = folder.path / LOG
    return "No run is going" + (f"; the last submitted one's output is in {log}" * log.exists())
