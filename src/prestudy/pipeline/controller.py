"""What the Snakefile asks of the package: the run's targets, and what to do as it starts and ends.

Snakemake's outputs are markers that name this run, and the jobs write blocks and figures
themselves. So Snakemake never deletes a block, and what reruns follows from content, not dates.
"""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from prestudy.errors import RunError
from prestudy.pipeline.exits import reporting_errors
from prestudy.pipeline.plan import load_study, plan_run
from prestudy.pipeline.request import Request
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import program_path

# Long enough for a run that was just interrupted to wind down.
_LOCK_WAIT_SECONDS = 15


class Controller:
    def __init__(
        self, config_files: Sequence[Path], overrides: Mapping[str, Any], cores: int
    ) -> None:
        with reporting_errors():
            self.request = Request.current(config_files, overrides)
            study = load_study(Path(self.request.study), self.request.changes)
            if self.request.digest not in (None, study.digest):
                raise RunError(f"{study.path} was edited after it was loaded; start again")
            self.plan = plan_run(study, Path(), cores, self.request.block_size)
            has_program = program_path(choose_cmdstan()).exists()
        self._lock = FileLock(self.plan.folder.work / "lock")
        scratch = self.plan.folder.scratch(self.request.run_id)
        # The inputs of the rules `fit`, `tables`, `figures` and `all`.
        self.program = [] if has_program else [str(scratch / "compiled")]
        self.fits = [str(scratch / f"fit-{job.key}-{job.span}") for job in self.plan.jobs]
        self.tables = [str(scratch / "tables")] if self.plan.make_tables else []
        self.targets = [str(scratch / "figures")] if self.plan.make_figures else []

    def start(self) -> None:
        """Take the results folder, and write what the jobs will read instead of the study file."""
        folder = self.plan.folder
        if self.request.is_launched:
            threading.Thread(target=_interrupt_when_input_ends, daemon=True).start()
        with reporting_errors():
            folder.work.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=_LOCK_WAIT_SECONDS)
            except Timeout:
                raise RunError(
                    f"another run is using {folder.path}; wait for it, or stop it"
                ) from None
            shutil.rmtree(folder.scratch(self.request.run_id).parent, ignore_errors=True)
            for key, spec in self.plan.specs.items():
                folder.blocks(key).write_spec(spec)
            self.plan.manifest.write(folder)

    def finish(self) -> None:
        shutil.rmtree(self.plan.folder.scratch(self.request.run_id), ignore_errors=True)


def _interrupt_when_input_ends() -> None:
    """A launcher that is killed outright cannot stop the jobs, but its pipe closes."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGINT)
