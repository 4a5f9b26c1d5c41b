"""What macOS and Windows lack or do otherwise, as far as Linux can be made to show it."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import ROOT, SMALL_STUDY, command, wait_for, write_study

import prestudy
from prestudy import InputError, RunError, files
from prestudy.runner.exits import cause_of
from prestudy.toolchain.cmdstan import CmdStan, choose_cmdstan, require_installable
from prestudy.toolchain.program import build_environment, compiler_version

# cp1252 has no Greek.
GREEK = SMALL_STUDY.replace("treated", "θ").replace("name: small", "name: μικρή (1)")
ON_ML = ("study.yaml", "--set", "fit.engine=ml")
UNDER_SNAKEMAKE = ("--profile", "default", "--cores", 1, "--no-figures")


@pytest.fixture
def start_like_windows(tmp_path, program):
    """Starts a command with no program on its PATH but a shell, which stands for cmd.exe."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "bash").symlink_to(shutil.which("bash"))
    write_study(tmp_path, GREEK)
    modules = [Path(__file__).with_name("like_windows"), Path(prestudy.__file__).parents[1]]
    variables = os.environ | {
        "PATH": str(tmp_path / "bin"),
        "PYTHONPATH": os.pathsep.join(map(str, modules)),
        "PYTHONIOENCODING": "cp1252",
        "PYTHONWARNDEFAULTENCODING": "1",
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return lambda *arguments: subprocess.Popen(
        command("prestudy", *arguments), cwd=tmp_path, env=variables, **pipes
    )


def output_of(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output


def test_ml_needs_nothing_that_windows_lacks(start_like_windows, tmp_path):
    assert "μικρή" in output_of(start_like_windows("run", *ON_ML, *UNDER_SNAKEMAKE))
    assert (tmp_path / ".snakemake").exists()
    assert ",θ," in output_of(start_like_windows("simulate", *ON_ML, "--cell", "people=12"))


def test_nor_does_a_simple_bayes_factor_design_with_its_report_and_archive(start_like_windows):
    study = (ROOT / "config" / "examples" / "bf_t_paired.yaml", "--set", "reps=50")
    output_of(start_like_windows("run", *study))
    output_of(start_like_windows("archive", *study, "--out", "kept.zip"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_jobs_end_with_their_run_without_process_groups(start_like_windows, tmp_path, stop):
    endless = ("--set", "reps=1000000", "--block-size", 100000)
    with start_like_windows("run", *ON_ML, *UNDER_SNAKEMAKE, *endless) as run:
        launcher = psutil.Process(run.pid)
        # A job opens this as it starts to fit, and then goes on for long.
        wait_for(lambda: any(tmp_path.glob("results/*/.work/runs/*/progress")) or run.poll())
        assert run.poll() is None, run.stderr.read()
        family = launcher.children(recursive=True)
        run.send_signal(stop)
        assert "Traceback" not in run.stderr.read()
    assert len(family) >= 2 and run.returncode == (130 if stop == signal.SIGINT else -stop)
    running = []
    for process in psutil.wait_procs(family, timeout=3)[1]:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
                process.kill()
    assert not running


@pytest.mark.parametrize(
    ("changes", "profile", "error", "words"),
    [
        ({"fit.engine": "stan"}, None, RunError, "use WSL, or the engine ml"),
        ({"fit.engine": "laplace"}, None, RunError, "use WSL, or the engine ml"),
        ({"fit.engine": "ml"}, "slurm", RunError, "cluster's profile .* use WSL"),
        ({"fit.engine": "ml", "name": "Aux.2"}, None, InputError, "no folder called 'Aux.2'"),
    ],
)
def test_what_windows_cannot_do_stops_before_any_job(
    tmp_path, monkeypatch, changes, profile, error, words
):
    study = write_study(tmp_path, SMALL_STUDY)
    monkeypatch.setenv("PRESTUDY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("prestudy.systems.is_windows", lambda: True)
    with pytest.raises(error, match=words):
        prestudy.run(study, tmp_path, set=changes, profile=profile)
    assert list(tmp_path.iterdir()) == [study]


def test_a_path_that_is_too_long_for_windows_is_named_as_the_cause(monkeypatch):
    short, long = (FileNotFoundError(2, "No such file", "/" + "a" * n) for n in (200, 260))
    assert "too long" not in cause_of(long)
    monkeypatch.setattr("prestudy.systems.is_windows", lambda: True)
    assert "too long" in cause_of(long) and "too long" not in cause_of(short)


@pytest.mark.parametrize("refusals", [2, 100])
def test_a_file_that_is_open_elsewhere_is_waited_for_and_then_named(
    tmp_path, monkeypatch, refusals
):
    files.write_json(path := tmp_path / "table.json", "old")
    left, replace = iter(range(refusals, 0, -1)), Path.replace

    def replace_unless_open(new, old):
        if next(left, 0):
            raise PermissionError(13, "Access is denied")
        return replace(new, old)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    if refusals == 2:
        files.write_json(path, "new")
    else:
        with pytest.raises(PermissionError, match=r"table\.json cannot be replaced; close any"):
            files.write_json(path, "new")
    assert files.read_json(path) == ("new" if refusals == 2 else "old")
    assert list(tmp_path.iterdir()) == [path]


def test_the_compiler_is_the_one_that_activation_names(tmp_path, monkeypatch):
    """As on macOS: there is no `c++`, and the script keeps a CXX that is already set."""
    (scripts := tmp_path / "etc" / "conda" / "activate.d").mkdir(parents=True)
    (scripts / "clang.sh").write_text(
        'echo INFO; export CXX="${CXX:-darwin-clang++}" SDKROOT="$CONDA_PREFIX/a b.sdk"\n'
    )
    monkeypatch.setenv("CXX", "icpx")
    monkeypatch.setenv("CXXFLAGS", "-march=native")
    found = build_environment(CmdStan(tmp_path / "bin" / "cmdstan", "2.39.0", tmp_path))
    assert (found["CXX"], found["SDKROOT"]) == ("darwin-clang++", f"{tmp_path}/a b.sdk")
    assert found["PATH"].startswith(f"{tmp_path}/bin:") and "CXXFLAGS" not in found
    assert build_environment(CmdStan(tmp_path, "2.39.0"))["CXX"] == "icpx"


def test_our_cmdstan_comes_with_its_compiler(program):
    if (cmdstan := choose_cmdstan()).prefix is None:
        pytest.skip("this CmdStan is the user's")
    assert "-conda-" in compiler_version(cmdstan)


def test_a_mac_without_apples_headers_is_told_before_any_download(tmp_path, monkeypatch):
    (xcrun := tmp_path / "xcrun").symlink_to(shutil.which("false"))
    succeeding, cmdstan = shutil.which("true"), CmdStan(tmp_path, "2.39.0", tmp_path / "prefix")
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SDKROOT", raising=False)
    with pytest.raises(RunError, match="xcode-select --install"):
        require_installable(cmdstan)
    xcrun.unlink()
    xcrun.symlink_to(succeeding)
    require_installable(cmdstan)
