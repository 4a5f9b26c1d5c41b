"""`prestudy status`."""

from argparse import Namespace

from prestudy.cli.headline import print_power
from prestudy.cli.run import noun
from prestudy.planning.progress import DONE, MISSING, power_so_far
from prestudy.report.origin import outdated_lines, refit_lines
from prestudy.runner.plan import Plan, open_results, plan_run
from prestudy.runner.progress import waiting_for
from prestudy.runner.submit import LOG, submitted_controller
from prestudy.study.study import read_study
from prestudy.words import counted


def execute(options: Namespace) -> None:
    study = read_study(options.study, options.set, makes_tables=False)
    plan = to_run = plan_run(study, options.directory)
    if to_run.make_tables and not (plan.folder.is_in_use() or submitted_controller(plan.folder)):
        plan = open_results(study, options.directory)
    table = power_so_far(plan.folder, plan.manifest)
    total = counted(plan.stored + plan.fits, noun(plan))
    print(f"{study.name}: {plan.stored:,} of {total} are done. {_state(plan)}.")
    if plan.fits < to_run.fits:
        at_least = "" if to_run.is_final else "at least "
        print(f"A run would make {at_least}{counted(to_run.fits, noun(plan))}.")
    if to_run.refits:
        print(*refit_lines(to_run.refits), sep="\n")
    for line in outdated_lines(plan.folder.provenance()):
        print(line)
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
    if not plan.jobs and plan.has_tables():
        return "The tables are this study's, from another version; prestudy report remakes them"
    log = folder.path / LOG
    stale = ", and the tables are not this study's" * folder.is_whole("tables")
    output = f"; the last submitted one's output is in {log}" * log.exists()
    return f"No run is going{stale}{output}"
