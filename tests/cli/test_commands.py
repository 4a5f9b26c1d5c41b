import io
import json
import os
import pty
import subprocess

import pandas as pd
import pytest
from support import ROOT, SMALL_STUDY, call, command, write_study

import prestudy

FIT = ("fit", "pilot.csv", "--family", "gaussian", "--formula", "y ~ arm + (1 | id)")


@pytest.fixture
def run(tmp_path, monkeypatch, main):
    """The command, in a folder that holds a study and a pilot."""
    monkeypatch.chdir(tmp_path)
    study = write_study(tmp_path, SMALL_STUDY)
    pilot = prestudy.simulate(study, {"people": 12})
    pilot.assign(same=1, twin=pilot["arm"], hit=(pilot["arm"] == "treated") * 1).to_csv("pilot.csv")
    return main


def test_run_shows_one_bar_then_the_table_and_a_second_run_does_nothing(tmp_path, program, run):
    terminal, stderr = pty.openpty()
    arguments = command("prestudy", "run", "study.yaml", "--cores", 1)
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=stderr, text=True, env=environment
    ) as first:
        os.close(stderr)
        shown = b""
        with pytest.raises(OSError):  # how a terminal says that its program has ended
            while True:
                shown += os.read(terminal, 4096)
        table = first.stdout.read()
    assert first.returncode == 0
    assert b"Fitting" in shown and b"8/8" in shown and b"left" in shown
    assert b"rule" not in shown
    power = pd.read_csv("results/small/power.csv").iloc[0]
    assert f"12  {power['probability']:.2f} ± {power['mcse']:.2f}" in table
    status, again, _ = run("run", "study.yaml")
    assert (status, again.partition("\n")[2]) == (0, table.partition("\n")[2])
    assert "Nothing to do" in again


def test_a_study_without_goals_shows_its_slope_whatever_that_is_called(tmp_path, program, run):
    write_study(tmp_path, SMALL_STUDY.replace("arm", "shape").partition("goals:")[0])
    results = prestudy.run("study.yaml", set={"fit.engine": "ml"})
    assert "shapetreated" in run("run", "study.yaml", "--set", "fit.engine=ml")[1]
    with pytest.raises(prestudy.InputError, match="makes no trajectories"):
        _ = results.trajectories


def test_a_dry_run_writes_nothing(tmp_path, run):
    status, out, _ = run("run", "study.yaml", "--dry-run", "--set", "reps=9")
    assert (status, "18 fits to run" in out) == (0, True)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("tool", ["prestudy", "snakemake"])
def test_bad_input_exits_2_before_any_job(tmp_path, tool):
    study = write_study(tmp_path, SMALL_STUDY.replace("sigma: 1", "sigma: -1"))
    arguments = {
        "prestudy": ["run", study],
        "snakemake": ["-s", ROOT / "Snakefile", "--cores", 1, "--configfile", study],
    }
    done = call(tool, *arguments[tool], cwd=tmp_path)
    assert done.returncode == 2
    assert f"error: {study}:21: truth.sigma: sigma must be above 0" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "results").exists()


def test_simulate_writes_the_replications_data(run):
    status, out, _ = run("simulate", "study.yaml", "--cell", "people=16", "--rep", "3")
    expected = prestudy.simulate("study.yaml", {"people": 16}, 3)
    written = pd.read_csv(io.StringIO(out))
    assert (status, list(written)) == (0, ["id", "arm", "y"])
    assert written["y"].tolist() == pytest.approx(expected["y"].tolist(), rel=1e-14)


def test_fit_prints_a_table_or_only_json(run, program):
    options = (
        "--levels",
        "arm=treated,control",
        "--estimand",
        "gain=mean(arm=treated) - mean(arm=control)",
    )
    status, out, _ = run(*FIT, *options, "--prior", "b=normal(0, 9)", "--json")
    result = json.loads(out)
    parameters = result["parameters"]
    assert (status, result["status"], result["engine"]) == (0, "ok", "stan")
    assert result["priors"]["armcontrol"] == "normal(0, 9)"
    assert parameters["gain"]["lower"] == pytest.approx(-parameters["armcontrol"]["upper"])
    assert list(result["group_effects"]["id"]) == [str(number) for number in range(1, 13)]
    assert (
        f"{parameters['sigma']['estimate']:.2f}"
        in run(*FIT, *options, "--prior", "b=normal(0, 9)")[1]
    )


def test_the_help_lists_the_families_which_parsing_does_not_import():
    assert "student" in call("prestudy", "fit", "--help").stdout
    # NumPy must not be imported until the command has limited its threads.
    imports = call("prestudy", "--version", PYTHONPROFILEIMPORTTIME=1).stderr
    assert "prestudy.cli.options" in imports
    assert "numpy" not in imports


def test_effects_go_both_ways(run):
    assert run("effects", "--intercept", "0", "-1")[1].split()[-6:-1] == [
        "-1.000",
        "0.368",
        "0.500",
        "0.269",
        "-0.231",
    ]
    assert run("effects", "--probabilities", "0.5", "0.75")[1].split()[-6:-4] == ["1.099", "3.000"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("run", "nowhere.yaml"), "nowhere.yaml: cannot be read"),
        (("run", "study.yaml", "--set", "fit.drws=9"), "--set fit.drws=9: fit.drws: unknown key"),
        (("run", "study.yaml", "--profile", "nowhere"), "no profile folder"),
        (("run", "study.yaml", "--cores", "0"), "at least 1"),
        (("simulate", "study.yaml"), "needs a value for people"),
        (("simulate", "study.yaml", "--cell", "people=13"), "Choose from: 12, 16"),
        (("simulate", "study.yaml", "--cell", "people=12", "--rep", "0"), "count from 1"),
        ((*FIT[:-1], "y ~ amr"), "Did you mean 'arm'"),
        ((*FIT[:-1], "same ~ arm"), "constant"),
        ((*FIT[:-1], "y ~ arm + twin"), "confounded"),
        ((*FIT[:-1], "y ~ arm + (1 | same)"), "single level"),
        ((*FIT[:3], "bernoulli", "--formula", "hit ~ arm"), "separation"),
        ((*FIT, "--link", "probit"), "the gaussian family's link is identity, not 'probit'"),
        ((*FIT, "--prior", "b"), "NAME=VALUE"),
        ((*FIT, "--prior", "armtreatd=flat"), "Did you mean 'armtreated'"),
        ((*FIT, "--coding", "arm=centred"), "Did you mean 'centered'"),
        ((*FIT, "--write-study", "new.yaml"), "--effect armtreated="),
        ((*FIT, "--write-study", "study.yaml", "--effect", "armtreated=1"), "study.yaml exists"),
        (("effects", "--probabilities", "46", "56"), "below 1"),
    ],
)
def test_bad_arguments_exit_2_with_their_cause(run, arguments, cause):
    status, _, error = run(*arguments)
    assert status == 2
    assert cause in error
