"""archive, verify, status and clean, on one finished run."""

import getpass
import hashlib
import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rocrate.rocrate import ROCrate
from support import ROOT, SMALL_STUDY, call, stored_blocks, write_study

import prestudy
from prestudy.inference.estimates import NAMED_QUANTILES
from prestudy.runner.replicate import replicate
from prestudy.store.agreement import differences

ESTIMATES = "results/small/estimates.parquet"
SMALLER = ("--set", "reps=2")


@pytest.fixture(scope="module")
def finished(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("finished")
    prestudy.run(write_study(folder, SMALL_STUDY), folder, cores=1, set={"reps": 2})
    packed = call("prestudy", "archive", "study.yaml", *SMALLER, "--out", "small.zip", cwd=folder)
    assert packed.returncode == 0, packed.stderr
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(finished, tmp_path, monkeypatch):
    shutil.copytree(finished, tmp_path / "copy")
    monkeypatch.chdir(tmp_path / "copy")


def members():
    with zipfile.ZipFile("small.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(contents, with_new_sums=False):
    if with_new_sums:
        del contents["SHA256SUMS"]
        sums = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in contents.items())
        contents["SHA256SUMS"] = "".join(sums)
    with zipfile.ZipFile("other.zip", "w") as archive:
        for name, data in contents.items():
            archive.writestr(name, data)


def test_an_archive_is_whole_and_names_no_user_or_path(finished):
    contents = members()
    assert contents["small.yaml"].decode() == SMALL_STUDY
    assert contents["stan/multilevel.stan"] == (ROOT / "stan" / "multilevel.stan").read_bytes()
    assert {ESTIMATES, "results/small/figures/power_curves.pdf"} <= contents.keys()
    assert "prestudy run small.yaml --set reps=2" in contents["README.md"].decode()
    provenance = json.loads(contents["results/small/provenance.json"])
    assert provenance["compiler"] and provenance["cmdstan"] and provenance["packages"]["numpy"]
    for private in (finished, ROOT, Path.home(), f'"{getpass.getuser()}"'):
        assert not [
            name
            for name, data in contents.items()
            if str(private).encode() + b"/" * isinstance(private, Path) in data
        ]
    described = {entity.id for entity in ROCrate("small.zip").data_entities}
    assert described == contents.keys() - {"SHA256SUMS", "ro-crate-metadata.json"}


def test_an_unpacked_archive_reproduces_its_tables(tmp_path):
    shutil.unpack_archive("small.zip", tmp_path / "unpacked")
    tables = {name: data for name, data in members().items() if name.endswith(".csv")}
    for name in tables:
        (tmp_path / "unpacked" / name).unlink()
    done = call("prestudy", "run", "small.yaml", *SMALLER, cwd=tmp_path / "unpacked")
    assert "All fits are stored" in done.stdout
    assert {name: (tmp_path / "unpacked" / name).read_bytes() for name in tables} == tables


@pytest.mark.parametrize("archive", ["small.zip", ROOT / "tests" / "cli" / "format-1.zip"])
def test_verify_passes_a_new_archive_and_one_of_each_stored_format(main, archive):
    status, out, _ = main("verify", archive, "--rerun", 2)
    assert status == 0
    assert out.count("the same data, and estimates within Monte Carlo error") == 2


def test_verify_names_each_changed_missing_or_foreign_file(main, tmp_path):
    contents = members()
    contents["results/small/power.csv"] += b"1"
    del contents["stan/effects.stan"]
    repack(contents | {"extra.txt": b"", "../outside.txt": b"", str(tmp_path / "outside.txt"): b""})
    status, out, _ = main("verify", "other.zip", "--rerun", 1)
    assert status == 1
    assert out.splitlines() == [
        "missing: stan/effects.stan",
        "changed: results/small/power.csv",
        "not listed: extra.txt",
        "points outside the archive: ../outside.txt",
        f"points outside the archive: {tmp_path / 'outside.txt'}",
    ]
    assert not (tmp_path / "outside.txt").exists()


@pytest.mark.parametrize(
    ("column", "cause"),
    [("estimate", "estimate was"), ("lower", "lower was"), ("data_digest", "the data set differs")],
)
def test_a_rerun_finds_forged_results_behind_valid_sums(main, column, cause):
    contents = members()
    table = pd.read_parquet(io.BytesIO(contents[ESTIMATES]))
    table[column] += "0" if column == "data_digest" else 0.8 * table["se"]
    repack(contents | {ESTIMATES: table.to_parquet()}, with_new_sums=True)
    assert main("verify", "other.zip")[0] == 0
    status, out, _ = main("verify", "other.zip", "--rerun", 1)
    assert (status, cause in out) == (1, True)


@pytest.fixture(scope="module", params=["ml", "laplace", "stan"])
def fitted_rows(request, finished):
    spec = prestudy.load(finished / "study.yaml", {"fit.engine": request.param}).cells[0].spec
    return replicate(spec, [1]).to_pylist()


def assert_found_either_way(rows, change, cause=""):
    """Whether it is the archive's slope that is changed, or the refit's."""
    changed = [row | change(row) if row["parameter"] == "armtreated" else row for row in rows]
    assert differences(rows, rows) == []
    for pair in ((rows, changed), (changed, rows)):
        assert any(f"armtreated: {cause}" in found for found in differences(*pair))


@pytest.mark.parametrize("wrong", [np.nan, np.inf])
@pytest.mark.parametrize("column", ["truth", "estimate", "se", "lower", "median", "upper"])
def test_a_rerun_finds_a_number_that_is_none(fitted_rows, column, wrong):
    assert_found_either_way(fitted_rows, lambda _: {column: wrong}, column)


def test_a_rerun_finds_a_fit_without_any_numbers(fitted_rows):
    def emptied(row):
        numbers = [c for c, value in row.items() if isinstance(value, float) and c != "truth"]
        return dict.fromkeys(numbers, np.nan) | {"quantiles": [np.nan] * len(row["quantiles"])}

    assert_found_either_way(fitted_rows, emptied, "estimate")


def test_a_rerun_finds_a_far_wider_interval_also_among_few_effective_draws(fitted_rows):
    def widened(row):
        quantiles = row["median"] + 10 * (np.array(row["quantiles"]) - row["median"])
        named = {column: quantiles[at] for column, at in NAMED_QUANTILES.items()}
        return named | {"quantiles": list(quantiles)}

    rows = [row | {"ess_tail": 400.0} for row in fitted_rows]
    assert_found_either_way(rows, widened, "lower")


@pytest.mark.parametrize("fitted_rows", ["laplace", "stan"], indirect=True)
@pytest.mark.parametrize("shift", [np.nan, 2, -2])
@pytest.mark.parametrize("column", ["log_bf10", "log_below_0", "log_above_0"])
def test_a_rerun_finds_another_bayes_factor(fitted_rows, column, shift):
    assert_found_either_way(fitted_rows, lambda row: {column: row[column] + shift}, column)


@pytest.mark.parametrize(("engine", "effect"), [("stan", 2), ("laplace", 0), ("laplace", 9)])
def test_fits_with_another_seed_agree_within_monte_carlo_error(monkeypatch, engine, effect):
    changes = {"fit.engine": engine, "truth.armtreated": effect, "grid.people": [30]}
    spec = prestudy.load("study.yaml", changes).cells[0].spec
    first = replicate(spec, [1]).to_pylist()
    for seed in range(0, 10, 2):
        monkeypatch.setattr("prestudy.simulation.streams.Streams.seed_for", lambda *_, s=seed: s)
        other = replicate(spec, [1]).to_pylist()
        assert other[0]["estimate"] != first[0]["estimate"]
        assert differences(first, other) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("archive", "study.yaml", "--out", "new.zip"), "4 fits are missing"),
        (("archive", "study.yaml", *SMALLER, "--out", "small.zip"), "small.zip exists"),
        (("verify", "study.yaml"), "cannot be read as a zip"),
        (("run", "study.yaml", "--submit"), "needs a cluster's profile"),
        (("run", "study.yaml", "--account", "lab"), "needs a cluster's profile"),
    ],
)
def test_what_cannot_be_done_is_refused(main, arguments, cause):
    status, _, error = main(*arguments)
    assert (status, cause in error) == (2, True)


