"""`prestudy archive`."""

from argparse import Namespace

from prestudy import api
from prestudy.runner.archiving import archive_run


def execute(options: Namespace) -> None:
    study = api.load(options.study, options.set)
    archive_run(study, options.directory, options.out)
    print(f"Wrote {options.out} ({options.out.stat().st_size / 1e6:,.1f} MB)")
