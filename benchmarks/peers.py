"""brms's own Stan program, generated when a benchmark runs and sampled by the same CmdStan."""

import hashlib
import json
import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import cmdstanpy
import numpy as np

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

    def sample(self, iterations, seed):
        """Four chains, with as many warm-up iterations as draws.

        Returns the CPU seconds of sampling alone, the slopes' (slopes, chains, draws), and the
        number of divergences.
        """
        start = cpu_seconds()
        with cmdstanpy.disable_logging():
            fit = self.model.sample(
                self.folder / "data.json",
                chains=4,
                parallel_chains=1,
                iter_warmup=iterations,
                iter_sampling=iterations,
                seed=seed,
                output_dir=self.folder,
                show_progress=False,
            )
        seconds = cpu_seconds() - start
        slopes = fit.stan_variable("b").reshape(4, iterations, -1).transpose(2, 0, 1)
        divergences = int(np.sum(fit.method_variables()["divergent__"]))
        shutil.rmtree(self.folder)
        return seconds, slopes, divergences
