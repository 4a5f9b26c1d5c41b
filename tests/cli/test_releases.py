"""What earlier releases made, or other libraries, is opened whole and never fitted to be read."""

import json
import shutil
import zipfile
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest
from support import ROOT, SMALL_STUDY, call, stored_blocks, write_study

from prestudy.files import file_digest, read_json
from prestudy.store.blocks import key_of
from prestudy.toolchain.cache import cache_folder
from prestudy.toolchain.kernels import kernel_folder

RELEASE = ROOT / "tests" / "store" / "releases" / "0.1.0"
KINDS = ["stan", "laplace", "ml", "t_test", "model_test"]
AGREES = "the same data, and estimates within Monte Carlo error"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, program):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def without_pictures(monkeypatch):
    """Drawing would be most of these tests' time."""
    for figures in ("run_figures", "evidence_figures"):
        monkeypatch.setattr(f"prestudy.report.draw.{figures}", lambda _: [])


def unpack(name):
    """Returns the arguments that name its study."""
    shutil.unpack_archive(RELEASE / f"{name}.zip")
    changes = read_json(Path("archive.json"))["changes"]
    return [f"{name}.yaml", *(part for change in changes for part in ("--set", change))]


def record_other_libraries(name):
    """As if an older NumPy had made it. That was part of each key."""
    provenance = Path(f"results/{name}/provenance.json")
    for file in list(Path().glob("results/*/blocks/*/spec.json")):
        described = read_json(file)
        described["software"]["numpy"] = "2.0.1"
        file.write_text(json.dumps(described))
        provenance.write_text(provenance.read_text().replace(file.parent.name, key_of(described)))
        file.parent.rename(file.parent.with_name(key_of(described)))
    reseal(provenance)


def reseal(provenance):
    """As if the tables had been made with this provenance."""
    record = read_json(file := provenance.with_name(".tables.json"))
    record["files"][provenance.name] = file_digest(provenance)
    file.write_text(json.dumps(record))


def tables(name):
    return {file.name: pd.read_csv(file) for file in Path("results", name).glob("*.csv")}


def succeeding(main, *arguments):
    status, out, error = main(*arguments)
    assert status == 0, error
    return out


@pytest.mark.parametrize("name", KINDS)
def test_a_folder_goes_through_each_command_with_no_fit_and_no_block_lost(
    main, without_pictures, name
):
    study = unpack(name)
    blocks, before = stored_blocks(Path()), tables(name)
    done, _, total = succeeding(main, "status", *study).split()[1:4]
    assert done == total != "0"
    assert "holds no block" in succeeding(main, "clean", *study, "--yes")

    succeeding(main, "archive", *study, "--out", "as_made.zip")
    with zipfile.ZipFile("as_made.zip") as new, zipfile.ZipFile(RELEASE / f"{name}.zip") as old:
        results = [{n: z.read(n) for n in z.namelist() if "results/" in n} for z in (new, old)]
        assert results[0] == results[1]
        assert "stan/multilevel.stan" not in new.namelist(), "today's did not make them"

    for file in before:
        Path("results", name, file).unlink()
    succeeding(main, "report", *study)
    for file in before.keys() - {"solved.csv"}:
        pd.testing.assert_frame_equal(tables(name)[file][before[file].columns], before[file])
    succeeding(main, "archive", *study, "--out", "again.zip")
    assert succeeding(main, "verify", "again.zip", "--rerun", 1).count(AGREES) == 1
    assert "holds no block" in succeeding(main, "clean", *study, "--yes")
    assert stored_blocks(Path()) == blocks


@pytest.mark.parametrize("name", KINDS)
def test_an_archive_regenerates_its_data(main, name):
    assert succeeding(main, "verify", RELEASE / f"{name}.zip", "--rerun", 2).count(AGREES) == 2


def test_verify_says_which_data_and_true_values_were_changed_on_purpose(main):
    lines = succeeding(main, "verify", RELEASE / "mended.zip", "--rerun", 3).splitlines()
    assert "data have since changed on purpose: factors that share a unit" in lines[1]
    assert "data have since changed on purpose: a covariate that is not normal" in lines[2]
    assert f"{AGREES}; the true values have since changed on purpose" in lines[3]
    assert lines[4] == "Only the release that made it can check 2 replications."


