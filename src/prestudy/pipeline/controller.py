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
from typing import Any, get_args

from prestudy.errors import RunError
from prestudy.pipeline.exits import reporting_errors
from prestudy.pipeline.plan import load_study, plan_run
from prestudy.pipeline.request import Request
from prestudy.pipeline.setup import lacks_kernels, lacks_stan
from prestudy.pipeline.sizing import COMPILING, Cost, Sizing, summary_cost
from prestudy.store.folder import ResultsFolder, Stage


class Controller:
    def __init__(
        self, config_files: Sequence[Path], overrides: Mapping[str, Any], sizing: Sizing
    ) -> None:
        with reporting_errors():
            self.request = request = Request.current(config_files, overrides)
            study = load_study(Path(request.study), request.changes)
            if request.digest not in (None, study.digest):
                raise RunError(f"{study.path} was edited after it was loaded; start again")
            self.plan = plan = plan_run(
                study, Path(), Sizing(**request.sizing) if request.sizing else sizing
            )
            lacking = {
                "compiled": lacks_stan(s.fit for s in plan.specs.values()),
                "kernels": lacks_kernels(),
            }
        scratch = plan.folder.scratch(request.run_id)
        # The inputs of the rules `fit`, `audit`, `tables`, `figures` and `all`.
        self.programs = [str(scratch / name) for name, is_lacking in lacking.items() if is_lacking]
        self.fits_by_key: dict[str, list[str]] = {key: [] for key in plan.specs}
        for job in plan.jobs:
            self.fits_by_key[job.key].append(str(scratch / f"fit-{job.key}-{job.span}"))
        self.fits = [marker for markers in self.fits_by_key.values() for marker in markers]
        self.audits = [str(scratch / f"audit-{key}") for key in plan.audits]
        self.tables = [str(scratch / "tables")] if plan.make_tables else []
        self.targets = [str(scratch / "figures")] if plan.make_figures else []
        # For `snakemake --report`.
        self.finished = [] if plan.make_figures else _shown_in_report(plan.folder)
        self._costs = {(job.key, *map(str, job.span)): job.cost for job in plan.jobs}
        rows = max(len(spec.truth) + len(spec.estimands) for spec in plan.specs.values())
        self._summary_cost = summary_cost(len(study.cells), study.reps, rows)

    def cost(self, rule: str, wildcards: Mapping[str, str]) -> Cost:
        if rule == "fit":
            return self._costs[wildcards["key"], wildcards["first"], wildcards["last"]]
        if rule == "audit":
            return self.plan.audits[wildcards["key"]]
        return COMPILING if rule in ("compile", "kernels") else self._summary_cost

    def start(self) -> None:
        """Take the results folder, and write what the jobs will read instead of the study file."""
        folder = self.plan.folder
        if self.request.is_launched:
            threading.Thread(target=_interrupt_when_input_ends, daemon=True).start()
        with reporting_errors():
            self._lock = folder.lock()
            scratch = folder.scratch(self.request.run_id)
            shutil.rmtree(scratch.parent, ignore_errors=True)
            scratch.mkdir(parents=True)
            for key, spec in self.plan.all_specs.items():
                folder.blocks(key).write_spec(spec)
            self.plan.manifest.write(folder)

    def finish(self) -> None:
        shutil.rmtree(self.plan.folder.scratch(self.request.run_id), ignore_errors=True)


def _shown_in_report(folder: ResultsFolder) -> list[tuple[str, str]]:
    """Each file with its category."""
    files = [(file, stage) for stage in get_args(Stage) for file in folder.outputs(stage)]
    return [(str(file), stage) for file, stage in files if file.suffix in (".csv", ".json", ".png")]


def _interrupt_when_input_ends() -> None:
    """A launcher that is killed outright cannot stop the jobs, but its pipe closes."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGINT)
