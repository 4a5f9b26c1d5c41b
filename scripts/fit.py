"""Fit one job's blocks: fit.py FOLDER RUN ROUND JOB TICK_SECONDS"""

import sys
from pathlib import Path

from prestudy.runner.exits import as_program

path, run_id, round_number, job, tick_seconds = sys.argv[1:]
with as_program():
    from prestudy.runner.jobs import compile_for_node, fit_blocks, read_job
    from prestudy.runner.progress import progress_file
    from prestudy.store.folder import ResultsFolder

    folder = ResultsFolder(Path(path))
    scratch, name = folder.scratch(run_id), f"fit-{round_number}-{job}"
    blocks = read_job(scratch, "fit", int(round_number), int(job))
    compile_for_node(scratch, name)
    fit_blocks(folder, blocks, progress_file(scratch, name), float(tick_seconds))
