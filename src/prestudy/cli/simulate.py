"""`prestudy simulate`."""

import sys
from argparse import Namespace

from prestudy import api
from prestudy.cli.arguments import assignments, comma_separated
from prestudy.cli.printing import tell
from prestudy.store.tables import as_csv_text
from prestudy.words import counted


def execute(options: Namespace) -> None:
    cell = assignments("--cell", comma_separated(options.cell))
    data = api.simulate(api.load(options.study, options.set), cell, options.rep)
    if options.out and options.out.suffix == ".parquet":
        data.to_parquet(options.out, index=False)
    else:
        as_csv_text(data).to_csv(options.out or sys.stdout, index=False, lineterminator="\n")
    if options.out:
        tell(f"Wrote {counted(len(data), 'row')} to {options.out}")
