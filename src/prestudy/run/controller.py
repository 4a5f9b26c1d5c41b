"""What the Snakefile asks of the package: the run's targets, and what to do as it starts and ends.

Snakemake's outputs are markers that name this run, and the jobs write blocks and figures
themselves. So Snakemake never deletes a block, and what reruns follows from content, not dates.
"""

import os
import shutil
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from prestudy.engines.setup import lacks_kernels, lacks_stan
from prestudy.errors import RunError
from prestudy.run.exits import reporting_errors
from prestudy.run.plan import Plan, plan_run
from prestudy.run.readiness import require_ready
from prestudy.run.request import Request
from prestudy.run.sizing import COMPILING, Cost, Sizing, summary_cost
from prestudy.simulation.loading import load_study
from prestudy.store.folder import ResultsFolder, Stage


class Controller:
    def __init__(
        self, config_files: Sequence[Path], overrides: Mapping[str, Any], sizing: Sizing
    ) -> None:
        with reporting_errors():
            self.request = request = Request.current(config_files, overrides)
            self._study = study = load_study(Path(request.study), request.changes)
            if request.digest not in (None, study.digest):
                raise RunError(f"{study.path} was edited after it was loaded; start again")
            self._sizing = Sizing(**request.sizing) if request.sizing else sizing
            plan = plan_run(study, Path(), self._sizing)
            lacking = {
                "compiled": lacks_stan(plan.settings),
                "kernels": lacks_kernels(plan.settings),
            }
        self.scratch = plan.folder.scratch(request.run_id)
        self._rounds: list[Plan] = []
        self._costs: dict[str, Cost] = {}
        self._fits_by_key: dict[str, list[str]] = defaultdict(list)
        self._add_round(plan)
        # The inputs of the rules `fit`, `figures` and `all`.
        self.programs = [self._marker(name) for name, is_lacking in lacking.items() if is_lacking]
        self.tables = [self._marker("tables")] if plan.make_tables else []
        figures = [self._marker("figures")] if plan.make_figures else []
        self.targets = figures if request.stage == "figures" else self.tables
        # For `snakemake --report`.
        self.finished = [] if plan.make_figures else _shown_in_report(plan.folder)
        rows = max(spec.rows_in_rep for spec in plan.specs.values())
        self._summary_cost = summary_cost(len(study.cells), study.reps, rows)

    def round(self, number: int) -> Plan:
        """A later one is planned when it is first asked for, from what the earlier ones stored."""
        if number == len(self._rounds):
            with reporting_errors():
                self._add_round(plan_run(self._study, Path(), self._sizing))
            self._write_round()
        return self._rounds[number]

    def jobs(self, number: int) -> list[str]:
        """A round's fits; and its audits, once the replications are settled."""
        plan = self.round(number)
        audits = [self._marker(f"audit-{key}-{number}") for key in plan.audits if plan.is_final]
        return self._fits(number) + audits

    def fits_of_cell(self, key: str) -> list[str]:
        return self._fits_by_key[key]

    def cost(self, rule: str, wildcards: Mapping[str, str]) -> Cost:
        if rule == "fit":
            return self._costs["{key}-{first}-{last}".format_map(wildcards)]
        if rule == "audit":
            return self._rounds[int(wildcards["round"])].audits[wildcards["key"]]
        return COMPILING if rule in ("compile", "kernels") else self._summary_cost

    def start(self, is_local: bool) -> None:
        """Take the results folder, and write what the jobs will read instead of the study file."""
        plan = self._rounds[0]
        if self.request.is_launched:
            threading.Thread(target=_interrupt_when_input_ends, daemon=True).start()
        with reporting_errors():
            require_ready(plan, is_local)
            self._lock = plan.folder.lock()
            shutil.rmtree(self.scratch.parent, ignore_errors=True)
            self.scratch.mkdir(parents=True)
            plan.write_specs()
            self._write_round()

    def finish(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        # Snakemake would wait a second for its scheduler's last timer.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()

    def _marker(self, name: str) -> str:
        return str(self.scratch / name)

    def _fits(self, number: int) -> list[str]:
        return [self._marker(f"fit-{job.key}-{job.span}") for job in self.round(number).jobs]

    def _add_round(self, plan: Plan) -> None:
        self._rounds.append(plan)
        for job, marker in zip(plan.jobs, self._fits(len(self._rounds) - 1), strict=True):
            self._costs[f"{job.key}-{job.span}"] = job.cost
            self._fits_by_key[job.key].append(marker)

    def _write_round(self) -> None:
        plan = self._rounds[-1]
        plan.manifest.write(plan.folder)
        # For the progress bar: a byte for each fit.
        with (self.scratch / "planned").open("ab") as planned:
            planned.truncate(sum(own.fits for own in self._rounds))


def _shown_in_report(folder: ResultsFolder) -> list[tuple[str, str]]:
    """Each file with its category."""
    files = [(file, stage) for stage in get_args(Stage) for file in folder.outputs(stage)]
    return [(str(file), stage) for file, stage in files if file.suffix in (".csv", ".json", ".png")]


def _interrupt_when_input_ends() -> None:
    """A launcher that is killed outright cannot stop the jobs, but its pipe closes."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGINT)
