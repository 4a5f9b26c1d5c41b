"""Hand a run's controller to SLURM, so that the user can log out."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from prestudy.errors import InputError, RunError
from prestudy.pipeline.venue import Venue
from prestudy.store.folder import ResultsFolder
from prestudy.toolchain.cmdstan import choose_cmdstan, install


def submit(
    arguments: Sequence[str], folder: ResultsFolder, venue: Venue, hours: int
) -> tuple[str, Path]:
    """Run `prestudy ARGUMENTS` as a batch job. Returns its id and its log file."""
    if not venue.is_cluster:
        raise InputError("--submit needs a cluster's profile, such as --profile slurm")
    # Compute nodes may have no network.
    install(choose_cmdstan())
    folder.path.mkdir(parents=True, exist_ok=True)
    log = folder.path.absolute() / "controller.log"
    command = shlex.join([sys.executable, "-P", "-m", "prestudy", *arguments])
    options = ["--parsable", "--ntasks=1", "--mem-per-cpu=3000", f"--time={hours}:00:00"]
    options += [f"--job-name=prestudy-{folder.path.name}", "--open-mode=append"]
    options += [f"--output={str(log).replace('%', '%%')}", f"--wrap=exec {command}"]
    done = subprocess.run(
        ["sbatch", *options], env=venue.environment, capture_output=True, text=True
    )
    if done.returncode:
        raise RunError(f"SLURM refused the job: {done.stderr.strip()}")
    return done.stdout.strip().partition(";")[0], log
