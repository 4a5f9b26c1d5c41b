"""One run of CmdStan's NUTS, through CmdStanPy."""

import json
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
import pandas as pd

from prestudy.arrays import Floats
from prestudy.errors import RunError
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import program_path

# What CmdStan says when the posterior, and not the machine, is at fault.
_POSTERIOR_FAULTS = ("Initialization failed", "Posterior is improper", "No acceptably small step")
# Uniform starting values within this radius have the variance of the whitened posterior.
_START_RADIUS = 1.7


class SamplingError(Exception):
    """CmdStan ran, and could not sample from this posterior."""


@dataclass(frozen=True)
class Run:
    chains: int
    warmup: int
    draws: int
    adapt_delta: float
    max_depth: int
    # Whether warm-up tunes each coordinate's scale as well as the step size.
    adapt_scales: bool = False
    # Or else: how much faster than a unit mass each coordinate moves.
    speeds: Floats | None = None


@dataclass(frozen=True)
class Output:
    # Each is (columns, chains, draws).
    reported: Floats
    effects: Floats
    divergences: int


def sample(data: dict[str, Any], run: Run, seed: int) -> Output:
    with tempfile.TemporaryDirectory(prefix="prestudy-") as folder, cmdstanpy.disable_logging():
        data_file = Path(folder) / "data.json"
        data_file.write_text(json.dumps(data, default=lambda array: array.tolist()))
        try:
            fit = _model().sample(
                data_file,
                chains=run.chains,
                parallel_chains=1,
                force_one_process_per_chain=False,
                seed=seed,
                inits=_START_RADIUS,
                iter_warmup=run.warmup,
                iter_sampling=run.draws,
                adapt_delta=run.adapt_delta,
                max_treedepth=run.max_depth,
                step_size=0.5,
                output_dir=folder,
                sig_figs=6,
                refresh=10**9,
                show_progress=False,
                **_metric(run),
            )
        except RuntimeError as error:
            console = "".join(file.read_text() for file in Path(folder).glob("*stdout*"))
            if fault := next((fault for fault in _POSTERIOR_FAULTS if fault in console), None):
                raise SamplingError(f"CmdStan: {fault}") from error
            raise RunError(f"CmdStan stopped: {str(error)[-2000:]}") from error
        return _read(fit.csv_files, run.draws)


def _metric(run: Run) -> dict[str, Any]:
    if run.speeds is None:
        return {"metric": "diag_e" if run.adapt_scales else "unit_e"}
    # With a window of no length, warm-up tunes only the step size.
    phases = {"adapt_init_phase": 0, "adapt_metric_window": 0, "adapt_step_size": run.warmup}
    return {"metric": "diag_e", "inv_metric": run.speeds**2, **phases}


@cache
def _model() -> cmdstanpy.CmdStanModel:
    program = program_path(choose_cmdstan())
    if not program.exists():
        raise RunError(f"the compiled Stan program {program} is missing; start the run again")
    model = cmdstanpy.CmdStanModel(exe_file=program)
    # Or each run would first start the program just to ask how it was built.
    model.exe_info = cache(model.exe_info)  # type: ignore[method-assign]
    return model


def _read(files: list[str], draws: int) -> Output:
    """Only the columns that are needed: most of the file is whitened coordinates."""
    wanted = ("divergent__", "reported.", "effects.")
    chains = [
        pd.read_csv(file, comment="#", usecols=lambda name: name.startswith(wanted), dtype=float)
        for file in files
    ]
    if any(len(chain) != draws for chain in chains):
        raise RunError("CmdStan's output is cut short; is the temporary folder's disk full?")
    values = np.stack([chain.to_numpy().T for chain in chains], axis=1)
    divergent, reported, effects = (values[chains[0].columns.str.startswith(w)] for w in wanted)
    return Output(reported, effects, int(divergent.sum()))
