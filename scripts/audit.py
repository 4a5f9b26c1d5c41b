"""Refit some of one cell's approximated replications with stan: audit.py FOLDER KEY"""

import sys
from pathlib import Path

from prestudy.pipeline.auditing import audit_cell
from prestudy.pipeline.exits import reporting_errors
from prestudy.store.folder import ResultsFolder

with reporting_errors():
    audit_cell(ResultsFolder(Path(sys.argv[1])), sys.argv[2])
