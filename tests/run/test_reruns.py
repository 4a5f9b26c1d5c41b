"""Exactly what runs after each kind of change, through real Snakemake and CmdStan."""

import json
import re
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, SMALL_STUDY, call, stored_blocks, write_study


class Project:
    """A folder with a study that has been run, and a copy of the code to edit."""

    def __init__(self, folder):
        self.folder = folder
        self.results = folder / "results" / "small"

    def edit(self, old, new, file="study.yaml"):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new, 1))

    def snakemake(self, *arguments):
        """The jobs that ran, as rule names, but the fits as their blocks' replications."""
        code = self.folder / "code"
        options = ["-s", code / "Snakefile", "--cores", 2, "--configfile", "study.yaml", *arguments]
        before = self.blocks()
        done = call("snakemake", *options, cwd=self.folder, PYTHONPATH=code / "src")
        assert done.returncode == 0, done.stderr
        assert before.items() <= self.blocks().items(), "no stored block is touched"
        said = done.stdout + done.stderr
        jobs = Counter(re.findall(r"output: .*/runs/\w+/(\S+)", said))
        for span, cells in re.findall(r"(\d+-\d+) of (\d+) cell", said):
            jobs[span] += int(cells)
        return dict(jobs)

    def would_run(self):
        return self.snakemake("--dry-run")

    def blocks(self):
        return stored_blocks(self.folder)

    def table(self, name):
        read = pd.read_parquet if name.endswith("parquet") else pd.read_csv
        return read(self.results / name)


SUMMARIES = {"tables": 1, "figures": 1}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, program):
    project = Project(tmp_path_factory.mktemp("finished"))
    write_study(project.folder, SMALL_STUDY)
    for name in ("src", "stan", "scripts", "workflow", "profiles"):
        shutil.copytree(ROOT / name, project.folder / "code" / name)
    shutil.copy(ROOT / "Snakefile", project.folder / "code")
    assert project.snakemake() == {"1-4": 2} | SUMMARIES
    return project


@pytest.fixture
def project(finished, tmp_path):
    """Copied without dates or `.snakemake/`, on which nothing may depend."""
    ignored = shutil.ignore_patterns(".snakemake")
    shutil.copytree(
        finished.folder, tmp_path / "a b", copy_function=shutil.copyfile, ignore=ignored
    )
    return Project(tmp_path / "a b")


def test_a_run_leaves_every_output(finished):
    estimates = finished.table("estimates.parquet")
    assert list(estimates)[:4] == ["people", "rep", "parameter", "truth"]
    assert estimates.groupby(["people", "rep"]).size().tolist() == [4] * 8
    assert set(estimates["status"]) == {"ok"}
    effect = estimates[estimates["parameter"] == "armtreated"]
    by_hand = (effect["lower"] > 0).groupby(effect["people"]).mean().tolist()
    assert finished.table("power.csv")["probability"].tolist() == by_hand
    assert len(finished.table("width.csv")) == len(finished.table("recovery.csv")) == 8
    figures = Counter(file.suffix for file in (finished.results / "figures").iterdir())
    assert figures[".png"] == figures[".pdf"] >= 5
    provenance = (finished.results / "provenance.json").read_text()
    assert json.loads(provenance)["cells"][1]["spec"]["design"]["units"]["id"]["n"] == 16
    assert str(finished.folder) not in provenance


def test_comments_and_spelling_run_nothing(project):
    project.edit("truth:", "# A comment.\ntruth:")
    project.edit("  Intercept: 1\n  armtreated: 2\n", "  armtreated: 4 / 2\n  Intercept: 1.0\n")
    project.edit(
        "import math\n", "# A comment.\nimport math\n", "code/src/prestudy/model/matrices.py"
    )
    assert project.snakemake() == {}


def test_a_new_grid_value_fits_its_cell_and_a_removed_one_leaves_the_tables(project):
    project.edit("[12, 16]", "[16, 20]")
    assert project.snakemake() == {"1-4": 1} | SUMMARIES
    for name in ("estimates.parquet", "power.csv", "width.csv", "recovery.csv"):
        assert set(project.table(name)["people"]) == {16, 20}
    project.edit("[16, 20]", "[12, 16, 20]")
    assert project.would_run() == SUMMARIES


