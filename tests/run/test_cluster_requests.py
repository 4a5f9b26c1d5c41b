"""What a cluster is asked for, and what it would have to compile. No SLURM is needed."""

import pytest
import yaml
from support import ROOT, SMALL_STUDY, write_study

import prestudy
from prestudy.engines.setup import Needs
from prestudy.runner import jobs
from prestudy.runner.plan import plan_run
from prestudy.runner.progress import fits_done, progress_file
from prestudy.runner.readiness import lacking
from prestudy.runner.sizing import Sizing
from prestudy.runner.venue import Venue
from prestudy.toolchain.kernels import kernel_folder, kernel_mark


def planned(folder, sizing, **changes):
    study = write_study(folder, yaml.safe_load(SMALL_STUDY) | changes)
    return plan_run(prestudy.load(study), folder, sizing)


@pytest.mark.parametrize("engine", ["stan", "laplace", "ml"])
def test_a_first_retry_stays_in_eulers_shortest_queue(tmp_path, engine):
    sizing = Venue(profile=str(ROOT / "profiles" / "euler"), jobs=2).sizing
    for job in planned(tmp_path, sizing, reps=100_000, fit={"engine": engine}).jobs:
        first, second, third = (job.cost.request("runtime", attempt) for attempt in (1, 2, 3))
        assert first < second <= 240 and third == 4 * first


def test_another_cpus_kernels_serve_a_cluster_and_not_this_machine(tmp_path, monkeypatch, request):
    request.addfinalizer(kernel_folder.cache_clear)
    monkeypatch.setenv("PRESTUDY_CACHE", str(tmp_path))
    here, there = (planned(tmp_path, s, fit={"engine": "ml"}) for s in (Sizing(), Sizing(9, 10)))
    for cpu, lacks_there in (("znver2", ["kernels"]), ("haswell", [])):
        monkeypatch.setenv("NUMBA_CPU_NAME", cpu)
        kernel_folder.cache_clear()
        assert (lacking(here), lacking(there)) == (["kernels"], lacks_there)
        kernel_folder().mkdir(parents=True)
        kernel_mark("reml").touch()
        assert not lacking(here)


def test_a_job_knows_the_parts_without_the_study(tmp_path):
    jobs.write_needs(tmp_path, planned(tmp_path, Sizing(), fit={"engine": "ml"}).needs)
    assert jobs.read_needs(tmp_path) == Needs(kernels=frozenset({"reml"}))


def test_jobs_count_their_fits_apart_and_seldom_and_a_retry_counts_none_twice(tmp_path):
    writes = []
    ticker = jobs._Ticker(writes.append, seconds=15)
    for _ in range(100):
        ticker(1)
    ticker.flush()
    assert list(map(len, writes)) == [1, 99]

    plan = planned(tmp_path, Sizing(block_size=4), fit={"engine": "ml"})
    plan.begin()
    for number in (0, 1, 0):
        blocks = [(task.key, task.span) for task in plan.jobs[number].tasks]
        jobs.fit_blocks(plan.folder, blocks, progress_file(tmp_path, f"fit-0-{number}"))
    assert fits_done(tmp_path) == 8
