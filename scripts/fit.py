"""Fit one block: fit.py FOLDER RUN KEY FIRST LAST"""

import sys
from pathlib import Path

from prestudy.pipeline.exits import reporting_errors
from prestudy.pipeline.fit_block import fit_block
from prestudy.store.blocks import Span
from prestudy.store.folder import ResultsFolder

path, run_id, key, first, last = sys.argv[1:]
folder = ResultsFolder(Path(path))
with reporting_errors():
    fit_block(folder.blocks(key), Span(int(first), int(last)), folder.scratch(run_id) / "progress")
