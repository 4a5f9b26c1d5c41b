"""Draw a run's figures: figures.py FOLDER"""

import sys
from pathlib import Path

from prestudy.pipeline.draw import draw
from prestudy.pipeline.exits import reporting_errors
from prestudy.store.folder import ResultsFolder

with reporting_errors():
    draw(ResultsFolder(Path(sys.argv[1])))
