"""Hand a run's controller to SLURM, so that the user can log out."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from prestudy.errors import InputError, RunError, require
from prestudy.runner.venue import Venue
from prestudy.store.folder import ResultsFolder
from prestudy.toolchain.cmdstan import choose_cmdstan, install

LOG = "controller.log"
_JOB = "controller-job"


def submit(
    arguments: Sequence[str], folder: ResultsFolder, venue: Venue, hours: int, needs_cmdstan: bool
) -> tuple[str, Path]:
    """Run `prestudy ARGUMENTS` as a batch job. Returns its id and its log file."""
    if not venue.is_cluster:
        raise InputError("--submit needs a cluster's profile, such as --profile slurm")
    require(hours >= 1, "must be at least 1", "hours")
    if (job := submitted_controller(folder)) or folder.is_in_use():
        stop = f"with scancel {job}" if job else "first"
        raise RunError(f"another run is using {folder.path}; wait for it, or stop it {stop}")
    if needs_cmdstan:
        # Compute nodes may have no network.
        install(choose_cmdstan())
    folder.work.mkdir(parents=True, exist_ok=True)
    log = folder.path.absolute() / LOG
    command = shlex.join([sys.executable, "-P", "-m", "prestudy", *arguments])
    options = ["--parsable", "--ntasks=1", "--mem-per-cpu=3000", f"--time={hours}:00:00"]
    options += [f"--job-name={_job_name(folder)}", "--open-mode=append"]
    options += [f"--output={str(log).replace('%', '%%')}", f"--wrap=exec {command}"]
    done = subprocess.run(
        ["sbatch", *options], env=venue.environment, capture_output=True, text=True
    )
    if done.returncode:
        raise RunError(f"SLURM refused the job: {done.stderr.strip()}")
    job = done.stdout.strip().partition(";")[0]
    (folder.work / _JOB).write_text(job, "utf-8")
    return job, log


def submitted_controller(folder: ResultsFolder) -> str | None:
    """The id of this folder's controller, if SLURM has it queued or running."""
    try:
        job = (folder.work / _JOB).read_text("utf-8")
        command = ["squeue", "--noheader", "--format=%j", f"--jobs={job}"]
        unfiltered = {n: value for n, value in os.environ.items() if not n.startswith("SQUEUE_")}
        name = subprocess.run(
            command, capture_output=True, text=True, env=unfiltered
        ).stdout.strip()
    except FileNotFoundError:  # never submitted, or copied to a machine without SLURM
        return None
    return job if name == _job_name(folder) else None


def _job_name(folder: ResultsFolder) -> str:
    return f"prestudy-{folder.path.name}"
