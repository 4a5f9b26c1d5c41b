"""`prestudy clean`."""

import sys
from argparse import Namespace

from prestudy.errors import InputError
from prestudy.runner.plan import open_results, plan_run
from prestudy.store.cleaning import remove, unused_files
from prestudy.study.study import read_study
from prestudy.words import counted


def execute(options: Namespace) -> None:
    study = read_study(options.study, options.set, makes_tables=False)
    plan = open_results(study, options.directory)
    plan.folder.require_own(study.path)
    if plan.folder.fingerprint("tables") and not plan.folder.provenance():
        raise InputError(
            f"{plan.folder.path} has lost provenance.json, which says what its tables were made "
            "from. Use prestudy report first"
        )
    used = {*plan.used_files(), *plan_run(study, options.directory).used_files()}
    files = unused_files(plan.folder, used)
    if not files:
        print(f"{plan.folder.path} holds no block that neither the study nor its tables use.")
        return
    blocks = counted(sum(file.suffix == ".parquet" for file in files), "block")
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    kept = counted(plan.stored, "stored fit")
    print(f"The study no longer uses {blocks} ({megabytes:,.2f} MB). It keeps {kept}.")
    if not (options.yes or _confirmed()):
        print("Nothing was removed. Add --yes to remove them.")
        return
    with plan.folder.locked():
        # A run may have made tables from some of them while the question waited.
        remove(set(files) - set(plan.folder.behind_tables()))
    print(f"Removed {blocks}.")


def _confirmed() -> bool:
    if not sys.stdin.isatty():
        return False
    print("Remove them? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
