"""From a study file to an answer and a report, as a user goes."""

import os
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from selenium import webdriver
from support import ROOT, assert_near, call, stored_blocks, write_study

import prestudy
from prestudy.report.draw import _detailed_estimates
from prestudy.report.grid import Grid

pytestmark = pytest.mark.usefixtures("program")
HOSTILE = "<img src=x onerror=alert(1)>$a$"
STUDY = {
    "reps": {"mcse": 0.02, "max": 550},
    "grid": {"people": [20, 80, 160], "d": [0, 0.5]},
    "design": {
        "units": {"id": {"n": "people"}},
        "factors": {"arm": {"levels": [HOSTILE, "b"], "between": "id"}},
    },
    "model": {"formula": "y ~ arm", "family": "gaussian"},
    "truth": {"Intercept": 0, "armb": "d", "sigma": 1},
    "fit": {"engine": "ml"},
    "goals": {"=1+1<b>": {"parameter": "armb", "excludes": 0}},
    "solve": [{"goal": "=1+1<b>", "target": 0.8, "axis": "people"}],
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("decision")
    return prestudy.run(write_study(folder, STUDY), folder)


def test_each_cell_gets_the_replications_that_it_needs(finished):
    table = finished.power
    assert ((table["mcse"] <= 0.02) | (table["reps"] == 550)).all()
    assert table.query("d == 0")["reps"].max() < 400 < table["reps"].max() == 550


def test_the_figures_get_the_replications_of_a_cell_at_zero(finished):
    axes = {
        name: values if name == "people" else [0.0, 0.5] for name, values in STUDY["grid"].items()
    }
    rows = _detailed_estimates(finished, Grid.arrange(axes, "people"), ["armb"])
    assert len(rows) == finished.power["reps"].sum()


def test_snakemake_itself_runs_the_same_rounds_from_what_is_stored(finished, tmp_path):
    path = write_study(tmp_path, STUDY | {"grid": {"people": [80, 160], "d": [0.5]}})
    prestudy.run(path, tmp_path, set={"reps": 130}, block_size=70)
    before = stored_blocks(tmp_path)
    done = call(
        "snakemake", "-s", ROOT / "Snakefile", "--cores", 2, "--configfile", path, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert before.items() < stored_blocks(tmp_path).items()
    again = pd.read_csv(tmp_path / "results/study/power.csv")
    expected = finished.power.query("d == 0.5 and people > 20")
    assert (
        again[["reps", "probability"]].values.tolist()
        == expected[["reps", "probability"]].values.tolist()
    )
    assert "Nothing to do" in call("prestudy", "run", path, cwd=tmp_path).stdout


def test_the_answer_is_the_t_tests(finished):
    null, row = finished.solved.to_dict("records")
    assert (null["status"], row["status"], row["value"] % 2) == ("not_reached", "ok", 0)
    assert_near(row["value"], 128, (row["upper"] - row["lower"]) / 4)


def test_sign_and_magnitude_errors_equal_their_integrals(finished):
    assert list(finished.power["is_null"]) == list(finished.power["d"] == 0)
    row, se = finished.power.query("people == 20 and d == 0.5").iloc[0], np.sqrt(4 / 20)

    def among_successes(value):
        def density(x):
            is_significant = stats.chi2.cdf(18 * (x / se / stats.t.ppf(0.975, 18)) ** 2, 18)
            return value(x) * stats.norm.pdf(x, 0.5, se) * is_significant

        return integrate.quad(density, -4, 5, points=[0])[0]

    power = among_successes(lambda _: 1)
    assert_near(row["type_m"], among_successes(abs) / power / 0.5, row["type_m_mcse"])
    wrong = among_successes(lambda x: x < 0) / power
    assert_near(row["type_s"], wrong, np.sqrt(wrong / (power * row["reps"])))


def test_names_stay_text_in_the_tables(finished):
    for name in ("power", "solved"):
        assert set(pd.read_csv(finished.folder / f"{name}.csv")["goal"]) == {"'=1+1<b>"}


@pytest.fixture(scope="module")
def browser():
    paths = [shutil.which(name) for name in ("chromium", "chromedriver")]
    if not all(paths) and not os.environ.get("PRESTUDY_TESTS_NEED_CHROMIUM"):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = paths[0]
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update", "disable-dev-shm-usage"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(paths[1])) as driver:
        yield driver


@pytest.mark.parametrize("width", [360, 1400])
def test_the_report_stands_alone_fits_the_window_and_opens_with_the_answer(
    finished, browser, tmp_path, width
):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(shutil.copy(finished.folder / "report.html", tmp_path / "alone.html").as_uri())

    def read(selector, what):
        return browser.execute_script(
            f"return [...document.querySelectorAll('{selector}')].map(e => e.{what})"
        )

    assert read("h2", "innerText")[:6] == [
        "The answer",
        "Aims",
        "Data",
        "Estimands",
        "Methods",
        "Performance",
    ]
    (answer,) = read("#answer", "innerText")
    assert f"people = {finished.solved['value'][1]:.0f}" in answer
    assert "false-positive rate" in answer
    assert HOSTILE in read("#data", "innerText")[0]
    assert read("b, script, link", "tagName") == []
    assert len(widths := read("img", "naturalWidth")) >= 3 and min(widths) > 500
    assert read("html", "scrollWidth")[0] <= width
    assert len(browser.print_page()) > 50_000


def test_init_never_overwrites_and_check_shows_the_implied_means(tmp_path):
    assert call("prestudy", "init", "pre_post", cwd=tmp_path).returncode == 0
    assert call("prestudy", "init", "pre_post", cwd=tmp_path).returncode == 2
    assert "likert" in call("prestudy", "init", "likkert", cwd=tmp_path).stderr
    said = call("prestudy", "check", "pre_post.yaml", "--cell", "people=20", cwd=tmp_path).stdout
    assert re.search(r"intervention = treat, time = post +10 +10 +44\n", said)
    assert "interventiontreat:timepost" in said and "The run will take about" in said
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/bayes-factors.md"])
def test_the_commands_in_the_docs_work(page, tmp_path):
    """In order and in an empty folder, but with few replications."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("prestudy ")
    ]
    assert len(commands) >= 3
    for command in commands:
        is_model = "bf_" not in "".join(command)
        quick = ["--set", "reps=8", *["--set", "fit.audit=0"] * is_model] * (
            command[0] in ("run", "archive")
        )
        done = call("prestudy", *command, *quick, cwd=tmp_path)
        assert done.returncode == 0, (command, done.stderr)
    assert list(tmp_path.glob("results/*/report.html"))
