"""Quick work is done in the calling process, with the jobs and numbers that Snakemake has."""

import re
import subprocess
import sys
from textwrap import dedent

import pandas as pd
import pytest
from support import SMALL_STUDY, call, stored_blocks, write_study

import prestudy
from prestudy.report import draw
from prestudy.runner import running
from prestudy.runner.plan import plan_run
from prestudy.runner.sizing import Cost, Sizing, Task, share_out
from prestudy.store.blocks import Span

pytestmark = pytest.mark.usefixtures("program")
IN_ROUNDS = {"fit.engine": "ml", "reps": {"mcse": 0.03, "max": 400}, "truth.armtreated": 1.3}


def run(folder, **options):
    study = prestudy.load(write_study(folder.parent, SMALL_STUDY), IN_ROUNDS)
    return prestudy.run(study, folder, cores=1, figures=False, **options)


def test_either_way_and_a_change_of_ways_give_the_same_blocks_and_numbers(tmp_path, monkeypatch):
    ways = {"here": run(tmp_path / "here"), "there": run(tmp_path / "there", profile="default")}
    # As when a later round turns out to be long.
    verdicts = iter([True, False])
    monkeypatch.setattr(running, "is_quick", lambda *_: next(verdicts))
    ways["both"] = run(tmp_path / "both")

    assert [(tmp_path / way / ".snakemake").exists() for way in ways] == [False, True, True]
    names = [{file.parts[-2:] for file in stored_blocks(tmp_path / way)} for way in ways]
    assert names[0] == names[1] == names[2] and len(names[0]) > 2
    for results in ways.values():
        pd.testing.assert_frame_equal(results.estimates, ways["here"].estimates, check_exact=True)
        assert not (results.folder / "report.html").exists()


def test_snakemake_runs_the_very_jobs_that_were_planned_and_cheap_cells_share_one(tmp_path):
    path = write_study(tmp_path, SMALL_STUDY)
    study = prestudy.load(path, {"fit": {"engine": "laplace", "audit": 1}})
    plan = plan_run(study, tmp_path / "there")
    assert [len(job.tasks) for job in (*plan.jobs, *plan.audits)] == [2, 2]
    here = prestudy.run(study, tmp_path / "here", figures=False)
    # The workflow is handed the study and its plan, and does not read the file again.
    path.unlink()
    there = prestudy.run(study, tmp_path / "there", cores=1, profile="default", figures=False)

    (log,) = tmp_path.glob("there/.snakemake/log/*.log")
    assert re.findall(r"Fitting replications (.*)", log.read_text()) == ["1-4 of 2 cells"]
    assert re.findall(r"rule audit:\s+input: \S*/(\S+)", log.read_text()) == ["fit-0-0"]
    planned = {(cell.key, "1-4.parquet") for cell in plan.manifest.cells}
    planned |= {(cell.audit.key, "1-1.parquet") for cell in plan.manifest.cells}
    for way in ("here", "there"):
        assert {file.parts[-2:] for file in stored_blocks(tmp_path / way)} == planned
    pd.testing.assert_frame_equal(here.estimates, there.estimates, check_exact=True)
    pd.testing.assert_frame_equal(here.audit, there.audit, check_exact=True)


@pytest.mark.parametrize(
    ("cost", "sizing", "shares"),
    [
        (Cost(1, 100), Sizing(slots=2), [30, 30]),
        (Cost(1, 100), Sizing(block_size=10), [1] * 60),
        (Cost(10, 100), Sizing(slots=100, job_minutes=10), [12] * 5),
        (Cost(100, 100), Sizing(slots=100, job_minutes=10), [1] * 60),
        # Even if stan has to refit all, a job stays within the shortest queue.
        (Cost(1, 100, worst_seconds=3000), Sizing(slots=100, job_minutes=10), [3] * 20),
    ],
)
def test_cells_share_a_job_while_it_is_short_and_no_core_is_left_idle(cost, sizing, shares):
    tasks = [Task(str(cell), Span(1, 10), cost) for cell in range(60)]
    jobs = share_out(tasks, sizing)
    assert [len(job.tasks) for job in jobs] == shares
    assert [task for job in jobs for task in job.tasks] == tasks
    assert jobs[0].cost == cost.times(shares[0])


@pytest.mark.parametrize("engine", ["ml", "laplace"])
def test_an_interrupt_during_the_fits_stops_them_cleanly(tmp_path, engine):
    script = f"""
        import os, signal, sys, threading, prestudy
        from prestudy.runner.replicate import replicate
        spec = prestudy.load(sys.argv[1], {{"fit.engine": "{engine}"}}).cells[0].spec
        replicate(spec, [1])
        # A shell's background job starts with it ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in range(30):
            try:
                threading.Timer(0.03, os.kill, (os.getpid(), signal.SIGINT)).start()
                replicate(spec, range(1, 100_000))
            except KeyboardInterrupt:
                print("stopped")
    """
    done = subprocess.run(
        [sys.executable, "-c", dedent(script), write_study(tmp_path, SMALL_STUDY)],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.count("stopped")) == (0, 30), done.stderr


def test_long_work_is_left_to_snakemake(tmp_path):
    path = write_study(tmp_path, SMALL_STUDY)
    plans = [plan_run(prestudy.load(path, {"reps": n}), tmp_path) for n in (4, 4000)]
    assert [running.is_quick(plan, running.Venue()) for plan in plans] == [True, False]


def test_without_figures_no_earlier_report_stays_and_a_later_run_draws_them(tmp_path):
    write_study(tmp_path, SMALL_STUDY + "fit: {engine: ml}\n")
    page = tmp_path / "results" / "small" / "report.html"

    def said(*options):
        done = call("prestudy", "run", "study.yaml", *options, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "Probability of meeting" in said("--no-figures") and not page.exists()
    assert "making the figures" in said() and page.exists()
    assert "Nothing to do" in said("--no-figures") and page.exists()
    assert "fits to run" in said("--no-figures", "--set", "seed=2") and not page.exists()


def test_the_answer_is_printed_before_any_figure_is_drawn(tmp_path, monkeypatch, capsys):
    from prestudy.cli.options import build_parser
    from prestudy.cli.run import execute

    seen = []
    monkeypatch.setattr(draw, "draw", lambda _: seen.append(capsys.readouterr().out))
    study = write_study(tmp_path, SMALL_STUDY + "fit: {engine: ml}\n")
    options = build_parser().parse_args(["run", str(study), "--directory", str(tmp_path)])
    options.snakemake_options = []
    execute(options)
    assert ["Probability of meeting" in text for text in seen] == [True]
