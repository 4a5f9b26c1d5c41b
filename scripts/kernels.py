"""Compile the parts of the numba core that a run needs, or else all: kernels.py [FOLDER RUN]"""

import sys
from pathlib import Path

from prestudy.runner.exits import as_program

with as_program():
    from prestudy.engines.setup import all_needs
    from prestudy.runner.jobs import read_needs
    from prestudy.store.folder import ResultsFolder

    if sys.argv[1:]:
        path, run_id = sys.argv[1:]
        read_needs(ResultsFolder(Path(path)).scratch(run_id)).compile_kernels()
    else:
        all_needs().compile_kernels()