@pytest.mark.parametrize("name", KINDS)
def test_other_libraries_change_nothing_but_the_provenance(main, without_pictures, name):
    study = unpack(name)
    planned = succeeding(main, "run", *study, "--dry-run")
    record_other_libraries(name)
    blocks = stored_blocks(Path())
    assert succeeding(main, "run", *study, "--dry-run") == planned
    for command in (["status"], ["clean", "--yes"], ["report"], ["archive", "--out", "a.zip"]):
        succeeding(main, *command, *study)
    assert stored_blocks(Path()) == blocks
    assert "numpy 2.0.1" in Path(f"results/{name}/report.html").read_text("utf-8")
    assert b"numpy==2.0.1\n" in zipfile.ZipFile("a.zip").read("constraints.txt")


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("t_test", "plans.stop_3.boundary=4", "All fits are stored"),
        ("stan", "reps=2", "All fits are stored"),
        ("stan", "goals.power.bf10_above=3", "2 stored cannot be reused: stan now finds large"),
        ("stan", "seed=8", "2 stored cannot be reused: the study has changed in seed."),
        ("laplace", "reps=5", "3 stored cannot be reused: laplace now widens"),
        ("ml", "reps=5", "10 stored cannot be reused: ml now finds"),
        ("mended", "reps=1", "1 stored cannot be reused: a covariate that is not normal"),
    ],
)
def test_a_run_reuses_the_fits_that_still_hold_and_says_why_not_others(main, name, change, said):
    assert said in succeeding(main, "run", *unpack(name), "--set", change, "--dry-run")


@pytest.mark.parametrize(("name", "reps"), [("stan", 3), ("t_test", 103)])
def test_a_run_adds_to_the_fits_that_still_hold(main, name, reps):
    study = unpack(name)
    blocks = stored_blocks(Path())
    succeeding(main, "run", *study, "--set", f"reps={reps}", "--no-figures", "--cores", 1)
    assert blocks.items() < stored_blocks(Path()).items()
    assert {file.parent for file in stored_blocks(Path())} == {file.parent for file in blocks}


def test_the_old_blocks_are_offered_only_once_the_new_tables_are_complete(main):
    study = unpack("ml")
    assert "A run would make 16 fits" in succeeding(main, "status", *study)
    assert "holds no block" in succeeding(main, "clean", *study, "--set", "seed=1")
    assert "tables stay until" in succeeding(main, "run", *study, "--no-figures", "--cores", 1)
    assert read_json(Path("results/ml/provenance.json"))["outdated"] == []
    assert "no longer uses 2 blocks" in succeeding(main, "clean", *study)


def test_a_report_takes_new_goals_and_warns_of_mended_fits(main):
    study = [*unpack("ml"), "--set", "goals.narrow={parameter: twice, width_below: 4, level: 0.8}"]
    assert "Use prestudy report" in main("archive", *study, "--out", "a.zip")[2]
    assert "ml now finds maxima" in succeeding(main, "report", *study)
    assert set(tables("ml")["power.csv"]["goal"]) == {"power", "narrow"}
    assert "ml now finds maxima" in Path("results/ml/report.html").read_text("utf-8")
    assert Path("results/ml/figures/power_curves.png").stat().st_size


@pytest.mark.parametrize(
    ("name", "change", "lacking"),
    [
        ("ml", "reps=10", "4 fits are missing from results/ml, in 2 cells, first at people=12"),
        ("ml", "estimands.half=armtreated / 2", "the study has changed in estimands"),
        ("laplace", "fit.audit=3", "the audit's refits are missing"),
    ],
)
def test_a_report_says_what_is_lacking(main, name, change, lacking):
    study = unpack(name)
    blocks = stored_blocks(Path())
    status, _, error = main("report", *study, "--set", change)
    assert (status, lacking in error, stored_blocks(Path())) == (2, True, blocks), error


@pytest.mark.parametrize("change", ["solve=null", "goals.power.level=0.9", "reps=7"])
def test_tables_are_not_archived_as_another_studys(main, change):
    status, _, error = main("archive", *unpack("ml"), "--set", change, "--out", "a.zip")
    assert (status, "not the tables and figures of this study" in error) == (2, True)


