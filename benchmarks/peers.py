"""brms's own Stan program, generated when a benchmark runs and sampled by the same CmdStan."""

import hashlib
import json
import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import cmdstanpy
import numpy as np
import pandas as pd

from prestudy.engines.diagnostics import diagnose
from prestudy.model.matrices import is_factor
from prestudy.toolchain.cmdstan import cache_folder, choose_cmdstan, create_environment
from prestudy.toolchain.program import build_environment

HERE = Path(__file__).parent


def cpu_seconds():
    """Of this process and the children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def rscript():
    if named := os.environ.get("RSCRIPT"):
        return named
    prefix = cache_folder() / "peers"
    create_environment(prefix, ["r-base", "r-brms=2.23", "r-jsonlite"])
    return prefix / "bin" / "Rscript"


class Timing(NamedTuple):
    seconds: float
    tail_ess: list[float]
    divergences: int


class Brms:
    """Generating and compiling happen here, and so are never timed."""

    def __init__(self, formula, model, data):
        self.folder = Path(tempfile.mkdtemp(prefix="brms-"))
        factors = {
            name: {"levels": list(data[name].cat.categories), "coding": model.codings.get(name, "")}
            for name in model.formula.predictors
            if is_factor(data[name])
        }
        priors = {key: str(prior) for key, prior in model.priors.items()}
        described = {"formula": formula, "family": model.family.name}
        (self.folder / "model.json").write_text(
            json.dumps(described | {"factors": factors, "priors": priors})
        )
        data.to_csv(self.folder / "data.csv", index=False)
        subprocess.run([rscript(), HERE / "brms_program.R", self.folder], check=True)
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
        tail_ess = [found.ess_tail for found in diagnose(dict(enumerate(slopes))).values()]
        seconds = cpu_seconds() - start
        shutil.rmtree(self.folder)
        return Timing(seconds, tail_ess, int(np.sum(fit.divergences)))
