"""Make a run's tables: tables.py FOLDER"""

import sys
from pathlib import Path

from prestudy.runner.exits import as_program

with as_program():
    from prestudy.planning.aggregate import aggregate
    from prestudy.store.folder import ResultsFolder

    aggregate(ResultsFolder(Path(sys.argv[1])))