def test_tables_are_not_archived_as_the_answer_for_another_boundary(main, without_pictures):
    study, solve = unpack("t_test"), "solve=[{{evidence: h1, boundary: {}, target: 0.3}}]".format
    succeeding(main, "report", *study, "--set", solve(3))
    # Release 0.1.0 has `solve` only in its answers.
    made = read_json(provenance := Path("results/t_test/provenance.json"))
    del made["study"]["solve"]
    provenance.write_text(json.dumps(made))
    reseal(provenance)
    succeeding(main, "archive", *study, "--set", solve(3), "--out", "a.zip")
    assert main("archive", *study, "--set", solve(100), "--out", "b.zip")[0] == 2


def change_specs(name, change):
    for file in list(Path().glob(f"results/{name}/blocks/*/spec.json")):
        change(described := read_json(file))
        file.write_text(json.dumps(described))
        file.parent.rename(file.parent.with_name(key_of(described)))


def test_fits_without_a_covariance_take_no_new_estimand(main):
    study = unpack("ml")
    change_specs("ml", lambda described: described["spec"].update(estimands={}))
    status, _, error = main("report", *study)
    assert (status, "fits are missing" in error) == (2, True)
    assert " 0 of " in succeeding(main, "status", *study)


def test_fits_by_edited_code_are_called_so(main, without_pictures):
    study = [write_study(Path(), SMALL_STUDY), "--set", "fit.engine=ml"]
    succeeding(main, "run", *study, "--no-figures")
    change_specs("small", lambda described: described["software"].update(edits="0123"))
    said = "made by edited fitting code"
    assert said in succeeding(main, "report", *study)
    assert said in succeeding(main, "status", *study)
    assert said in Path("results/small/report.html").read_text("utf-8")
    succeeding(main, "archive", *study, "--out", "a.zip")
    assert said in zipfile.ZipFile("a.zip").read("README.md").decode()


def test_a_wrong_cmdstan_stops_no_reader(main, without_pictures, monkeypatch):
    study = unpack("stan")
    monkeypatch.setenv("CMDSTAN", "missing")
    for command in (["status"], ["clean", "--yes"], ["archive", "--out", "a.zip"]):
        done = call("prestudy", *command, *study, cwd=Path.cwd())
        assert done.returncode == 0, done.stderr


def test_an_axis_named_like_a_later_column_stops_only_new_tables(main):
    study = write_study(Path(), SMALL_STUDY.replace("people", "coverage"))
    assert "0 of" in succeeding(main, "status", study)
    assert "another name, which refits nothing" in main("report", study)[2]


def test_a_report_says_what_it_replaces(main, without_pictures):
    study = unpack("ml")
    assert "another study's" in succeeding(main, "report", *study, "--set", "goals.power.level=0.9")
    assert "more replications" in succeeding(main, "report", *study, "--set", "reps=6")


def test_clean_refuses_tables_that_have_lost_their_provenance(main):
    study = unpack("ml")
    Path("results/ml/provenance.json").unlink()
    assert "has lost provenance.json" in main("clean", *study, "--set", "seed=9", "--yes")[2]


def test_a_later_format_is_refused_and_not_cleaned(main):
    study, file = unpack("ml"), Path("results/ml/provenance.json")
    file.write_text(json.dumps(read_json(file) | {"format": 99}))
    assert "needs a later prestudy" in main("clean", *study, "--yes")[2]


