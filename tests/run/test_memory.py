"""A study runs within the memory that is estimated for it, or is refused with that amount."""

import os
import re
import resource
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import ROOT, SMALL_STUDY, call, command, write_study

import prestudy
from prestudy.cli.main import THREAD_VARIABLES
from prestudy.memory import cgroup_megabytes
from prestudy.model.formula import parse_formula
from prestudy.model.matrices import build_columns
from prestudy.runner.exits import reporting_errors
from prestudy.runner.plan import plan_run
from prestudy.runner.sizing import fit_cost

SNAKEMAKE = ("snakemake", "-s", ROOT / "Snakefile", "--configfile", "study.yaml")


def many_columns(rows, levels=200):
    return {
        "reps": 2,
        "design": {
            "units": {"p": {"n": rows}},
            "factors": {"g": {"levels": [f"l{at}" for at in range(levels)], "between": "p"}},
        },
        "model": {"formula": "y ~ g", "family": "gaussian"},
        "truth": {"Intercept": 0, "sigma": 1} | {f"gl{at}": 0.1 for at in range(1, levels)},
        "fit": {"engine": "ml"},
    }


def many_effects(people, items, slopes):
    names = [f"x{at}" for at in range(slopes)]
    terms = "+".join(names)
    sds = {f"sd_{unit}__{name}": 0.3 for unit in "pi" for name in ("Intercept", *names)}
    return {
        "reps": 2,
        "design": {
            "units": {"p": {"n": people}, "i": {"n": items}},
            "covariates": {name: {"draw": "normal(0, 1)", "per": "row"} for name in names},
        },
        "model": {"formula": f"y ~ {terms} + ({terms} | p) + ({terms} | i)", "family": "gaussian"},
        "truth": {"Intercept": 0, "sigma": 1} | dict.fromkeys(names, 0.1) | sds,
        "fit": {"engine": "ml"},
    }


def within_6_gb(folder, *arguments):
    return subprocess.run(
        command(*arguments),
        cwd=folder,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (6_144_000_000,) * 2),
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("study", "arguments"),
    [
        (many_columns(2_000_000), ("prestudy", "run", "study.yaml")),
        (many_effects(438, 438, 15), ("prestudy", "check", "study.yaml")),
        (many_effects(438, 438, 15), (*SNAKEMAKE, "-c1")),
    ],
    ids=["run", "check", "snakemake"],
)
def test_too_large_a_study_is_refused_with_its_memory(tmp_path, study, arguments):
    write_study(tmp_path, study)
    done = within_6_gb(tmp_path, *arguments)
    assert done.returncode == 2
    assert re.match(r"error: a fit needs about [\d.]+ GB.*ulimit", done.stderr.splitlines()[-1])
    assert not (tmp_path / "results").exists()


def test_the_login_nodes_memory_does_not_limit_a_clusters_jobs(tmp_path, program):
    write_study(tmp_path, many_effects(438, 438, 15))
    # Snakemake is stopped before it submits anything.
    options = ("--profile", "slurm", "--", "--version")
    done = within_6_gb(tmp_path, "prestudy", "run", "study.yaml", *options)
    assert "Snakemake ended without" in done.stderr


def test_checking_and_planning_build_no_large_matrix(tmp_path):
    path = write_study(tmp_path, many_columns(500_000))
    tracemalloc.start()
    plan_run(prestudy.load(path), tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 500_000 * 200 / 4


def test_a_large_design_is_still_refused_for_its_own_faults(tmp_path):
    study = many_columns(60_000, 100)
    study["model"]["formula"] += " + (1 | p)"
    study["truth"]["sd_p__Intercept"] = 1
    with pytest.raises(prestudy.InputError, match="has one row"):
        prestudy.load(write_study(tmp_path, study))
    with pytest.raises(prestudy.InputError, match="pairs; the limit"):
        prestudy.load(write_study(tmp_path, many_effects(500, 500, 15)))


def test_many_rows_give_the_same_columns():
    generator = np.random.default_rng(1)
    codes, stack = generator.integers(3, size=150_000), generator.normal(size=(2, 150_000))
    data = {"a": pd.Categorical.from_codes(codes, ["u", "v", "w"]), "x": stack}
    columns = build_columns(parse_formula("y ~ a * x").fixed, data, {})
    assert columns.names[-1] == "aw:x"
    assert np.array_equal(columns.values[..., -1], (codes == 2) * stack)


@pytest.mark.parametrize(
    "study", [many_columns(100_000), many_effects(3000, 100, 1)], ids=["columns", "effects"]
)
def test_a_jobs_peak_is_a_little_below_its_estimate(tmp_path, program, study):
    path = write_study(tmp_path, study)
    job = (
        "import sys, prestudy; from prestudy.runner.replicate import replicate; "
        "replicate(prestudy.load(sys.argv[1]).cells[0].spec, [1, 2]); "
        "print(open('/proc/self/status').read())"
    )
    said = subprocess.check_output([sys.executable, "-c", job, path], text=True)
    peak = int(re.search(r"VmHWM:\s*(\d+)", said)[1]) * 1024 / 1e6
    assert peak < fit_cost(prestudy.load(path).cells[0].spec).megabytes < 2 * peak


def test_jobs_take_turns_where_memory_is_short(tmp_path, program):
    write_study(tmp_path, SMALL_STUDY + "fit: {engine: ml}\n")
    options = ("--cores", 2, "--block-size", 4, "--no-figures", "--", "--resources")
    done = call("prestudy", "run", "study.yaml", *options, "local_memory=300", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (log,) = tmp_path.glob(".snakemake/log/*.log")
    events = re.findall(r"Fitting|Finished job", log.read_text())
    assert events[:4] == ["Fitting", "Finished job"] * 2


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/job/step", {"job/memory.max": "2000000000", "job/step/memory.max": "max"}),
        ("3:cpu:/\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "2000000000"}),
        # A container sees its own group as the root.
        ("4:memory:/docker/1f", {"memory/memory.limit_in_bytes": "2000000000"}),
    ],
)
def test_a_control_groups_limit_is_found(tmp_path, membership, limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_megabytes(tmp_path) == 2000


def test_running_out_of_memory_ends_in_one_line(capsys):
    with pytest.raises(SystemExit, match="1"), reporting_errors():
        np.empty(2**57)
    assert re.fullmatch(r"error: out of memory \(Unable to allocate.*\n", capsys.readouterr().err)


def test_the_trial_has_a_jobs_threads(tmp_path, program):
    """As they are when NumPy is imported, beside those that Snakemake gives a job."""
    write_study(tmp_path, SMALL_STUDY + "fit: {engine: ml}\n")
    (tmp_path / "Snakefile").write_text("rule a:\n    shell: 'env'\n")
    many = dict.fromkeys(THREAD_VARIABLES, "7")
    of_job = call("snakemake", "-c1", cwd=tmp_path, **many).stdout
    spy = (
        "import os, sys; from prestudy.cli.main import main; sys.addaudithook(lambda event, of: "
        "event == 'import' and of[0] == 'numpy' and os.system('env')); main()"
    )
    of_trial = subprocess.check_output(
        [sys.executable, "-c", spy, "check", "study.yaml"],
        cwd=tmp_path,
        env=os.environ | many,
        text=True,
    )
    job, trial = ({*re.findall(r"\w+_THREADS=\d+", said)} for said in (of_job, of_trial))
    assert trial == job >= {"OPENBLAS_NUM_THREADS=1"}
