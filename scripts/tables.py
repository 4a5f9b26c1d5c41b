"""Make a run's tables: tables.py FOLDER"""

import sys
from pathlib import Path

from prestudy.pipeline.aggregate import aggregate
from prestudy.pipeline.exits import reporting_errors
from prestudy.store.folder import ResultsFolder

with reporting_errors():
    aggregate(ResultsFolder(Path(sys.argv[1])))
