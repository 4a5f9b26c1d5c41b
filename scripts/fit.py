"""Fit one block: fit.py FOLDER RUN KEY FIRST LAST"""

import sys
from pathlib import Path

from prestudy.run.exits import as_program

path, run_id, key, first, last = sys.argv[1:]
with as_program():
    from prestudy.run.jobs import fit_block
    from prestudy.store.blocks import Span
    from prestudy.store.folder import ResultsFolder

    folder = ResultsFolder(Path(path))
    fit_block(folder.blocks(key), Span(int(first), int(last)), folder.scratch(run_id) / "progress")
