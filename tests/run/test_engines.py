"""The fast engines through the workflow."""

import shutil

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from scipy import stats
from support import SMALL_STUDY, call, stored_blocks, write_study

import prestudy
from prestudy.planning.audit import agrees, clear_differences
from prestudy.report.audit import audit_lines
from prestudy.runner.plan import plan_run
from prestudy.toolchain.kernels import kernel_folder

LAPLACE = ("--set", "fit.engine=laplace", "--set", "reps=12")


def run(folder, *options, **variables):
    return call("prestudy", "run", "study.yaml", *options, cwd=folder, **variables)


@pytest.fixture(scope="module")
def audited(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("audited")
    write_study(folder, SMALL_STUDY)
    done = run(folder, *LAPLACE)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


@pytest.fixture
def folder(audited, tmp_path):
    return shutil.copytree(audited[0], tmp_path / "copy")


def test_the_audit_refits_twenty_and_is_reported(audited):
    folder, said = audited
    table = pd.read_csv(folder / "results/small/audit.csv")
    assert list(table["parameter"]) == ["Intercept", "armtreated", "sd_id__Intercept", "sigma"]
    assert (
        sum(file.stem.split("-")[0] == file.stem.split("-")[1] for file in stored_blocks(folder))
        == 20
    )
    assert set(table["handed_to_stan"]) == {0}
    assert "handed 0 of 24 fits to stan" in said
    assert "An audit of 20 others rules out" in said
    assert "An audit of 20 others rules out" in (folder / "results/small/report.html").read_text()


def test_the_audits_fits_serve_the_stan_engine_and_survive_cleaning(folder):
    before = stored_blocks(folder)
    assert "Nothing to do" in run(folder, *LAPLACE).stdout
    assert "4 fits to run" in run(folder, "--set", "reps=12", "--dry-run").stdout
    assert (
        "All fits are stored" in run(folder, *LAPLACE, "--set", "fit.audit=0", "--dry-run").stdout
    )
    assert call("prestudy", "clean", "study.yaml", *LAPLACE, "--yes", cwd=folder).returncode == 0
    assert stored_blocks(folder) == before


def test_an_engine_whose_intervals_are_too_narrow_fails_the_run(folder):
    for file in folder.glob("results/small/blocks/*/1-12.parquet"):
        table = pq.read_table(file)
        narrower = pc.add(table["lower"], pc.multiply(table["se"], 0.6))
        pq.write_table(table.set_column(table.column_names.index("lower"), "lower", narrower), file)
    (folder / "results/small/power.csv").write_text("changed")
    done = run(folder, *LAPLACE)
    assert (done.returncode, "failed its audit" in done.stderr) == (1, True)
    assert [file.name for file in folder.glob("results/small/*.csv")] == ["audit.csv"]


@pytest.mark.parametrize(("error", "fewest", "most"), [(0.019, 0, 8), (0.07, 1900, 2000)])
def test_the_audit_seldom_fails_a_sound_engine_and_finds_a_poor_one(error, fewest, most):
    ratios = np.random.default_rng(1).normal(1 + error, 0.03, (2000, 8, 20))
    shared = {
        "parameter": "b",
        "fits": 20,
        "far_off": 0,
        "shift_in_sd": 0,
        "shift_in_sd_mcse": 0.01,
    }
    failures = sum(
        bool(
            clear_differences(
                [
                    shared | {"width_ratio": m, "width_ratio_mcse": e}
                    for m, e in zip(*own, strict=True)
                ]
            )
        )
        for own in zip(ratios.mean(axis=2), stats.sem(ratios, axis=2), strict=True)
    )
    assert fewest <= failures <= most


@pytest.mark.parametrize(("shift", "fails"), [(0.07, False), (0.2, True), (-0.2, True)])
def test_the_audit_fails_an_engine_whose_estimates_are_clearly_shifted(shift, fails):
    row = {"parameter": "b", "fits": 20, "far_off": 0, "width_ratio": 1, "width_ratio_mcse": 0.01}
    assert (
        bool(clear_differences([row | {"shift_in_sd": shift, "shift_in_sd_mcse": 0.02}])) == fails
    )


def test_ml_needs_no_cmdstan_counts_singular_fits_and_verifies(tmp_path, program):
    cache, options = tmp_path / "cache", ("--set", "fit.engine=ml", "--set", "reps=300")
    shutil.copytree(kernel_folder(), cache / "kernels" / kernel_folder().name)
    write_study(tmp_path, SMALL_STUDY)
    done = run(tmp_path, *options, PRESTUDY_CACHE=cache)
    assert done.returncode == 0, done.stderr
    assert [folder.name for folder in cache.iterdir()] == ["kernels"]
    assert len(list(cache.rglob("*.nbc"))) == len(list(kernel_folder().rglob("*.nbc")))

    power = pd.read_csv(tmp_path / "results/small/power.csv")
    sds = pd.read_parquet(tmp_path / "results/small/estimates.parquet").query(
        "parameter == 'sd_id__Intercept'"
    )
    assert list(power["singular"]) == list((sds["estimate"] == 0).groupby(sds["people"]).sum())
    assert "A singular fit" in done.stdout
    assert "Nothing to do" in run(tmp_path, *options, "--set", "model.priors=null").stdout
    assert (
        call(
            "prestudy", "archive", "study.yaml", *options, "--out", "a.zip", cwd=tmp_path
        ).returncode
        == 0
    )
    assert call("prestudy", "verify", "a.zip", "--rerun", 3, cwd=tmp_path).returncode == 0


def test_one_wild_fit_fails_the_audit(folder):
    file = next(folder.glob("results/small/blocks/*/1-12.parquet"))
    table = pq.read_table(file)
    rows = table.to_pandas()
    rows.loc[1, ["lower", "median", "upper"]] = 2259.0
    pq.write_table(table.from_pandas(rows, table.schema), file)
    (folder / "results/small/power.csv").unlink()
    assert "1 of the fits of armtreated are far off" in run(folder, *LAPLACE).stderr


def audit_row(ratio, error, fits=20, parameter="sd"):
    counts = {"fits": fits, "of_fits": 100, "handed_to_stan": 0.05, "far_off": 0}
    shift = {"shift_in_sd": 0.0, "shift_in_sd_mcse": 0.01}
    return (
        {"parameter": parameter, "width_ratio": ratio, "width_ratio_mcse": error} | counts | shift
    )


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (audit_row(0.91, 0.02), "0.910 (0.868 to 0.952) for sd"),
        (audit_row(1.0, 0.03), "1.000 (0.937 to 1.063) for sd"),
        (audit_row(1.0, 0.005) | {"shift_in_sd": 0.09}, "+0.090 (+0.069 to +0.111) for sd"),
        (audit_row(np.nan, np.nan), "unknown size for sd"),
    ],
)
def test_an_audit_that_bounds_nothing_says_so(row, expected):
    rows = [audit_row(1.0, 0.005, parameter="b"), row]
    assert not clear_differences(rows)
    assert not agrees(rows)
    said = " ".join(audit_lines(pd.DataFrame(rows)))
    assert "is inconclusive" in said
    assert "rules out" not in said
    assert expected in said