@pytest.mark.parametrize("license", [None, "CC BY 4.0", "https://spdx.org/licenses/CC0-1.0"])
def test_an_archive_has_all_that_ro_crate_requires(main, license):
    """By the specification's sections on the descriptor, the root and data entities."""
    options = ["--license", license] * bool(license)
    succeeding(main, "archive", *unpack("t_test"), "--out", "a.zip", *options)
    with zipfile.ZipFile("a.zip") as archive:
        crate, names = json.loads(archive.read("ro-crate-metadata.json")), archive.namelist()
    entities = {entity["@id"]: entity for entity in crate["@graph"]}
    assert len(entities) == len(crate["@graph"]) and all(e["@type"] for e in entities.values())
    descriptor = entities["ro-crate-metadata.json"]
    assert descriptor["@type"] == "CreativeWork"
    assert descriptor["conformsTo"]["@id"].startswith("https://w3id.org/ro/crate/")
    assert crate["@context"] == descriptor["conformsTo"]["@id"] + "/context"
    root = entities[descriptor["about"]["@id"]]
    assert (root["@id"], root["@type"]) == ("./", "Dataset")
    assert root["name"] and root["description"] and datetime.fromisoformat(root["datePublished"])
    stated = root["license"]
    stated = stated if isinstance(stated, str) else entities[stated["@id"]]["name"]
    assert stated == (license or "No licence is stated.")
    files = {name for name, entity in entities.items() if entity["@type"] == "File"}
    assert files == {part["@id"] for part in root["hasPart"]}
    assert set(map(unquote, files)) == set(names) - {"SHA256SUMS", "ro-crate-metadata.json"}


def test_another_file_of_the_same_name_does_not_replace_a_studys_results(main):
    quick = ("--set", "fit.engine=ml", "--no-figures", "--cores", 1)
    first = write_study(Path(), SMALL_STUDY)
    other = write_study(Path(), SMALL_STUDY.replace("seed: 7", "seed: 8"), "other.yaml")
    succeeding(main, "run", first, *quick)
    before = Path("results/small/recovery.csv").read_text()
    status, _, error = main("run", other, *quick)
    assert (status, "results of another study file" in error) == (2, True)
    assert Path("results/small/recovery.csv").read_text() == before
    assert "results of another study file" in main("clean", other, "--yes")[2]
    first.unlink()
    assert "the study has changed in seed" in succeeding(main, "run", other, *quick)


def test_a_study_that_cannot_be_fitted_sets_the_earlier_results_aside(main, without_pictures):
    study = unpack("ml")
    before = {file.name: file.read_bytes() for file in Path("results/ml").glob("*.csv")}
    separated = [
        "model={formula: y ~ arm + (1 | id), family: bernoulli}",
        "fit.engine=stan",
        "truth={Intercept: -20, armtreated: 40, sd_id__Intercept: 1}",
    ]
    changes = [part for change in separated for part in ("--set", change)]
    for _ in range(2):
        status, _, error = main("run", *study, *changes, "--cores", 1)
        assert (status, "earlier tables are in results/ml/earlier" in error) == (1, True), error
    assert not [*Path("results/ml").glob("*.csv"), *Path("results/ml").glob("*.html")]
    assert {f.name: f.read_bytes() for f in Path("results/ml/earlier").glob("*.csv")} == before
    assert "holds no block" in succeeding(main, "clean", *study, *changes, "--yes")
    succeeding(main, "report", *study)
    assert tables("ml").keys() == before.keys() and not Path("results/ml/earlier").exists()


def test_an_ml_study_never_asks_for_cmdstan(main, without_pictures, monkeypatch, tmp_path):
    shutil.copytree(kernel_folder(), Path("cache") / kernel_folder().relative_to(cache_folder()))
    monkeypatch.setenv("PRESTUDY_CACHE", str(tmp_path / "cache"))
    # Any look at this one is an error.
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "nowhere"))
    study = (write_study(Path(), SMALL_STUDY), "--set", "fit.engine=ml")
    done = call("prestudy", "run", *study, "--cores", 1, "--no-figures")
    assert done.returncode == 0, done.stderr
    for command in (["status"], ["report"], ["clean"], ["archive", "--out", "a.zip"]):
        succeeding(main, *command, *study)
    succeeding(main, "verify", "a.zip", "--rerun", 1)
    # With no SLURM to be found, this gets as far as calling it.
    on_slurm = ("--set", "seed=1", "--profile", "slurm", "--submit")
    assert "sbatch" in call("prestudy", "run", *study, *on_slurm, PATH=tmp_path).stderr
    assert [file.name for file in Path("cache").iterdir()] == ["kernels"]
    with zipfile.ZipFile("a.zip") as archive:
        assert b"CmdStan" not in archive.read("README.md") + archive.read(
            "results/small/report.html"
        )
