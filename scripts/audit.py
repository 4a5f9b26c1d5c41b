"""Refit some of the approximated replications with stan: audit.py FOLDER RUN ROUND JOB"""

import sys
from pathlib import Path

from prestudy.runner.exits import as_program

path, run_id, round_number, job = sys.argv[1:]
with as_program():
    from prestudy.runner.jobs import audit_cells, compile_for_node, read_job
    from prestudy.store.folder import ResultsFolder

    folder = ResultsFolder(Path(path))
    cells = read_job(folder.scratch(run_id), "audit", int(round_number), int(job))
    compile_for_node(folder.scratch(run_id), f"audit-{round_number}-{job}")
    audit_cells(folder, {key for key, _ in cells})