def test_an_audit_names_what_it_could_not_compare():
    rows = [audit_row(1.0, 0.005), audit_row(1.0, np.nan, fits=1, parameter="shape")]
    assert "That leaves out shape" in audit_lines(pd.DataFrame(rows))[-1]
    assert "unchecked" in audit_lines(pd.DataFrame(rows[1:]))[0]


def test_an_audit_in_doubt_refits_more_unless_its_size_is_stated(folder):
    # Widths that are right on average, but too scattered for twenty fits to show it.
    for file in folder.glob("results/small/blocks/*/1-12.parquet"):
        table = pq.read_table(file)
        rows = table.to_pandas()
        rows["upper"] += (rows["upper"] - rows["lower"]) * (np.exp(0.12 * (-1) ** rows["rep"]) - 1)
        pq.write_table(table.from_pandas(rows, table.schema), file)

    def plan(**changes):
        study = prestudy.load(
            folder / "study.yaml", {"fit.engine": "laplace", "reps": 22} | changes
        )
        found = plan_run(study, folder)
        return [cell.audit.fits for cell in found.manifest.cells], found.is_last_round

    assert plan() == ([10, 10], False)
    assert "An audit of 40 others rules out" in run(folder, *LAPLACE, "--set", "reps=22").stdout
    assert plan() == ([20, 20], True)
    assert plan(**{"fit.audit": 10}) == ([10, 10], True)
    next(folder.glob("results/small/blocks/*/15-15.parquet")).unlink()
    assert plan() == ([20, 20], False)
