"""One run of CmdStan's NUTS, through CmdStanPy."""

import json
import math
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
import pandas as pd

from prestudy.arrays import Floats, Integers
from prestudy.errors import RunError
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import program_path

# What CmdStan says when the posterior, and not the machine, is at fault.
_POSTERIOR_FAULTS = ("Initialization failed", "Posterior is improper", "No acceptably small step")
# Uniform starting values within this radius have the variance of the whitened posterior.
_START_RADIUS = 1.7
DIGITS, _MOST_LINES = 6, 2000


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
    # Evenly spread draws as CmdStan wrote them, since most are never needed; and where each has
    # its log density and its whitened coordinates.
    lines: list[str]
    columns: list[int]

    def whitened(self, chosen: Integers) -> tuple[Floats, Floats]:
        """These draws' log density and coordinates."""
        table = _numbers([self.lines[at] for at in chosen], self.columns)
        return table[:, 0], table[:, 1:]


def sample(data: dict[str, Any], run: Run, seed: int) -> Output:
    with tempfile.TemporaryDirectory(prefix="prestudy-") as folder, cmdstanpy.disable_logging():
        try:
            fit = _model().sample(
                _write(folder, data),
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
                sig_figs=DIGITS,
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


def log_density(data: dict[str, Any], points: Floats, digits: int) -> tuple[Floats, Floats]:
    """And its gradient, at each row of whitened coordinates. CmdStanPy takes only one point."""
    # pandas writes numbers several times as fast as `json` does.
    rows = pd.DataFrame(np.where(np.isfinite(points), points, 0))
    with tempfile.TemporaryDirectory(prefix="prestudy-") as folder:
        given, found = Path(folder) / "points.json", Path(folder) / "found.csv"
        given.write_text(f'{{"params_r": {rows.to_json(orient="values", double_precision=5)}}}')
        arguments = [f"unconstrained_params={given}", "data", f"file={_write(folder, data)}"]
        arguments += ["output", f"file={found}", f"sig_figs={digits}"]
        command = [_model().exe_file, "log_prob", *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            said = f"CmdStan stopped: {(done.stdout + done.stderr)[-2000:]}"
            raise SamplingError(said) if "Exception" in said else RunError(said)
        table = _numbers(_lines(found, len(points))[1], None)
    return table[:, 0], table[:, 1:]


def _write(folder: str, data: dict[str, Any]) -> Path:
    file = Path(folder) / "data.json"
    file.write_text(json.dumps(data, default=lambda array: array.tolist()))
    return file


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
    wanted, chains, kept = ("divergent__", "reported.", "effects."), [], []
    for file in files:
        names, lines = _lines(Path(file), draws)
        chains.append(_numbers(lines, np.flatnonzero(names.str.startswith(wanted)).tolist()).T)
        kept += lines[:: math.ceil(len(files) * draws / _MOST_LINES)]
    values, read = np.stack(chains, axis=1), names[names.str.startswith(wanted)]
    divergent, reported, effects = (values[read.str.startswith(start)] for start in wanted)
    columns = np.flatnonzero(names.str.startswith(("lp__", "z_"))).tolist()
    return Output(reported, effects, int(divergent.sum()), kept, columns)


def _lines(file: Path, count: int) -> tuple["pd.Index[str]", list[str]]:
    """The columns' names, and the rows."""
    with file.open() as text:
        lines = [line for line in text if line[0] != "#" and line[-1] == "\n"]
    if len(lines) != 1 + count:
        raise RunError("CmdStan's output is cut short; is the temporary folder's disk full?")
    return pd.Index(lines[0].strip().split(",")), lines[1:]


def _numbers(lines: list[str], columns: list[int] | None) -> Floats:
    return np.loadtxt(lines, delimiter=",", usecols=columns, ndmin=2, comments=None)
