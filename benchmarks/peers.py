"""The peers, and what the benchmarks share.

brms is its own Stan program, generated when a benchmark runs and sampled by the same CmdStan.
"""

import hashlib
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import cmdstanpy
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from prestudy.engines.stan.diagnostics import diagnose
from prestudy.model.matrices import is_factor
from prestudy.runner.replicate import replicate
from prestudy.study.study import read_study
from prestudy.toolchain.cache import cache_folder
from prestudy.toolchain.cmdstan import choose_cmdstan, create_environment
from prestudy.toolchain.program import build_environment

HERE = Path(__file__).parent
PROGRAMS = HERE / "peer_programs"


def cpu_seconds():
    """Of this process and the children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def rscript():
    if named := os.environ.get("RSCRIPT"):
        return named
    prefix = cache_folder() / "peers-r"
    packages = ["r-brms=2.23", "r-jsonlite", "r-lmertest", "r-ordinal", "r-bayesfactor"]
    create_environment(prefix, ["r-base", *packages])
    return prefix / "bin" / "Rscript"


def _hand_over(model_file, data_file, formula, model, data):
    factors = {
        name: {"levels": list(data[name].cat.categories), "coding": model.codings.get(name, "")}
        for name in model.formula.predictors
        if is_factor(data[name])
    }
    priors = {key: str(prior) for key, prior in model.priors.items()}
    described = {"formula": formula, "family": model.family.name, "factors": factors}
    groups = list(model.formula.grouping_variables)
    model_file.write_text(json.dumps(described | {"priors": priors, "groups": groups}))
    data.to_csv(data_file, index=False)


def lme4_fits(cases, tight):
    """For each (spec, data): what R's function for that model gives, or its `error`."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{at:05}.json") for at in range(len(cases))]
        for file, (spec, data) in zip(files, cases, strict=True):
            _hand_over(file, file.with_suffix(".csv"), spec.model.formula, spec.fitted, data)
        command = [rscript(), PROGRAMS / "lme4_fits.R", scratch, *["tight"] * tight]
        subprocess.run(command, check=True)
        return [json.loads(file.with_suffix(".out").read_text()) for file in files]


def peer_python():
    """An environment with the Python peers, whose newest versions need a newer Python."""
    folder = cache_folder() / "peers-python"
    create_environment(folder, ["python=3.13", "pip"])
    python = folder / "bin" / "python"
    if not any(folder.glob("lib/*/site-packages/mcpower")):
        packages = ["bambi==0.21.*", "nutpie==0.16.*", "mcpower==1.4.*"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def _python_peer(program, *arguments):
    command = [peer_python(), PROGRAMS / program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def mcpower_seconds(design):
    return _python_peer("mcpower_fits.py", json.dumps(design))


def nutpie_timing(formula, model, data, chains, draws):
    with tempfile.TemporaryDirectory() as folder:
        _hand_over(Path(folder, "model.json"), Path(folder, "data.csv"), formula, model, data)
        return Timing(*_python_peer("bambi_fits.py", folder, chains, draws))


def cell_spec(path, *changes, **coordinates):
    """Of a study file in the repository; without coordinates, its middle cell."""
    study = read_study(HERE.parent / path, changes)
    return (study.cell(coordinates) if coordinates else study.cells[len(study.cells) // 2]).spec


def seconds_a_fit(spec, reps):
    """The CPU time of whole replications: simulating, fitting and summarising. And their rows."""
    start = cpu_seconds()
    table = replicate(spec, reps)
    return (cpu_seconds() - start) / len(reps), table


# A process inherits its parent's peak memory, so a small one stands between.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)
seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
print(os.waitstatus_to_exitcode(status), seconds, cpu, usage.ru_maxrss / 1024)
"""


def measure_command(command, folder, expected=0):
    """Seconds on the clock, CPU seconds, and the largest process's MB."""
    measured = [sys.executable, "-c", _MEASURE, *command]
    done = subprocess.run(measured, cwd=folder, capture_output=True, check=True)
    status, *figures = map(float, done.stdout.split())
    assert status == expected, done.stderr
    return figures


def fit_seconds(folder):
    """What the fits that are stored there took."""
    blocks = Path(folder).glob("results/*/blocks/*/*.parquet")
    return sum(float(pq.read_metadata(file).metadata[b"fit_seconds"]) for file in blocks)


class Timing(NamedTuple):
    seconds: float
    tail_ess: list[float]
    divergences: int

    @property
    def ess_a_second(self):
        return min(self.tail_ess) / self.seconds


class Brms:
    """Generating and compiling happen here, and so are never timed."""

    def __init__(self, formula, model, data):
        self.folder = Path(tempfile.mkdtemp(prefix="brms-"))
        _hand_over(self.folder / "model.json", self.folder / "data.csv", formula, model, data)
        subprocess.run([rscript(), PROGRAMS / "brms_program.R", self.folder], check=True)
        self.model = cmdstanpy.CmdStanModel(exe_file=self._compile())

    def _compile(self):
        source = self.folder / "model.stan"
        cmdstan = choose_cmdstan()
        key = hashlib.sha256(source.read_bytes() + bytes(cmdstan.path)).hexdigest()[:16]
        program = cache_folder() / "peer-programs" / key
        if not program.exists():
            command = ["make", source.with_suffix("")]
            environment = build_environment(cmdstan)
            subprocess.run(
                command, cwd=cmdstan.path, env=environment, check=True, capture_output=True
            )
            program.parent.mkdir(exist_ok=True)
            shutil.move(source.with_suffix(""), program)
        return program

    def sample(self, chains, iterations, seed):
        """With as many warm-up iterations as draws. Only the slopes are read and diagnosed."""
        start = cpu_seconds()
        with cmdstanpy.disable_logging():
            fit = self.model.sample(
                self.folder / "data.json",
                chains=chains,
                parallel_chains=1,
                iter_warmup=iterations,
                iter_sampling=iterations,
                seed=seed,
                output_dir=self.folder,
                show_progress=False,
            )
        wanted = {"comment": "#", "usecols": lambda name: name.startswith("b.")}
        slopes = np.stack([pd.read_csv(file, **wanted).to_numpy().T for file in fit.csv_files], 1)
        tail_ess = diagnose(slopes)["ess_tail"].tolist()
        seconds = cpu_seconds() - start
        shutil.rmtree(self.folder)
        return Timing(seconds, tail_ess, int(np.sum(fit.divergences)))
