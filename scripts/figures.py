"""Draw a run's figures: figures.py FOLDER"""

import sys
from pathlib import Path

from prestudy.runner.exits import as_program

with as_program():
    from prestudy.report.draw import draw
    from prestudy.store.folder import ResultsFolder

    draw(ResultsFolder(Path(sys.argv[1])))
