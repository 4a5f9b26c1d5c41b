"""Refit some of one cell's approximated replications with stan: audit.py FOLDER KEY"""

import sys
from pathlib import Path

from prestudy.run.exits import as_program

with as_program():
    from prestudy.run.jobs import audit_cell
    from prestudy.store.folder import ResultsFolder

    audit_cell(ResultsFolder(Path(sys.argv[1])), sys.argv[2])
