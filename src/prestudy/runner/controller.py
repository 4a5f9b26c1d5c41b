"""What the Snakefile asks of the package: a run's jobs, and what to do as it starts and ends."""

import shutil
import threading
from collections.abc import Mapping
from typing import get_args

from filelock import FileLock

from prestudy.errors import require
from prestudy.runner.exits import reporting_errors
from prestudy.runner.jobs import write_jobs, write_needs
from prestudy.runner.plan import Plan
from prestudy.runner.readiness import lacking, require_ready
from prestudy.runner.request import Request
from prestudy.runner.sizing import COMPILING, Cost, Job, summary_cost
from prestudy.runner.stopping import stop_when_ended
from prestudy.store.folder import ResultsFolder, Stage

Wildcards = Mapping[str, str]


class Controller:
    def __init__(self, request: Request) -> None:
        plan = request.plan
        self.name, self.run_id = plan.study.name, request.run_id
        self._launcher = request.launcher
        self._folder, self._scratch = plan.folder, plan.folder.scratch(request.run_id)
        self._rounds = [plan]
        self._lock: FileLock | None = None
        # The markers of the steps that this run has to take.
        self.programs = [self._marker(name) for name in lacking(plan)]
        self.tables = [self._marker("tables")] * plan.make_tables
        self.figures = [self._marker("figures")] * plan.make_figures
        self.page = [(plan.folder.path / "report.html").as_posix()]
        # For `snakemake --report`.
        self.finished = [] if plan.make_figures else _shown_in_report(plan.folder)
        rows = max(spec.rows_in_rep for spec in plan.specs.values())
        self._summary_cost = summary_cost(len(plan.study.cells), plan.study.reps, rows)

    def round(self, number: int) -> Plan:
        """A later one is planned when it is first asked for, from what the earlier ones stored."""
        if number == len(self._rounds):
            with reporting_errors():
                self._rounds.append(self._rounds[-1].again())
                self._rounds[-1].manifest.write(self._folder)
                self._write_round()
        return self._rounds[number]

    def markers(self, number: int) -> list[str]:
        """Of a round's jobs."""
        due = self.round(number).due
        return [self._marker(rule, number, at) for rule in due for at in range(len(due[rule]))]

    def job(self, rule: str, wildcards: Wildcards) -> Job:
        return self._rounds[int(wildcards["round"])].due[rule][int(wildcards["job"])]

    def fits_to_audit(self, wildcards: Wildcards) -> list[str]:
        """The markers of the jobs that an audit waits for."""
        number = int(wildcards["round"])
        keys = {task.key for task in self.job("audit", wildcards).tasks}
        return [
            self._marker("fit", number, at)
            for at, job in enumerate(self._rounds[number].jobs)
            if any(task.key in keys for task in job.tasks)
        ]

    def cost(self, rule: str, wildcards: Wildcards) -> Cost:
        if rule in ("fit", "audit"):
            return self.job(rule, wildcards).cost
        return COMPILING if rule in ("compile", "kernels") else self._summary_cost

    def require_made(self, stage: Stage, name: str) -> None:
        made = self._folder.outputs(stage)
        require(self._folder.path / name in made, f"the study {self.name} makes no {name}")

    def start(self, is_local: bool) -> None:
        """Once: take the results folder, and write what the jobs will read."""
        if self._lock:
            return
        if self._launcher:
            threading.Thread(target=stop_when_ended, args=[self._launcher], daemon=True).start()
        with reporting_errors():
            require_ready(self._rounds[0], is_local)
            self._lock = self._folder.lock()
            shutil.rmtree(self._scratch.parent, ignore_errors=True)
            self._rounds[0].begin()
            write_needs(self._scratch, self._rounds[0].needs)
            self._write_round()

    def finish(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _marker(self, *words: str | int) -> str:
        return (self._scratch / "-".join(map(str, words))).as_posix()

    def _write_round(self) -> None:
        write_jobs(self._scratch, len(self._rounds) - 1, self._rounds[-1].due)
        # For the progress bar: a byte for each fit.
        with (self._scratch / "planned").open("ab") as planned:
            planned.truncate(sum(plan.fits for plan in self._rounds))


def _shown_in_report(folder: ResultsFolder) -> list[tuple[str, str]]:
    """Each file with its category."""
    files = [(file, stage) for stage in get_args(Stage) for file in folder.outputs(stage)]
    return [(str(file), stage) for file, stage in files if file.suffix in (".csv", ".json", ".png")]
