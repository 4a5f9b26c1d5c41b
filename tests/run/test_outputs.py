"""The tables and figures as Snakemake's outputs: as targets, and as inputs of a user's rules."""

import os
import re

import pytest
from support import ROOT, SMALL_STUDY, call, write_study

import prestudy
from prestudy.planning import aggregate
from prestudy.runner.plan import plan_run

pytestmark = pytest.mark.usefixtures("program")
STUDY = SMALL_STUDY + "fit: {engine: ml}\n"
# As in docs/results.md, with more rules.
SNAKEFILE = """\
import prestudy

rule all:
    input: "power.txt", "width.twice"

module study:
    snakefile: prestudy.SNAKEFILE
    config: {"study": "study.yaml", "reps": 6}

use rule * from study as study_*

module other:
    snakefile: prestudy.SNAKEFILE
    config: {"study": "study.yaml", "name": "other"}

use rule * from other as other_*

rule in_python:
    input: "results/small/power.csv"
    output: "results/small/mine.csv"
    run: shell("cp {input} {output}")

rule copy:
    input: "results/small/{table}.csv"
    output: "{table}.txt"
    shell: "cp {input} {output}"

rule twice:
    input: "{table}.txt"
    output: "{table}.twice"
    shell: "cat {input} {input} > {output}"
"""


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_a_users_rule_reruns_when_and_only_when_its_table_changed(tmp_path):
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    study, results = write_study(tmp_path, STUDY), tmp_path / "results" / "small"

    def made(*options):
        done = call("snakemake", *options, "--cores", 1, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert (tmp_path / "power.txt").read_text() == (results / "power.csv").read_text()
        return set(re.findall(r"output: (?:\S*/)?(\S+)", done.stderr))

    assert made() == {"tables", "power.txt", "width.txt", "width.twice"}
    assert not (results / "report.html").exists()
    # The user's own options are no changes to the study.
    assert made("all", "results/small/mine.csv", "--config", "colour=red") == {"mine.csv"}

    write_study(tmp_path, STUDY.replace("above: 0", "above: 2"))
    # No date makes a stale table pass.
    os.utime(results / "power.csv", (4e9, 4e9))
    assert made() == {"tables", "power.txt"}

    write_study(tmp_path, STUDY.replace("above: 0", "above: 1"))
    prestudy.run(study, tmp_path, set={"reps": 6}, figures=False)
    assert made() == {"power.txt"}


def test_a_table_or_figure_is_a_target_and_a_failed_run_leaves_the_old_ones(tmp_path):
    study, results = write_study(tmp_path, STUDY), tmp_path / "results" / "small"

    def make(name, *options):
        where = ("-s", ROOT / "Snakefile", "-c1", "--configfile", study)
        return call("snakemake", f"results/small/{name}", *where, *options, cwd=tmp_path)

    prestudy.run(study, tmp_path, figures=False)
    assert "Nothing to be done" in make("power.csv").stderr
    assert "the study small makes no solved.csv" in make("solved.csv").stderr
    assert make("figures/power_curves.pdf").returncode == 0
    assert (results / "figures" / "power_curves.pdf").exists()

    old = files(results)
    assert {"report.html", "power.csv"} <= old.keys()
    # The tables job fails on the second cell, after it has written the first.
    key = plan_run(prestudy.load(study), tmp_path).manifest.cells[-1].key
    block = results / "blocks" / key / "1-4.parquet"
    content = bytearray(block.read_bytes())
    content[200] ^= 1
    block.write_bytes(content)
    failed = make("report.html", "--config", "reps=3")
    assert (failed.returncode, "damaged" in failed.stderr) == (1, True)
    assert files(results) == old


def test_an_interrupt_before_the_last_table_leaves_all_the_old_ones(tmp_path, monkeypatch):
    study = write_study(tmp_path, STUDY)
    results = prestudy.run(study, tmp_path, figures=False).folder
    old, write_table = files(results), aggregate.write_table

    def interrupted(path, table):
        if path.name == "recovery.csv":
            raise KeyboardInterrupt
        write_table(path, table)

    monkeypatch.setattr(aggregate, "write_table", interrupted)
    with pytest.raises(KeyboardInterrupt):
        prestudy.run(study, tmp_path, set={"seed": 8}, figures=False)
    assert files(results) == old
