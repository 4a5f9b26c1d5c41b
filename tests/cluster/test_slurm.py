"""Runs on a real two-node SLURM cluster, which refuses --mem and has no network, with faults."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from support import (
    ROOT,
    SMALL_STUDY,
    call,
    command,
    stored_blocks,
    tables_of,
    wait_for,
    write_study,
)

import prestudy

SCRIPT = Path(__file__).with_name("slurm.sh")
IMPATIENT = ("--slurm-init-seconds-before-status-checks", 1, "--latency-wait", 5)
PREEMPT = ("sbatch", "-p", "urgent", "--nodes=2", "--exclusive", "-o", "/dev/null", "--wrap=true")
TABLES = ("power.csv", "width.csv", "recovery.csv")


class Cluster:
    def __init__(self, state):
        self.environment = os.environ | {"SLURM_TEST_STATE": str(state)}
        self.state = state
        self.started = []

    def script(self, *arguments, **options):
        words = [SCRIPT, *map(str, arguments)]
        return subprocess.run(
            words, env=self.environment, capture_output=True, text=True, **options
        )

    def ask(self, *arguments):
        return self.script("run", *arguments, check=True).stdout

    def start(self, folder, module, *arguments, **variables):
        with (folder / "output.txt").open("a") as output:
            words = [SCRIPT, "run", *command(module, *arguments)]
            streams = {"stdout": output, "stderr": output}
            self.started.append(
                subprocess.Popen(words, cwd=folder, env=self.environment | variables, **streams)
            )
        return self.started[-1]

    def run(self, folder, *options, snakemake=(), **variables):
        arguments = ("run", "study.yaml", "--profile", "euler", *options)
        return self.start(folder, "prestudy", *arguments, "--", *IMPATIENT, *snakemake, **variables)

    def snakemake(self, folder, *targets):
        where = (*targets, "-s", ROOT / "Snakefile", "--profile", ROOT / "profiles" / "slurm")
        return self.start(folder, "snakemake", *where, "--configfile", "study.yaml", *IMPATIENT)

    def jobs(self, states, count=1):
        """Wait until that many jobs are in these states, and give their ids."""

        def listed():
            found = self.ask("squeue", "--noheader", "--states", states, "--format", "%i").split()
            return sorted(found, key=int) if len(found) >= count else None

        return wait_for(listed)

    def job(self, number):
        return dict(re.findall(r"(\w+)=(\S*)", self.ask("scontrol", "show", "job", number)))

    def hold(self, is_held=True):
        """Jobs then queue, and do not start."""
        self.ask("scontrol", "update", "partition=normal", f"state={'down' if is_held else 'up'}")

    def forget_after(self, seconds):
        file = self.state / "etc" / "slurm.conf"
        file.write_text(re.sub(r"MinJobAge=\d+", f"MinJobAge={seconds}", file.read_text()))
        self.ask("scontrol", "reconfigure")

    def limit(self, jobs):
        (self.state / "etc" / "most-jobs").write_text(str(jobs))


@pytest.fixture(scope="module")
def slurm(tmp_path_factory, program):
    def unavailable(reason):
        (pytest.fail if os.environ.get("PRESTUDY_TESTS_NEED_SLURM") else pytest.skip)(reason)

    if os.geteuid() or not shutil.which("slurmctld"):
        unavailable("a test cluster needs root and Debian's slurm-wlm, munge and iproute2")
    # Directly under /tmp: munge refuses a private parent folder, and a socket's path must be short.
    state = Path("/tmp") / f"prestudy-slurm-{os.getpid()}"
    cluster = Cluster(state)
    try:
        if (started := cluster.script("up")).returncode:
            unavailable(f"the test cluster did not start: {started.stderr}")
        yield cluster
    finally:
        cluster.script("down")
        shutil.rmtree(state, ignore_errors=True)


@pytest.fixture
def cluster(slurm):
    yield slurm
    for process in slurm.started:
        process.kill()
        process.wait()
    slurm.ask("scancel", "--user=root")
    slurm.hold(False)
    slurm.limit(1000)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, slurm):
    folder = tmp_path_factory.mktemp("local")
    return prestudy.run(write_study(folder, SMALL_STUDY), folder, cores=1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my study").mkdir()
    return write_study(tmp_path / "my study", SMALL_STUDY).parent


def assert_as_undisturbed(run, folder, undisturbed):
    assert run.wait(300) == 0, (folder / "output.txt").read_text()
    results = folder / "results" / "small"
    ours = pd.read_parquet(results / "estimates.parquet")
    pd.testing.assert_frame_equal(ours, undisturbed.estimates, check_exact=True)
    for name in TABLES:
        assert (results / name).read_text() == (undisturbed.folder / name).read_text()


def wait_until_said(run, folder, words):
    wait_for(lambda: words in (folder / "output.txt").read_text() or run.poll() is not None)
    assert words in (folder / "output.txt").read_text()


def with_one_cell_from_the_laptop(folder, undisturbed):
    block = min(undisturbed.folder.glob("blocks/*"))
    shutil.copytree(block, folder / "results" / "small" / "blocks" / block.name)
    return stored_blocks(folder)


def test_a_cancelled_job_is_retried_with_more_and_the_laptops_blocks_serve(
    cluster, folder, undisturbed
):
    kept = with_one_cell_from_the_laptop(folder, undisturbed)
    # A job this short could end before it is cancelled, so it waits in the queue.
    cluster.ask("scontrol", "update", "partition=other", "state=down")
    run = cluster.run(folder, "--partition", "other")
    (first,) = cluster.jobs("pending")
    cluster.ask("scancel", first)
    status = call("prestudy", "status", "study.yaml", cwd=folder).stdout
    cluster.ask("scontrol", "update", "partition=other", "state=up")
    assert "4 of 8 fits are done. A run is going" in status
    assert_as_undisturbed(run, folder, undisturbed)
    assert kept.items() < stored_blocks(folder).items()

    cancelled, retried, tables, figures = (cluster.job(int(first) + step) for step in range(4))
    assert (cancelled["JobState"], retried["JobState"]) == ("CANCELLED", "COMPLETED")
    assert (cancelled["Partition"], cancelled["NumCPUs"]) == ("other", "1")
    assert (cancelled["TimeLimit"], retried["TimeLimit"]) == ("00:11:00", "00:22:00")
    assert int(retried["MinMemoryCPU"][:-1]) == 2 * int(cancelled["MinMemoryCPU"][:-1])
    assert (tables["Comment"][:11], figures["Comment"][:12]) == ("rule_tables", "rule_figures")


def test_jobs_outlive_a_killed_controller_and_ignore_an_edit(cluster, folder, undisturbed):
    cluster.hold()
    killed = cluster.snakemake(folder)
    cluster.jobs("pending")
    killed.kill()
    write_study(folder, SMALL_STUDY.replace("armtreated: 2", "armtreated: 50"))
    cluster.hold(False)
    wait_for(lambda: len(stored_blocks(folder)) == 2)
    kept = stored_blocks(folder)
    assert "0 of 8 fits are done" in call("prestudy", "status", "study.yaml", cwd=folder).stdout

    write_study(folder, SMALL_STUDY)
    wait_for(lambda: not cluster.ask("squeue", "--noheader"))
    shutil.rmtree(folder / ".snakemake")
    assert_as_undisturbed(cluster.snakemake(folder), folder, undisturbed)
    assert stored_blocks(folder) == kept


def test_slurms_refusal_is_the_message(cluster, folder):
    assert cluster.run(folder, "--partition", "nowhere", snakemake=("--retries", 0)).wait(60) == 1
    assert "SLURM did not take the job: sbatch: error" in (folder / "output.txt").read_text()


def test_a_queued_controller_shows_in_the_status_and_is_not_submitted_twice(cluster, folder):
    cluster.hold()
    assert [cluster.run(folder, "--submit").wait(60) for _ in range(2)] == [0, 1]
    (job,) = cluster.jobs("pending")
    cluster.start(folder, "prestudy", "status", "study.yaml").wait(60)
    output = (folder / "output.txt").read_text()
    assert f"stop it with scancel {job}" in output.partition("error:")[2]
    assert f"waits to start, as SLURM job {job}" in output


def test_a_limit_a_hold_and_preemption_are_named_and_use_up_no_retry(cluster, folder, undisturbed):
    kept = with_one_cell_from_the_laptop(folder, undisturbed)
    cluster.limit(0)
    cluster.hold()
    run = cluster.run(folder, "--no-figures", snakemake=("--retries", 0))
    wait_until_said(run, folder, "QOSMaxSubmitJobPerUserLimit")
    assert "QOSMaxSubmit" in call("prestudy", "status", "study.yaml", cwd=folder).stdout
    cluster.limit(2)
    (first,) = cluster.jobs("pending")
    cluster.ask("scontrol", "hold", first)
    cluster.hold(False)
    wait_until_said(run, folder, f"scontrol release {first}")
    cluster.ask("scontrol", "release", first)
    cluster.jobs("running")
    cluster.ask(*PREEMPT)
    assert_as_undisturbed(run, folder, undisturbed)
    preempted, again = cluster.job(first), cluster.job(int(first) + 2)
    assert (preempted["JobState"], again["JobState"]) == ("PREEMPTED", "COMPLETED")
    assert (preempted["Comment"], preempted["TimeLimit"]) == (again["Comment"], again["TimeLimit"])
    assert kept.items() < stored_blocks(folder).items()


@pytest.mark.slow
def test_a_preempted_job_keeps_its_finished_block(cluster, folder, undisturbed):
    run = cluster.run(folder, "--no-figures")
    (first,) = cluster.jobs("running")
    wait_for(lambda: stored_blocks(folder))
    cluster.ask("scancel", "--full", "--signal=STOP", first)
    kept = stored_blocks(folder)
    cluster.ask(*PREEMPT)
    assert_as_undisturbed(run, folder, undisturbed)
    assert cluster.job(first)["JobState"] == "PREEMPTED"
    assert kept.items() <= stored_blocks(folder).items()


@pytest.mark.slow
def test_a_queue_a_silent_scheduler_and_a_suspension_are_named(cluster, folder, undisturbed):
    cluster.hold()
    # A filter of the user's must not make the job look forgotten.
    run = cluster.run(folder, "--no-figures", snakemake=("--retries", 0), SQUEUE_PARTITION="other")
    (job,) = cluster.jobs("pending")
    wait_until_said(run, folder, "Waiting for SLURM to start queued jobs (PartitionDown)")
    scheduler = int((cluster.state / "pid" / "slurmctld").read_text())
    os.kill(scheduler, signal.SIGSTOP)
    try:
        wait_until_said(run, folder, "Waiting for SLURM to answer")
    finally:
        os.kill(scheduler, signal.SIGCONT)
    cluster.hold(False)
    cluster.jobs("running")
    cluster.ask("scontrol", "suspend", job)
    wait_until_said(run, folder, "SUSPENDED")
    cluster.ask("scontrol", "requeue", job)
    # SLURM holds a job that it requeues from suspension.
    wait_until_said(run, folder, "held")
    cluster.ask("scontrol", "release", job)
    assert_as_undisturbed(run, folder, undisturbed)
    assert (cluster.job(job)["JobState"], cluster.job(job)["Restarts"]) == ("COMPLETED", "1")


@pytest.mark.slow
def test_an_interrupted_run_leaves_no_job_and_submits_no_more(cluster, folder):
    cluster.hold()
    cluster.limit(2)
    run = cluster.run(folder, "--block-size", 2)
    wait_until_said(run, folder, "QOSMaxSubmitJobPerUserLimit")
    run.send_signal(signal.SIGINT)
    assert run.wait(20) == 130
    assert not cluster.ask("squeue", "--noheader")


@pytest.mark.slow
def test_a_limit_of_one_job_runs_them_in_turn(cluster, folder, undisturbed):
    cluster.limit(1)
    run = cluster.run(folder, "--no-figures", "--block-size", 2)
    assert_as_undisturbed(run, folder, undisturbed)


@pytest.mark.slow
def test_of_two_forgotten_jobs_only_the_unfinished_is_retried(cluster, folder, undisturbed):
    cluster.forget_after(2)
    try:
        cluster.hold()
        run = cluster.snakemake(folder, "results/small/power.csv")
        (first,) = cluster.jobs("pending")
        for is_cancelled in (True, False):
            (job,) = cluster.jobs("pending")
            wait_until_said(run, folder, f"SLURM jobid {job} ")
            run.send_signal(signal.SIGSTOP)
            cluster.ask("scancel", job) if is_cancelled else cluster.hold(False)
            wait_for(lambda: not cluster.ask("squeue", "--noheader", "--states=all"))
            kept = stored_blocks(folder)
            run.send_signal(signal.SIGCONT)
        assert_as_undisturbed(run, folder, undisturbed)
    finally:
        cluster.forget_after(300)
    assert len(kept) == 2 and stored_blocks(folder) == kept
    submitted = re.findall(r"SLURM jobid (\d+) .*rule_(\w+)", (folder / "output.txt").read_text())
    assert submitted == [(first, "fit"), (job, "fit"), (str(int(job) + 1), "tables")]


@pytest.mark.slow
def test_a_cluster_that_only_slurm_conf_finds(cluster, folder, undisturbed, tmp_path):
    (tmp_path / "slurm.conf").write_text("NoSuchSetting=1")
    cluster.ask("mount", "--bind", tmp_path, "/etc/slurm")
    try:
        conf = str(cluster.state / "etc" / "slurm.conf")
        run = cluster.run(folder, "--submit", "--no-figures", SLURM_CONF=conf)
        assert run.wait(60) == 0
        wait_for(lambda: not cluster.ask("env", f"SLURM_CONF={conf}", "squeue", "--noheader"), 300)
    finally:
        cluster.ask("umount", "/etc/slurm")
    assert "The tables are in" in (folder / "results" / "small" / "controller.log").read_text()
    assert_as_undisturbed(run, folder, undisturbed)


@pytest.mark.slow
def test_each_kind_of_cpu_compiles_once_and_only_what_the_study_needs(cluster, folder, tmp_path):
    study = write_study(folder, SMALL_STUDY + "fit: {engine: ml}\n")
    options = ("--no-figures", "--partition", "mixed", "--block-size", 2)
    variables = {"PRESTUDY_CACHE": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    # All four jobs start together, two on each node.
    patient = ("--retries", 0, "--slurm-keep-successful-logs", "--max-jobs-per-timespan", "9/1s")
    run = cluster.run(folder, *options, snakemake=patient, **variables)
    assert run.wait(900) == 0, (folder / "output.txt").read_text()

    logs = list(folder.glob(".snakemake/slurm_logs/**/*.log"))
    nodes = [cluster.job(log.stem)["BatchHost"] for log in logs if "rule_fit" in log.parts]
    assert sorted(nodes) == ["a", "a", "b", "b"]
    saved = [file for log in logs for file in re.findall("data saved to (.*)", log.read_text())]
    assert len(saved) == len(set(saved)) == len(list(tmp_path.rglob("*.nbc")))
    marks = [mark.name.split("-")[1] for mark in tmp_path.glob("cache/kernels/*/complete-*")]
    assert marks == ["reml", "reml"]
    assert "Waiting for a node to compile" in (folder / "output.txt").read_text()

    # Another CPU may add in another order.
    here = tables_of(study, tmp_path / "here")
    for name in TABLES:
        theirs = pd.read_csv(folder / "results" / "small" / name)
        pd.testing.assert_frame_equal(theirs, pd.read_csv(here.folder / name), rtol=1e-5)


@pytest.mark.slow
def test_a_restart_beside_a_killed_controllers_queued_jobs(cluster, folder, undisturbed):
    cluster.hold()
    killed = cluster.snakemake(folder)
    cluster.jobs("pending")
    killed.kill()
    again = cluster.snakemake(folder)
    cluster.jobs("pending", 2)
    cluster.hold(False)
    assert_as_undisturbed(again, folder, undisturbed)


@pytest.mark.slow
def test_a_time_limit_kill(cluster, folder, undisturbed):
    kept = with_one_cell_from_the_laptop(folder, undisturbed)
    run = cluster.run(folder)
    (first,) = cluster.jobs("running")
    cluster.ask("scancel", "--full", "--signal=STOP", first)
    cluster.ask("scontrol", "update", f"job={first}", "timelimit=1")
    assert_as_undisturbed(run, folder, undisturbed)
    assert cluster.job(first)["JobState"] == "TIMEOUT"
    assert kept.items() < stored_blocks(folder).items()


@pytest.mark.slow
def test_an_out_of_memory_kill(cluster, folder, undisturbed):
    kept = with_one_cell_from_the_laptop(folder, undisturbed)
    cluster.hold()
    run = cluster.run(folder)
    (first,) = cluster.jobs("pending")
    cluster.ask("scontrol", "update", f"job={first}", "minmemorycpu=30")
    cluster.hold(False)
    assert_as_undisturbed(run, folder, undisturbed)
    (log,) = folder.glob(f".snakemake/slurm_logs/**/{first}.log")
    assert "exceeded memory limit" in log.read_text()
    assert kept.items() < stored_blocks(folder).items()


@pytest.mark.slow
def test_a_full_disk(cluster, folder, undisturbed):
    (folder / "results").mkdir()
    cluster.ask("mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", folder / "results")
    # The mount exists only for the cluster's processes; this is the folder as they see it.
    seen = Path(
        "/proc", (cluster.state / "pid" / "ns").read_text().strip(), "root", *folder.parts[1:]
    )
    kept = with_one_cell_from_the_laptop(seen, undisturbed)
    cluster.hold()
    run = cluster.run(folder, snakemake=("--retries", 0))
    cluster.jobs("pending")
    with pytest.raises(OSError, match="No space"):
        (seen / "results" / "ballast").write_bytes(bytes(21 * 2**20))
    cluster.hold(False)
    assert run.wait(300) == 1
    assert stored_blocks(seen) == kept
    assert "disk" in (folder / "output.txt").read_text()

    (seen / "results" / "ballast").unlink()
    assert_as_undisturbed(cluster.run(folder, snakemake=("--retries", 0)), seen, undisturbed)
    assert kept.items() < stored_blocks(seen).items()


@pytest.mark.slow
def test_the_controller_as_a_job_keeps_a_second_run_out(cluster, folder, undisturbed):
    assert cluster.run(folder, "--submit", "--account", "lab").wait(60) == 0
    controller = re.search(r"SLURM job (\d+)", (folder / "output.txt").read_text())[1]
    wait_for(lambda: (folder / "results" / "small" / ".work" / "manifest.json").exists())
    second = call("prestudy", "run", "study.yaml", "--set", "seed=8", cwd=folder)
    assert (second.returncode, "another run is using" in second.stderr) == (1, True)

    wait_for(lambda: cluster.job(controller)["JobState"] != "RUNNING", seconds=300)
    assert cluster.job(controller)["JobState"] == "COMPLETED"
    assert cluster.job(int(controller) + 1)["Account"] == "lab"
    assert "Probability of meeting" in (folder / "results" / "small" / "controller.log").read_text()
    assert_as_undisturbed(cluster.started[-1], folder, undisturbed)
