"""Simulated trajectories and what plans make of them, beside the BFDA manual and closed forms."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT, assert_near, call, stored_blocks, write_study

import prestudy
from prestudy.planning.evidence import Trajectories, evidence_rows, solved_look
from prestudy.planning.trajectories import as_arrays
from prestudy.runner.replicate import replicate
from prestudy.study.plans import Monitoring, Plan
from prestudy.study.solving import Solve

EXAMPLES = ROOT / "config" / "examples"
# Schönbrodt & Stefan, the BFDA manual: from 1,000 studies, the percent that end for H1, for H0 and
# neither, perhaps leaning to each; then the mean n, and its 50, 80, 90 and 95% quantiles.
PUBLISHED = [
    ("t_between", "fixed_50", 0.5, [49.2, 0.1, 50.7], []),
    ("t_between", "fixed_50", 0, [1.2, 38.3, 60.5], []),
    ("t_between", "fixed_20", 0, [0.8, 14.9, 84.3], []),
    ("t_between", "fixed_110", 0.5, [83.6, 0, 16.4], []),
    ("t_between", "stop_10", 0.5, [100, 0, 0], [67, 60, 100, 122, 150]),
    ("t_between", "capped_100", 0.5, [83.8, 0, 16.2, 6.9, 0.3], [60, 60, 100, 100, 100]),
    ("t_between", "capped_100", 0, [2.0, 35.9, 62.1, 0.6, 43.2], [87, 100, 100, 100, 100]),
    ("t_paired", "stop_10", 0.4, [99.9, 0.1, 0], [65, 50, 80, 105, 120]),
    ("t_paired", "stop_10", 0, [1.8, 85.6, 12.6], [127, 88, 212, 300, 300]),
    ("t_paired", "stop_6", 0.4, [99.2, 0.8, 0], [61, 50, 70, 90, 110]),
    ("t_paired", "stop_6", 0, [2.1, 94.9, 3.0], [82, 50, 100, 160, 226]),
    ("correlation", "stop_10", 0.21, [76.6, 11.0, 12.4], [156, 140, 250, 300, 300]),
    ("correlation", "stop_10", 0, [0.9, 92.3, 6.8], [99, 60, 140, 220, 300]),
    ("correlation", "stop_6", 0.21, [71.8, 24.5, 3.7], [114, 90, 170, 220, 281]),
    ("correlation", "stop_6", 0, [1.6, 97.1, 1.3], [70, 50, 70, 112, 171]),
    ("ab", "stop_10", 2, [93.6, 0, 6.4], [135, 110, 210, 270, 300]),
    ("ab", "stop_6", 2, [95.6, 0, 4.4], [121, 90, 190, 250, 300]),
]


@cache
def example(name, effect):
    study = prestudy.load(EXAMPLES / f"bf_{name}.yaml")
    cell = study.cell(dict.fromkeys(study.axes, effect))
    return as_arrays(replicate(cell.spec, range(1, 10_001)), cell.monitoring)


@pytest.mark.parametrize(("name", "plan", "effect", "percents", "sizes"), PUBLISHED)
def test_the_bfda_manual_is_reproduced(name, plan, effect, percents, sizes):
    cell, joint = example(name, effect), np.sqrt(1 / 1000 + 1 / 10_000)
    row = next(row for row in evidence_rows(cell) if row["plan"] == plan)
    columns = ("h1", "h0", "inconclusive", "inconclusive_h1", "inconclusive_h0")
    for column, percent in zip(columns, percents, strict=False):
        counts = np.rint(
            [
                [10_000 * row[column], 10 * percent],
                [10_000 * (1 - row[column]), 1000 - 10 * percent],
            ]
        )
        assert stats.fisher_exact(counts.astype(int)).pvalue > 1e-4, column
    ours = np.array(cell.monitoring.looks)[cell.endings(cell.monitoring.plans[plan]).look]
    for share, theirs in zip((None, 0.5, 0.8, 0.9, 0.95), sizes, strict=False):
        if share is None:
            assert_near(row["mean_n"], theirs, np.hypot(ours.std() * joint, 0.3))
            continue
        error = 4 * joint * np.sqrt(share * (1 - share))
        assert np.quantile(ours, share - error) <= theirs <= np.quantile(ours, share + error)


def test_the_first_look_with_enough_evidence_is_the_published_one():
    found = solved_look(example("t_between", 0.5), Solve(evidence="h1", boundary=10, target=0.8))
    assert (found["value"], found["status"]) == (110, "ok")


def trajectories(tmp_path, test, looks=(3, 4, 6, 15, 200), reps=range(1, 4001)):
    spec = prestudy.load(write_study(tmp_path, {"test": test, "looks": list(looks)})).cells[0].spec
    return replicate(spec, reps).to_pandas()


@pytest.mark.parametrize(("kind", "groups"), [("t_paired", 1), ("t_between", 2)])
def test_t_is_noncentral_at_every_look_and_looks_share_their_data(tmp_path, kind, groups):
    rows = trajectories(
        tmp_path, {"type": kind, "effect": 0.4, "prior": "normal(0, 1)"}, (2, 3, 9, 50, 200)
    )
    for n, own in rows.groupby("n"):
        truth = stats.nct(groups * (n - 1), 0.4 * np.sqrt(n / groups))
        assert stats.kstest(own["statistic"], truth.cdf).pvalue > 1e-4
        expected = 2 * stats.t.sf(own["statistic"].abs(), groups * (n - 1))
        assert own["p"].to_numpy() == pytest.approx(expected)
    wide = rows.pivot(index="rep", columns="n", values="statistic")
    assert_near(wide[50].corr(wide[200]), 0.5, 0.75 / np.sqrt(4000))


def test_r_is_distributed_like_that_of_raw_data(tmp_path):
    rows = trajectories(
        tmp_path, {"type": "correlation", "effect": -0.6, "prior": "stretched_beta(1)"}
    )
    x, noise = np.random.default_rng(1).normal(size=(2, 4000, 200))
    for n, own in rows.groupby("n"):
        raw = stats.pearsonr(x[:, :n], (0.8 * noise - 0.6 * x)[:, :n], axis=1)
        assert stats.ks_2samp(own["statistic"], raw.statistic).pvalue > 1e-4
        assert stats.ks_2samp(own["p"], raw.pvalue).pvalue > 1e-4


@pytest.mark.parametrize(
    ("kind", "effect"),
    [
        ("odds_ratio", 4),
        ("log_odds_ratio", "log(4)"),
        ("relative_risk", 2.5),
        ("absolute_risk", 0.3),
    ],
)
def test_each_effect_type_takes_a_fifth_to_a_half(tmp_path, kind, effect):
    test = {"type": "ab", "effect": effect, "effect_type": kind, "baseline": 0.2}
    last = trajectories(tmp_path, test | {"prior": "normal(0, 1)", "alternative": "greater"}).query(
        "n == 200"
    )
    assert_near(last[["y1", "y2"]].mean() / 200, [0.2, 0.5], 0.5 / np.sqrt(200 * 4000))
    z, y1, y2 = last[["statistic", "y1", "y2"]].iloc[0]
    pearson = stats.chi2_contingency([[y1, 200 - y1], [y2, 200 - y2]], correction=False)
    assert z == pytest.approx(np.sqrt(pearson.statistic))
    assert last["p"].median() < 1e-6 < 10 < last["log_bf10"].median()


def test_effects_from_the_prior_make_the_bayes_factor_a_likelihood_ratio(tmp_path):
    """So under H1 the mean of 1 / BF10 is 1."""
    test = {"type": "t_between", "effect": "normal(0.2, 0.2)", "prior": "normal(0.2, 0.2)"}
    rows = trajectories(tmp_path, test, [10, 20])
    assert (rows.groupby("rep")["true_effect"].nunique() == 1).all()
    inverse = np.exp(-rows.query("n == 20")["log_bf10"])
    assert_near(inverse.mean(), 1, inverse.sem())
    pd.testing.assert_frame_equal(
        trajectories(tmp_path, test, [10, 20], [1, 2]), rows[:4], atol=1e-9
    )


def test_a_plan_skips_early_and_failed_looks_and_stops_at_the_first_boundary():
    factors = [
        [50, 1, 20, 1],
        [1, np.nan, 1, 0.1],
        [1, 0.15, 99, 99],
        [1, 1, 1, 4],
        [1, 1, 1, np.nan],
    ]
    plan = Plan(n_min=20, boundary=[0.2, 10])
    monitoring = Monitoring(
        looks=(10, 20, 30, 40), plans={"p": plan}, alternative="greater", counts=""
    )
    logs = np.log(factors)
    cell = Trajectories(monitoring, np.array([-1, 1, 0, 1, 1]), logs, logs == 0)
    (row,) = evidence_rows(cell)
    expected = {"h1": 0.2, "h0": 0.4, "inconclusive_h1": 0.2, "misleading": 0.4, "mean_n": 34}
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert (row["failed"], row["flagged"], row["reached_last"]) == (2, 6, 0.6)
    misleading = np.argwhere(cell.beyond(plan.boundary)["misleading"]).tolist()
    assert misleading == [[0, 0], [0, 2], [1, 3], [2, 2], [2, 3]]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("bf_ab", "grid.ratio=[0]", "odds ratio is 0, but must be above 0. No effect is 1"),
        ("bf_ab", "test.effect_type=relative_risk", "past 0 or 1"),
        ("bf_ab", "test.effect_type=null", "effect_type"),
        ("bf_ab", "test.prior=cauchy(0, 1)", "choose from: normal"),
        ("bf_t_paired", "test.prior=flat", "flat prior"),
        ("bf_t_paired", "plans.stop_6.boundary=[10, 0.1]", "first the BF10 that speaks for H0"),
        ("bf_t_paired", "plans.stop_6.boundary=1/6", "must be above 1"),
        ("bf_t_paired", "plans.stop_6.n_max=72", "not one of the looks; the nearest: 70 and 75"),
        ("bf_t_paired", "looks.from=1", "at least 2"),
        ("bf_t_paired", "fit.engine=ml", "is for a model"),
        ("bf_correlation", "grid.rho=[1]", "below 1"),
        ("bf_correlation", "test.type=corelation", "correlation"),
        ("embodied_sequential", "fit.engine=ml", "no Bayes factors"),
        ("embodied_sequential", "model.priors.b=flat", "flat prior"),
        ("embodied_sequential", "test.parameter=sd_pid__Intercept", "only a slope"),
        ("embodied_sequential", "looks.unit=null", "the unit that grows"),
        ("two_groups", "goals.power={parameter: grouptreated, bf10_above: 3}", "no Bayes factors"),
        ("two_groups", "plans={a: {boundary: 3}}", "needs `test`"),
    ],
)
def test_bad_input_is_refused_with_its_cause(name, change, cause):
    with pytest.raises(prestudy.InputError, match=cause):
        prestudy.load(EXAMPLES / f"{name}.yaml", [change])


def test_a_new_plan_simulates_nothing_and_the_archive_verifies(tmp_path):
    def run(command, *more):
        options = ("--set", "reps=500", "--set", "looks.to=110", *more)
        done = call("prestudy", command, EXAMPLES / "bf_t_between.yaml", *options, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "misleading" in run("run")
    before, plans = stored_blocks(tmp_path), ("--set", "plans={only: {boundary: [0.2, 30]}}")
    run("run", *plans)
    assert stored_blocks(tmp_path) == before
    folder = tmp_path / "results" / "bf_t_between"
    assert list(pd.read_csv(folder / "evidence.csv")["plan"]) == ["only", "only"]
    drawn = {file.stem for file in folder.glob("figures/*.png")}
    assert drawn == {"densities", "trajectories_only", "outcomes", "outcomes_2", "outcomes_3"}
    assert "1,000 of 1,000" in run("status", *plans)
    run("archive", *plans, "--out", "a.zip")
    assert call("prestudy", "verify", "a.zip", "--rerun", 3, cwd=tmp_path).returncode == 0


def test_a_models_looks_refit_the_data_so_far(tmp_path, program):
    """With a flat intercept and known scale, the model is nearly the t-test with a normal prior."""
    study = {
        "reps": 40,
        "design": {
            "units": {"id": {}},
            "factors": {"arm": {"levels": ["a", "b"], "between": "id"}},
        },
        "model": {"formula": "y ~ arm", "family": "gaussian"},
        "truth": {"Intercept": 0, "armb": 0.5, "sigma": 1},
        "fit": {"engine": "laplace", "audit": 0},
        "test": {"type": "model", "parameter": "armb", "alternative": "greater"},
        "looks": {"unit": "id", "values": [20, 80]},
        "plans": {"stop": {"boundary": 3}},
        "goals": {
            "for": {"parameter": "armb", "bf10_above": 3},
            "against": {"parameter": "armb", "bf01_above": 2},
        },
    }
    study["model"]["priors"] = {
        "Intercept": "flat",
        "b": "normal(0.2, 0.7)",
        "sigma": "normal(1, 0.001)",
    }
    path = write_study(tmp_path, study)
    results = prestudy.run(path, tmp_path)
    data = [prestudy.simulate(path, {"n": 80}, rep)["y"].to_numpy() for rep in range(1, 41)]
    gaps = np.array([y[1:n:2].mean() - y[:n:2].mean() for y in data for n in (20, 80)])
    error = 2 / np.sqrt(results.trajectories["n"])
    two_sided = stats.norm.logpdf(gaps, 0.2, np.hypot(error, 0.7)) - stats.norm.logpdf(
        gaps, 0, error
    )
    precision = error**-2 + 0.7**-2
    side = stats.norm.logcdf((gaps / error**2 + 0.2 / 0.7**2) / np.sqrt(precision))
    expected = two_sided + side - stats.norm.logcdf(0.2 / 0.7)
    np.testing.assert_allclose(results.trajectories["log_bf10"], expected, atol=0.1)
    assert results.evidence["reps"].tolist() == [40]
    stored = results.estimates.query("parameter == 'armb' and n == 80")["log_bf10"]
    met = [(stored > np.log(3)).mean(), (stored < -np.log(2)).mean()]
    assert results.power.query("n == 80")["probability"].tolist() == met
