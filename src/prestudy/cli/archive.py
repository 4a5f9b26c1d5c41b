"""`prestudy archive`."""

from argparse import Namespace

from prestudy.runner.archiving import archive_run
from prestudy.study.study import read_study


def execute(options: Namespace) -> None:
    study = read_study(options.study, options.set, makes_tables=False)
    archive_run(study, options.directory, options.out, options.license)
    print(f"Wrote {options.out} ({options.out.stat().st_size / 1e6:,.1f} MB)")
