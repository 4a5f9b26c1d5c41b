"""`prestudy report`."""

from argparse import Namespace

from prestudy.cli.headline import print_headline
from prestudy.report.origin import outdated_lines
from prestudy.runner.plan import open_results
from prestudy.runner.retelling import figures_from_tables, require_stored, tables_from_stored
from prestudy.store.results import Results
from prestudy.study.study import read_study


def execute(options: Namespace) -> None:
    study = read_study(options.study, options.set)
    plan = open_results(study, options.directory)
    require_stored(plan)
    for line in plan.replacing():
        print(line.strip())
    plan = tables_from_stored(plan)
    print(f"{study.name}: from {plan.stored:,} stored replications.")
    if study.precision and plan.manifest.mcse is None:
        print("Some cells have too few for reps.mcse; prestudy run adds more.")
    print_headline(study, plan.manifest, Results(plan.folder.path))
    for line in outdated_lines(plan.folder.provenance()):
        print(f"\n{line}")
    print(flush=True)
    figures_from_tables(plan)
    print(f"Tables, figures and report.html are in {plan.folder.path}")