def test_status_counts_each_cell_and_gives_the_power_so_far(main):
    power = pd.read_csv("results/small/power.csv").iloc[0]
    status, out, _ = main("status", "study.yaml", "--set", "grid.people=[12, 20]")
    rows = [line.split() for line in out.splitlines()]
    assert (status, "2 of 8 fits are done. No run is going" in out) == (0, True)
    assert [
        "12",
        f"{power['probability']:.2f}",
        "±",
        f"{power['mcse']:.2f}",
        "2",
        "2",
        "0",
        "0",
    ] in rows
    assert ["20", "0", "4", "0", "0"] in rows


def test_clean_says_how_much_and_removes_only_unused_blocks_when_told(main):
    before = stored_blocks(Path())
    notes = [block.with_name("notes.txt") for block in before]
    for note in notes:
        note.touch()
    one_cell = ("clean", "study.yaml", *SMALLER, "--set", "grid.people=[12]")
    assert "holds no block" in main(*one_cell, "--yes")[1], "the tables still rest on both"
    assert main("run", *one_cell[1:], "--no-figures")[0] == 0
    assert "no longer uses 1 block (" in main(*one_cell)[1]
    assert stored_blocks(Path()) == before
    assert "Removed 1 block" in main(*one_cell, "--yes")[1]
    assert len(stored_blocks(Path())) == 1
    assert all(note.exists() for note in notes)
    assert "2 of 2 fits are done" in main("status", *one_cell[1:])[1]


def test_clean_keeps_the_blocks_behind_the_tables_of_format_1(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        archive.extractall(tmp_path)
    before, (study,) = stored_blocks(tmp_path), tmp_path.glob("*.yaml")
    done = call("prestudy", "clean", study, "--yes", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert stored_blocks(tmp_path) == before != {}


def test_a_damaged_block_counts_as_missing_and_is_never_archived(main):
    block = min(stored_blocks(Path()))
    block.write_bytes(block.read_bytes()[:100] + bytes(300) + block.read_bytes()[400:])
    counts = [line.split()[-4:] for line in main("status", "study.yaml", *SMALLER)[1].splitlines()]
    assert ["0", "2", "0", "0"] in counts
    assert block.exists()
    status, _, error = main("archive", "study.yaml", *SMALLER, "--out", "new.zip")
    assert (status, "damaged" in error, Path("new.zip").exists()) == (1, True, False)
    assert "2 fits to run" in main("run", "study.yaml", *SMALLER, "--dry-run")[1]


def test_an_earlier_studys_table_is_never_printed_as_this_ones(main):
    status, out, error = main("run", "study.yaml", "--set", "truth.armtreated=0", "--", "--dry-run")
    assert (status, "Probability" in out, "without making" in error) == (1, False, True)


def test_figures_that_the_study_no_longer_names_go_also_without_the_work_folder(main):
    shutil.rmtree("results/small/.work")
    assert main("run", "study.yaml", *SMALLER, "--set", "goals.power.parameter=sigma")[0] == 0
    stems = {file.stem for file in Path("results/small/figures").iterdir()}
    assert ("widths_sigma" in stems, "widths_armtreated" in stems) == (True, False)
