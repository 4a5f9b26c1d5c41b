"""Snakemake's SLURM executor, made to outlast preemption, a short memory and limits on jobs.

Only the workflow imports this. `pyproject.toml` bounds the plugin's version, and the tests in
`tests/cluster` show whether another one serves.
"""

import asyncio
import os
import re
import shlex
import subprocess
import time
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, NamedTuple

import snakemake_executor_plugin_slurm as plugin

from prestudy.runner.progress import note_waits

_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"}
_ENDED |= {"OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
# sbatch's refusals that pass with time. Its general words on policy also cover a limit on length.
_NOT_NOW = re.compile(
    r"sbatch: error: .*?(\w*(?:Max|Grp)Submit\w*|Resource temporarily unavailable"
    r"|Unable to contact slurm controller|Socket timed out)"
)
# These say where the cluster is. SLURM's other variables describe the controller's own job.
_OF_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
# The pause between looks at the queue grows to this multiple while nothing changes.
_MOST_BACK_OFF = 6
_SECONDS_BETWEEN_SUBMISSIONS = 0.5


class Listed(NamedTuple):
    state: str
    reason: str


class Executor(plugin.Executor):  # type: ignore[misc]
    # The run's, which the workflow sets.
    scratch: Path

    def __init__(self, workflow: Any, logger: Any) -> None:
        if "SLURM_JOB_ID" in os.environ:
            for name in [n for n in os.environ if n.startswith("SLURM_")]:
                if name not in _OF_THE_CLUSTER:
                    del os.environ[name]
        self._unsubmitted: deque[Any] = deque()
        self._refusal = ""
        self._queue: dict[str, Listed] = {}
        self._waits: set[str] = set()
        self._idle_looks = 0
        super().__init__(workflow, logger)
        self._receipts = Path(self.tmpdir)

    def additional_general_args(self) -> str:
        """No job step: the plugin would start it by a second Snakemake, which drops SLURM_CONF."""
        return "--executor local"

    def get_job_exec_suffix(self, job: Any) -> str:
        return shlex.join(["touch", str(self._receipt(job))])

    def run_job(self, job: Any) -> None:
        if self._refusal or not self.wait:
            self._unsubmitted.append(job)
        else:
            super().run_job(job)

    def report_job_error(self, job_info: Any, msg: str | None = None, **details: Any) -> None:
        if refusal := _NOT_NOW.search(msg or ""):
            self._refusal = refusal[1]
            self._unsubmitted.appendleft(job_info.job)
        else:
            super().report_job_error(job_info, msg, **details)

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        """Yields those that have not ended."""
        before, waits = self._queue, set()
        try:
            self._queue = self._look_at_queue() if active_jobs else {}
        except subprocess.SubprocessError as error:
            cause = (getattr(error, "stderr", None) or b"timed out").decode(errors="replace")
            waits.add(f"SLURM to answer ({cause.strip().splitlines()[-1]})")
        else:
            active_jobs = [job_info for job_info in active_jobs if not self._settle(job_info)]
            # Every job is pending or completing for a moment.
            numbers = {job_info.external_jobid for job_info in active_jobs}
            lasting = {n: self._queue[n] for n in numbers & before.keys() & self._queue.keys()}
            waits |= _waits({n: now for n, now in lasting.items() if now.state == before[n].state})
        for job_info in active_jobs:
            yield job_info
        self._idle_looks = self._idle_looks + 1 if active_jobs and self._queue == before else 0

        self._refusal = ""
        while self._unsubmitted and not self._refusal and self.wait:
            self.run_job(self._unsubmitted.popleft())
            await asyncio.sleep(_SECONDS_BETWEEN_SUBMISSIONS)
        if self._refusal:
            waits.add(f"SLURM to accept more jobs ({self._refusal})")
        if waits != self._waits:
            for wait in sorted(waits - self._waits):
                self.logger.info(f"Waiting for {wait}")
            note_waits(self.scratch, "queue", waits)
            self._waits = waits

    async def sleep(self) -> None:
        least = self.workflow.executor_settings.init_seconds_before_status_checks
        end = time.monotonic() + least * min(1 + self._idle_looks / 2, _MOST_BACK_OFF)
        while self.wait and time.monotonic() < end:
            await asyncio.sleep(0.2)

    def cancel(self) -> None:
        """Stop first, so that no job is missed while it is being submitted or looked up."""
        self.wait = False
        self.shutdown()
        self.cancel_jobs(self.active_jobs)

    def _receipt(self, job: Any) -> Path:
        """The job's last act. It shows success after SLURM has forgotten the job."""
        return self._receipts / f"{job.jobid}-{job.attempt}.done"

    def _look_at_queue(self) -> dict[str, Listed]:
        """A job that is missing counts as ended, so no partition or setting may hide one."""
        command = ["squeue", "--all", "--array", "--states=all", "--noheader", "--format=%i|%T|%r"]
        if self._submitted_job_clusters or "SBATCH_CLUSTERS" in os.environ:
            command.append("--clusters=all")
        unfiltered = {n: value for n, value in os.environ.items() if not n.startswith("SQUEUE_")}
        said = subprocess.check_output(
            [*command, f"--name={self.run_uuid}"],
            env=unfiltered,
            stderr=subprocess.PIPE,
            timeout=60,
        )
        rows = re.findall(r"(?m)^(\w+)\|(\w+)\|(.*)$", said.decode(errors="replace"))
        return {number: Listed(state, reason) for number, state, reason in rows}

    def _settle(self, job_info: Any) -> bool:
        """Report the job if it has ended, and say whether it has."""
        number, receipt = job_info.external_jobid, self._receipt(job_info.job)
        state = self._queue[number].state if number in self._queue else None
        if state and state not in _ENDED:
            return False
        log = job_info.aux["slurm_logfile"]
        if state == "COMPLETED" or receipt.exists():
            receipt.unlink(missing_ok=True)
            if not self.workflow.executor_settings.keep_successful_logs:
                log.unlink(missing_ok=True)
            self.report_job_success(job_info)
        elif state == "PREEMPTED":
            # No fault of the job's, so it uses up no retry and asks for no more.
            self.logger.info(f"SLURM job {number} was preempted, and is submitted again")
            self._unsubmitted.append(job_info.job)
        else:
            unseen = time.monotonic() - job_info.aux.setdefault("last_seen", time.monotonic())
            if not state and unseen < self.workflow.execution_settings.latency_wait:
                return False
            how = f"ended as {state}" if state else "left the queue unfinished"
            self.report_job_error(job_info, f"SLURM job {number} {how}. ", aux_logs=[str(log)])
        return True


def _waits(jobs: dict[str, Listed]) -> set[str]:
    held = sorted(number for number, job in jobs.items() if re.search("(?i)h[eo]ld", job.reason))
    waits = {f"held jobs to be released, as by scontrol release {held[0]}"} if held else set()
    for state, reason in (job for number, job in jobs.items() if number not in held):
        if state == "PENDING":
            waits.add(f"SLURM to start queued jobs ({reason})")
        elif state != "RUNNING" and state not in _ENDED:
            waits.add(f"jobs that SLURM lists as {state}")
    return waits
