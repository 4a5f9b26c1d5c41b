"""A cache that cannot be written to is named, unless nothing need be written."""

import os
import shutil
import subprocess

import pytest
from support import ROOT, SMALL_STUDY, command, write_study

import prestudy
from prestudy.toolchain.kernels import kernel_folder

ML = ("--set", "fit.engine=ml")


def as_user(folder, module, *arguments, **variables):
    """Root writes anywhere, unless it gives up that right."""
    start = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    if start and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to obey files' permissions")
    unset = ("PRESTUDY_CACHE", "XDG_CACHE_HOME", "CMDSTAN")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    return subprocess.run(
        [*start, *command(module, *arguments)],
        cwd=folder,
        env=environment | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("variable", "place", "arguments"),
    [
        ("PRESTUDY_CACHE", "read-only", ("prestudy", "run", "study.yaml")),
        ("PRESTUDY_CACHE", "closed/cache", ("prestudy", "run", "study.yaml", *ML)),
        ("PRESTUDY_CACHE", "with space", ("prestudy", "run", "study.yaml")),
        ("HOME", "read-only", ("prestudy", "check", "study.yaml", *ML)),
        (
            "PRESTUDY_CACHE",
            "study.yaml",
            ("snakemake", "-s", ROOT / "Snakefile", "-c1", "--configfile", "study.yaml"),
        ),
    ],
)
def test_an_unusable_cache_is_named_before_any_job(tmp_path, variable, place, arguments):
    write_study(tmp_path, SMALL_STUDY)
    (tmp_path / "read-only").mkdir(0o555)
    (tmp_path / "closed").mkdir(0)
    variables = {"HOME": tmp_path, variable: tmp_path / place}
    done = as_user(tmp_path, *arguments, **variables)
    (tmp_path / "closed").chmod(0o700)
    assert done.returncode == 1
    assert "Set PRESTUDY_CACHE" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "results").exists()


def test_a_pilots_fit_names_it_and_simulating_needs_none(tmp_path):
    study = write_study(tmp_path, SMALL_STUDY)
    prestudy.simulate(study, {"people": 12}).to_csv(tmp_path / "pilot.csv")
    fit = ("fit", "pilot.csv", "--formula", "y ~ arm", "--family", "gaussian", "--engine", "ml")
    assert "Set PRESTUDY_CACHE" in as_user(tmp_path, "prestudy", *fit, PRESTUDY_CACHE=study).stderr
    simulate = ("simulate", study, "--cell", "people=12")
    assert as_user(tmp_path, "prestudy", *simulate, PRESTUDY_CACHE=study).returncode == 0


def test_a_full_cache_and_the_home_may_be_read_only(tmp_path, program):
    home = tmp_path / "home"
    shutil.copytree(kernel_folder(), home / ".cache/prestudy/kernels" / kernel_folder().name)
    for path in (*home.rglob("*"), home):
        path.chmod(0o555)
    write_study(tmp_path, SMALL_STUDY)
    one_cell = ("--set", "grid.people=[12]")
    done = as_user(tmp_path, "prestudy", "run", "study.yaml", *ML, *one_cell, HOME=home)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "results/small/power.csv").exists()