def test_more_replications_fit_only_the_new_ones_and_fewer_fit_none(project):
    before = project.table("estimates.parquet")
    assert project.snakemake("--config", "reps=6") == {"5-6": 2} | SUMMARIES
    after = project.table("estimates.parquet")
    assert len(after) == 48
    pd.testing.assert_frame_equal(after[after["rep"] <= 4].reset_index(drop=True), before)
    assert project.snakemake("--config", "reps=3") == SUMMARIES
    assert project.table("power.csv")["reps"].tolist() == [3, 3]


def test_a_new_goal_fits_nothing(project):
    project.edit("goals:", "goals:\n  narrow: {parameter: sigma, width_below: 9, level: 0.8}")
    assert project.snakemake() == SUMMARIES
    assert project.table("power.csv").query("goal == 'narrow'")["probability"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("old", "new", "cells"),
    [
        ("armtreated: 2", "armtreated: 3", 2),
        ("armtreated: 2", "armtreated: people / 6", 1),
        ("normal(0, 5)", "normal(0, 6)", 2),
        ("normal(0, 5)", "normal(0, people - 11 * 1)", 1),
        ("seed: 7", "seed: 8", 2),
        ("goals:", "fit: {draws: 500}\ngoals:", 2),
        ("goals:", "estimands: {twice: 2 * armtreated}\ngoals:", 2),
    ],
)
def test_a_change_refits_just_the_cells_that_it_changes_and_compiles_nothing(
    project, old, new, cells
):
    project.edit(old, new)
    assert project.would_run() == {"1-4": cells} | SUMMARIES


@pytest.mark.parametrize(
    ("file", "line", "expected"),
    [
        ("src/prestudy/report/run_figures.py", "EDITED = 1", {"figures": 1}),
        ("src/prestudy/planning/power.py", "EDITED = 1", SUMMARIES),
        ("src/prestudy/cli/main.py", "EDITED = 1", {}),
        ("src/prestudy/engines/stan/engine.py", "EDITED = 1", {"1-4": 2} | SUMMARIES),
        ("src/prestudy/simulation/rows.py", "EDITED = 1", {"1-4": 2} | SUMMARIES),
        (
            "stan/effects.stan",
            "real edited;",
            {"installed": 1, "compiled": 1, "1-4": 2} | SUMMARIES,
        ),
    ],
)
def test_an_edit_to_code_reruns_its_stage_and_later_ones(project, file, line, expected):
    with (project.folder / "code" / file).open("a") as code:
        code.write(f"{line}\n")
    assert project.would_run() == expected


def test_missing_outputs_are_made_again(project):
    next((project.results / "figures").glob("*.pdf")).unlink()
    assert project.would_run() == {"figures": 1}
    (project.results / "width.csv").unlink()
    assert project.would_run() == SUMMARIES
    lost, truncated = project.blocks()
    lost.unlink()
    assert project.would_run() == {"1-4": 1} | SUMMARIES
    truncated.write_bytes(truncated.read_bytes()[:-9])
    assert project.would_run() == {"1-4": 2} | SUMMARIES


def test_snakemakes_own_report_holds_the_tables_and_figures(project):
    project.snakemake("--report", "report.zip")
    with zipfile.ZipFile(project.folder / "report.zip") as report:
        assert {"power.csv", "power_curves.png"} <= {Path(name).name for name in report.namelist()}


def test_the_numbers_depend_on_neither_cores_nor_block_size(finished, tmp_path):
    study = finished.folder / "study.yaml"
    done = call("prestudy", "run", study, "--cores", 1, "--block-size", 3, "--directory", tmp_path)
    assert done.returncode == 0, done.stderr
    other = Project(tmp_path)
    assert sorted(file.stem for file in other.blocks()) == ["1-2", "1-2", "3-4", "3-4"]
    pd.testing.assert_frame_equal(
        other.table("estimates.parquet"), finished.table("estimates.parquet"), check_exact=True
    )
