"""What several test modules need."""

import os
import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
import yaml
from arviz_stats.base import array_stats

import prestudy

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="other people's data sets are in ../shared, which is absent"
)

# Comparisons allow this many Monte Carlo standard errors: 1 false alarm in 150,000.
Z_LIMIT = 4.5

SMALL_STUDY = """\
name: small
seed: 7
reps: 4
grid:
  people: [12, 16]
design:
  units:
    id: {n: people}
  factors:
    arm: {levels: [control, treated], between: id}
  repeats: 3
model:
  formula: y ~ arm + (1 | id)
  family: gaussian
  priors:
    b: normal(0, 5)
truth:
  Intercept: 1
  armtreated: 2
  sd_id__Intercept: 1
  sigma: 1
goals:
  power: {parameter: armtreated, above: 0}
"""


def write_study(folder, study, name="study.yaml"):
    path = Path(folder) / name
    text = dedent(study) if isinstance(study, str) else yaml.safe_dump(study, sort_keys=False)
    path.write_text(text, "utf-8")
    return path


def command(module, *arguments):
    return [sys.executable, "-m", module, *map(str, arguments)]


def call(module, *arguments, cwd=None, **variables):
    """Run `prestudy` or `snakemake` as a user would."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        command(module, *arguments), cwd=cwd, env=environment, capture_output=True, text=True
    )


def tables_of(study, folder):
    return prestudy.run(study, folder, cores=1, figures=False)


def stored_blocks(folder):
    """With their dates, which show whether one was written again."""
    return {file: file.stat().st_mtime_ns for file in folder.glob("results/*/blocks/*/*.parquet")}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return found


def moments_with_errors(draws):
    """The mean and SD of (chains, draws), each with its Monte Carlo standard error."""
    errors = [float(array_stats.mcse(draws, method=method)) for method in ("mean", "sd")]
    return (draws.mean(), errors[0]), (draws.std(ddof=1), errors[1])


def assert_near(value, truth, error, label=""):
    assert np.size(value) and np.isfinite(error).all(), f"{label}: {value} ± {error} tests nothing"
    assert np.all(np.abs(value - truth) <= Z_LIMIT * error), (
        f"{label}: {value} ± {error}, not {truth}"
    )
