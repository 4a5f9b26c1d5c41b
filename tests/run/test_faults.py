"""Runs that are interrupted, or whose fits fail."""

import signal
import subprocess

import psutil
import pytest
from support import SMALL_STUDY, call, command, stored_blocks, wait_for, write_study

import prestudy
from prestudy.engines.stan import sampler
from prestudy.runner.jobs import fit_blocks
from prestudy.runner.plan import plan_run
from prestudy.store import methods

pytestmark = pytest.mark.usefixtures("program")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
@pytest.mark.parametrize("way", [(), ("--profile", "default")], ids=["here", "snakemake"])
def test_a_stopped_run_keeps_its_blocks_and_goes_on(tmp_path, stop, way):
    study = write_study(tmp_path, SMALL_STUDY)
    arguments = ("run", study, "--cores", 1, "--block-size", 2, "--directory", tmp_path, *way)
    with subprocess.Popen(
        command("prestudy", *arguments), stderr=subprocess.PIPE, text=True
    ) as run:
        wait_for(lambda: stored_blocks(tmp_path))
        family = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(stop)
        assert "Traceback" not in run.stderr.read()
    assert run.returncode == (130 if stop == signal.SIGINT else -stop)
    alive = psutil.wait_procs(family, timeout=10)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)

    kept = stored_blocks(tmp_path)
    assert 1 <= len(kept) < 4
    again = call("prestudy", *arguments)
    assert again.returncode == 0, again.stderr
    assert f"{8 - 2 * len(kept)} fits to run" in again.stdout
    assert kept.items() < stored_blocks(tmp_path).items()


def test_if_no_cell_can_be_fitted_the_run_fails_with_the_cause_and_keeps_its_blocks(tmp_path):
    separated = {"model.family": "bernoulli", "model.priors": None, "truth.sigma": None}
    separated |= {"truth.Intercept": -20, "truth.armtreated": 40, "grid.people": [12]}
    study = prestudy.load(write_study(tmp_path, SMALL_STUDY), separated)
    with pytest.raises(prestudy.RunError, match=r"4 of 4 fits failed at people=12.*separation"):
        prestudy.run(study, tmp_path)
    assert not (tmp_path / "results" / "small" / "power.csv").exists()
    assert plan_run(study, tmp_path).jobs == []


def test_a_second_run_in_the_folder_is_refused_and_touches_nothing(tmp_path):
    study = prestudy.load(write_study(tmp_path, SMALL_STUDY))
    folder = plan_run(study, tmp_path).folder
    with folder.locked(), pytest.raises(prestudy.RunError, match="another run is using"):
        prestudy.run(study, tmp_path)
    assert [file.name for file in folder.path.rglob("*") if file.is_file()] in ([], ["lock"])


def planned_job(tmp_path):
    plan = plan_run(prestudy.load(write_study(tmp_path, SMALL_STUDY)), tmp_path)
    plan.begin()
    (job,) = plan.jobs
    return plan.folder, [(task.key, task.span) for task in job.tasks]


def test_a_job_whose_blocks_exist_returns_at_once(tmp_path):
    folder, blocks = planned_job(tmp_path)
    for _ in range(2):
        fit_blocks(folder, blocks, tmp_path / "progress")
    assert (tmp_path / "progress").read_text() == "." * 8


def test_a_job_that_fails_keeps_its_earlier_cells_blocks(tmp_path):
    folder, blocks = planned_job(tmp_path)
    (folder.blocks(blocks[1][0]).folder / "spec.json").unlink()
    with pytest.raises(FileNotFoundError):
        fit_blocks(folder, blocks, tmp_path / "progress")
    assert [file.parent.name for file in stored_blocks(tmp_path)] == [blocks[0][0]]


def test_a_job_stores_nothing_if_the_code_is_no_longer_the_keys(tmp_path, monkeypatch):
    folder, blocks = planned_job(tmp_path)
    edited = methods.software("stan") | {"edits": "edited"}
    monkeypatch.setattr(methods, "software", lambda _: edited)
    with pytest.raises(prestudy.RunError, match=r"differs by an edit.* changed after"):
        fit_blocks(folder, blocks, tmp_path / "progress")
    assert not stored_blocks(tmp_path)


def test_a_job_without_the_program_neither_compiles_nor_stores(tmp_path, monkeypatch):
    folder, blocks = planned_job(tmp_path)
    monkeypatch.setenv("PRESTUDY_CACHE", str(tmp_path / "cache"))
    sampler._model.cache_clear()
    with pytest.raises(prestudy.RunError, match="is missing"):
        fit_blocks(folder, blocks, tmp_path / "progress")
    assert not stored_blocks(tmp_path)
    assert not (tmp_path / "cache").exists()
