"""Fit one job's blocks: fit.py FOLDER RUN ROUND JOB"""

import sys
from pathlib import Path

from prestudy.runner.exits import as_program

path, run_id, round_number, job = sys.argv[1:]
with as_program():
    from prestudy.runner.jobs import fit_blocks, read_job
    from prestudy.store.folder import ResultsFolder

    folder = ResultsFolder(Path(path))
    blocks = read_job(folder.scratch(run_id), "fit", int(round_number), int(job))
    fit_blocks(folder, blocks, folder.scratch(run_id) / "progress")
