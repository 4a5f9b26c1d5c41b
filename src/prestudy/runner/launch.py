"""Run the workflow as a child process, and follow its progress."""

import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from platformdirs import user_cache_path

from prestudy.errors import RunError
from prestudy.resources import ROOT, SNAKEFILE
from prestudy.runner.plan import Plan
from prestudy.runner.progress import fits_done, waiting_for
from prestudy.runner.readiness import lacking, require_ready
from prestudy.runner.request import Request
from prestudy.runner.stopping import stop_workflow
from prestudy.runner.venue import Venue
from prestudy.store.folder import ResultsFolder, Stage
from prestudy.toolchain import cache

# Is told what the run is doing, and how many fits are done of how many.
Watcher = Callable[[str, int, int], None]

# Every study has these files.
_TARGETS = {"tables": "provenance.json", "figures": "report.html"}
_SETTING_UP = {
    "compiled": "Setting up Stan (once, 2 to 3 minutes)",
    "kernels": "Compiling (once, a minute)",
}
_POLL_SECONDS, _CLUSTER_POLL_SECONDS = 0.2, 2
_REMINDER_SECONDS = 600


def launch(plan: Plan, venue: Venue, watch: Watcher, stage: Stage) -> Plan:
    """Up to this stage. Returns the plan of what is then left."""
    require_ready(plan, not venue.is_cluster)
    directory, within = plan.directory, plan.folder.path.relative_to(plan.directory)
    directory.mkdir(parents=True, exist_ok=True)
    request = Request(replace(plan, folder=ResultsFolder(within)), launcher=os.getpid())
    command = [sys.executable, "-P", "-m", "snakemake", str(within / _TARGETS[stage])]
    command += ["--snakefile", SNAKEFILE, "--workflow-profile", str(ROOT / "profiles" / "default")]
    with (
        request.handed_over() as request_variable,
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output,
        subprocess.Popen(
            [*command, *venue.arguments],
            cwd=directory,
            env=venue.environment | _cache_variables(plan) | request_variable,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as workflow,
    ):
        try:
            _follow(workflow, plan, request, watch)
        finally:
            stop_workflow(workflow)
        if workflow.returncode:
            output.seek(0)
            raise RunError(_cause(plan.folder.scratch(request.run_id), output.read()))
    # Options such as --dry-run end Snakemake well and leave an earlier study's tables.
    left = plan.with_tables_made() if plan.is_last_round else plan.again()
    made = {
        "tables": left.manifest.tables_fingerprint,
        "figures": left.manifest.figures_fingerprint,
    }
    if not plan.folder.is_current(stage, made[stage]()):
        raise RunError(f"Snakemake ended without making this study's {stage}")
    return left


def _cache_variables(plan: Plan) -> dict[str, str]:
    """The jobs work in another folder. Snakemake stops if it cannot write a cache of its own."""
    variables = {cache.VARIABLE: str(cache.cache_folder())}
    if cache.write_fault(user_cache_path("snakemake").absolute()):
        variables["XDG_CACHE_HOME"] = str(plan.folder.work.absolute() / "cache")
    return variables


def _follow(
    workflow: "subprocess.Popen[bytes]", plan: Plan, request: Request, watch: Watcher
) -> None:
    scratch = plan.folder.scratch(request.run_id)
    done, total = 0, plan.fits
    least_pause = _CLUSTER_POLL_SECONDS if plan.sizing.job_minutes else _POLL_SECONDS
    quiet_until: dict[str, float] = {}
    while workflow.poll() is None:
        now = time.monotonic()
        for wait in waiting_for(plan.folder, request.run_id):
            if now >= quiet_until.get(wait, now):
                logging.getLogger("prestudy").warning(wait)
                quiet_until[wait] = now + _REMINDER_SECONDS
        with suppress(FileNotFoundError):
            total = max((scratch / "planned").stat().st_size, total)
            done = min(fits_done(scratch), total)
        stage = "Fitting" if plan.has_fits else "Simulating"
        if done == total:
            stage = "Auditing, then summarising" if plan.audits else "Summarising"
        elif not done and (missing := lacking(plan)):
            stage = _SETTING_UP[missing[0]]
        watch(stage, done, total)
        with suppress(subprocess.TimeoutExpired):
            # Thousands of jobs' files take a while to look at.
            workflow.wait(max(least_pause, 20 * (time.monotonic() - now)))


def _cause(scratch: Path, output: str) -> str:
    """A job's own message if there is one, else the end of what Snakemake said."""
    logs = [log.read_text("utf-8", "replace").strip() for log in sorted(scratch.glob("*.log"))]
    for text in (*logs, output):
        _, found, message = f"\n{text}".rpartition("\nerror: ")
        if found:
            return message.strip()
    if refusal := re.search(r"(sbatch: error|sinfo|slurm_load_partitions):.*", output):
        return f"SLURM did not take the job: {refusal[0]}"
    last_lines = "\n".join((max(logs, key=len, default="") or output).splitlines()[-25:])
    return (
        "the workflow stopped, as when a job is killed or the disk is full. "
        f"Finished blocks are kept; run again to go on.\n{last_lines}"
    )
