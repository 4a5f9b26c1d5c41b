"""The ml engine beside R, closed forms and published results."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from likelihoods import log_likelihood
from scipy import stats
from support import ROOT, SHARED, SMALL_STUDY, assert_near, needs_shared, write_study

import prestudy
from prestudy.engines.ml.search import Search
from prestudy.engines.record import Problem
from prestudy.inference.fitting import fit_problem
from prestudy.model.model import read_response
from prestudy.runner.replicate import replicate
from prestudy.simulation.response import simulate
from prestudy.study.spec import Spec

pytestmark = pytest.mark.usefixtures("program")
REFERENCE = SHARED / "reference"
# Made by benchmarks/ml_agreement.py, with lme4 2.0, lmerTest, MASS and ordinal.
FROM_R = json.loads((Path(__file__).parent / "lme4_results.json").read_text())
# By seed, how far R's optimiser stops below the maximum.
R_STOPS_SHORT = {8: 0.099, 19: 3.885}


def fit(data, formula, family="gaussian", **options):
    return prestudy.fit(data, formula, family, engine="ml", **options)


@needs_shared
@pytest.mark.parametrize(
    "case", ["cbpp", "Dyestuff2", "grouseticks", "Pastes", "pilot_embodied", "sleepstudy"]
)
def test_public_data_give_lme4s_results(case):
    theirs = json.loads((REFERENCE / "lme4" / f"{case}.json").read_text())
    ours = fit(REFERENCE / "data" / theirs["data"], theirs["formula"], theirs["family"]).as_json()
    assert (ours["status"], ours["singular"]) == ("ok", theirs["singular"])
    assert ours["log_likelihood"] == pytest.approx(theirs["logLik"], abs=1e-4)
    for name, row in theirs["fixed"].items():
        own = ours["parameters"][name]
        assert own["estimate"] == pytest.approx(row["estimate"], abs=0.002 * row["se"])
        assert own["se"] == pytest.approx(row["se"], rel=0.002)
        assert own["df"] == (row["df"] and pytest.approx(row["df"], rel=0.002))
        assert np.log(own["p"]) == pytest.approx(np.log(row["p"]), rel=0.01)
    for kind in ("sd", "cor"):
        for group, values in theirs[kind].items():
            for name, value in values.items():
                own = ours["parameters"][f"{kind}_{group}__{name.replace(',', '__')}"]
                assert own["estimate"] == pytest.approx(value, rel=0.002, abs=0.001)


@pytest.mark.parametrize("theirs", FROM_R, ids=lambda case: str(case["spec"]["seed"]))
def test_simulated_data_give_rs_results_or_a_higher_likelihood(theirs):
    spec = Spec.model_validate(theirs["spec"])
    replication = simulate(spec, 1)
    response = read_response(replication.layout, replication.table)
    found = fit_problem(Problem(replication.layout, response, {}, keep_effects=True), spec.fit, 1)
    assert found.status == "ok"
    values = dict(
        zip(replication.layout.parameters, found.estimates.numbers["estimate"], strict=True)
    )
    recomputed = log_likelihood(replication.layout, response, values)
    assert found.log_likelihood == pytest.approx(recomputed, abs=1e-4)
    gain = R_STOPS_SHORT.get(spec.seed, 0)
    assert recomputed - theirs["log_likelihood"] == pytest.approx(gain, abs=1e-3)

    ours = {name: row[: len(theirs["se"])] for name, row in found.estimates.numbers.items()}
    # A point that much below the maximum is at most sqrt(2 gain) standard errors from it.
    assert np.abs((ours["estimate"] - theirs["estimate"]) / ours["se"]).max() < 0.01 + np.sqrt(
        2 * gain
    )
    np.testing.assert_allclose(ours["se"], theirs["se"], rtol=0.25 if gain else 0.02)
    is_lm = spec.fitted.family.is_normal and not spec.fitted.formula.groups
    df = len(response) - len(theirs["se"]) if is_lm else np.array(theirs["df"], float)
    np.testing.assert_allclose(ours["df"], df, rtol=0.02)
    if not gain:
        # As normal scores. `clm` has no test of a threshold.
        scores, expected = (stats.norm.isf(np.array(own["p"], float) / 2) for own in (ours, theirs))
        known = np.isfinite(expected)
        np.testing.assert_allclose(scores[known], expected[known], rtol=0.02, atol=0.01)


@needs_shared
def test_the_published_pre_post_result():
    # Ellis (2021), Intro to Bayesian Statistics, part 3.
    given = (REFERENCE / "data" / "pre_post.csv", "score ~ intervention * time + (1 | id)")
    table = fit(*given, levels={"time": ["pre", "post"]}).parameters
    assert table["estimate"][:4].tolist() == pytest.approx([26, -2, -2, 42])
    assert table.loc["sigma", "estimate"] ** 2 == pytest.approx(130, rel=1e-3)
    interaction = table.iloc[3]
    assert (interaction["df"], round(interaction["p"], 3)) == pytest.approx((8, 0.003), rel=1e-3)
    centered = fit(*given, coding=dict.fromkeys(("intervention", "time"), "centered")).parameters
    squares = (centered["estimate"] / centered["se"])[1:4] ** 2
    assert squares.tolist() == pytest.approx([3.41, 13.88, 16.96], abs=0.01)


@pytest.mark.parametrize(("level", "scale"), [(0, 1), (1e9, 1), (0, 1e-7), (0, 1e8)])
def test_a_paired_design_is_the_paired_t_test_on_any_scale(level, scale):
    random = np.random.default_rng(1)
    y = level + scale * (3 * random.normal(size=(9, 1)) + random.normal(size=(9, 2)))
    data = pd.DataFrame({"y": y.ravel(), "id": np.arange(18) // 2, "year": [2020, 2021] * 9})
    row = fit(data, "y ~ year + (1 | id)").parameters.loc["year"]
    test = stats.ttest_rel(y[:, 1], y[:, 0])
    expected = (8, test.pvalue, *test.confidence_interval())
    assert tuple(row[["df", "p", "lower", "upper"]]) == pytest.approx(expected, rel=2e-3)


def test_estimands_follow_the_delta_method():
    data = pd.DataFrame({"arm": ["a", "b"], "y": [12, 30], "n": [40, 50]})
    estimands = {"gain": "mean(arm=b) - mean(arm=a)"}
    row = fit(data, "y | trials(n) ~ arm", "binomial", estimands=estimands).parameters.loc["gain"]
    expected = (0.3, np.sqrt(0.3 * 0.7 / 40 + 0.6 * 0.4 / 50))
    assert (row["estimate"], row["se"]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("family", "formula", "name"),
    [("poisson", "y ~ (1 | g)", "sd_g__Intercept"), ("negbinomial", "y ~ 1", "shape")],
)
def test_an_sds_or_a_shapes_error_is_from_the_likelihoods_curvature(family, formula, name):
    random, level = np.random.default_rng(6), np.arange(240) // 6
    rates = np.exp(1 + 0.7 * random.normal(size=40)[level])
    data = pd.DataFrame({"y": random.poisson(rates), "g": level})
    found = fit(data, formula, family, estimands={"own": name})
    best, step = found.parameters["estimate"][["Intercept", name]], 0.01

    def at(move):
        values = dict(best + step * move)
        return log_likelihood(found.problem.layout, found.problem.response, values)

    axes = np.eye(2)
    hessian = [[at(a + b) + at(-a - b) - at(a - b) - at(b - a) for a in axes] for b in axes]
    expected = 2 * step * np.sqrt(-np.linalg.inv(hessian)[1, 1])
    assert found.parameters.loc["own", "se"] == pytest.approx(expected, rel=0.01)


def test_group_effects_are_the_conditional_modes():
    random = np.random.default_rng(2)
    y = 2 * random.normal(size=(6, 1)) + random.normal(size=(6, 4))
    fitted = fit(pd.DataFrame({"y": y.ravel(), "g": np.arange(24) // 4}), "y ~ (1 | g)")
    sd, sigma = fitted.parameters["estimate"][1:]
    shrinkage = sd**2 / (sd**2 + sigma**2 / 4)
    expected = shrinkage * (y.mean(axis=1) - y.mean())
    np.testing.assert_allclose(fitted.group_effects["estimate"], expected, rtol=1e-3)
    assert_near(fitted.group_effects["se"] / (sigma * np.sqrt(shrinkage / 4)), 1, 4000**-0.5)


def rows_of(path, reps, changes=(), **cell):
    spec = prestudy.load(path, changes).cell(cell).spec
    return replicate(spec, range(1, reps + 1)).to_pandas().groupby("parameter", sort=False)


def assert_mean(values, truth, their_reps=np.inf, rounding=0.0):
    error = values.std() * np.sqrt(1 / len(values) + 1 / their_reps)
    assert_near(values.mean(), truth, np.hypot(error, rounding))


def excludes_zero(rows):
    return (rows["lower"] > 0) | (rows["upper"] < 0)


EXAMPLES = ROOT / "config" / "examples"


def test_faces_speed_has_the_closed_form_power_and_five_percent_false_positives():
    # DeBruine & Barr (2021).
    path, name = EXAMPLES / "faces_speed.yaml", "categoryoutgroup"
    null, effect = (rows_of(path, 1000, effect=size).get_group(name) for size in (0, 50))
    assert_mean(excludes_zero(null), 0.05)
    assert_mean(excludes_zero(effect), 0.545)
    assert_mean(effect["estimate"], 50)
    assert_mean(effect["se"] ** 2, 23.66**2)


def test_faces_accuracy_has_the_published_mean_estimates():
    # DeBruine & Barr (2021), appendix 3a, from 20 replications.
    published = [-0.04, -0.86, 0.99, 1.02, 1.02, 0.50]
    found = rows_of(EXAMPLES / "faces_accuracy.yaml", 100)
    for (_, rows), theirs in zip(found, published, strict=True):
        assert_mean(rows["estimate"], theirs, their_reps=20, rounding=0.003)


def test_two_groups_has_the_t_tests_power():
    found = rows_of(EXAMPLES / "two_groups.yaml", 3000)
    assert_mean(found.get_group("Intercept")["estimate"], 3)
    assert_mean(excludes_zero(found.get_group("grouptreated")), 0.456)


ML = {"fit.engine": "ml", "grid.people": [12]}
BINARY = ML | {"model.family": "bernoulli", "truth.sigma": None}


def test_a_singular_fit_is_valid_and_has_no_interval_for_its_variance(tmp_path):
    changes = ML | {"truth.sd_id__Intercept": 0, "estimands": {"spread": "sd_id__Intercept"}}
    found = rows_of(write_study(tmp_path, SMALL_STUDY), 40, changes)
    sds, spreads = found.get_group("sd_id__Intercept"), found.get_group("spread")
    assert set(sds["status"]) == {"ok"}
    assert 0 < sds["singular"].sum() < 40
    assert list(sds["singular"]) == list(sds["estimate"] == 0) == list(spreads["se"].isna())


@pytest.mark.parametrize(
    ("effect", "status", "cause"), [(0, "failed", "constant"), (20, "flagged", "separation")]
)
def test_data_without_a_maximum_are_never_ok(tmp_path, effect, status, cause):
    changes = BINARY | {"truth.Intercept": -20, "truth.armtreated": effect}
    rows = rows_of(write_study(tmp_path, SMALL_STUDY), 5, changes).get_group("armtreated")
    assert set(rows["status"]) == {status}
    assert rows["reason"].str.contains(cause).all()
    assert not excludes_zero(rows).any()


def test_a_search_that_stops_short_is_flagged(tmp_path, monkeypatch):
    run = Search.run
    monkeypatch.setattr(Search, "run", lambda search: run(search)._replace(converged=False))
    rows = rows_of(write_study(tmp_path, SMALL_STUDY), 2, ML).get_group("armtreated")
    assert set(rows["status"]) == {"flagged"}
    assert rows["reason"].str.contains("did not converge").all()


def test_data_without_noise_have_no_maximum(tmp_path):
    changes = ML | {"truth.sigma": 1e-9}
    rows = rows_of(write_study(tmp_path, SMALL_STUDY), 20, changes).get_group("armtreated")
    assert set(rows["status"]) == {"failed"}


def test_unused_categories_leave_the_slopes_as_they_are(tmp_path):
    def slopes(*thresholds):
        truth = {f"Intercept[{at}]": value for at, value in enumerate(thresholds, 1)}
        truth |= {"armtreated": 1, "sd_id__Intercept": 1}
        changes = ML | {"model.family": "cumulative", "truth": truth, "grid.people": [40]}
        return rows_of(write_study(tmp_path, SMALL_STUDY), 3, changes).get_group("armtreated")

    few, many = slopes(0, 1), slopes(-40, 0, 1e-9, 1, 40)
    assert set(many["status"]) == {"ok"}
    np.testing.assert_allclose(few[["estimate", "se"]], many[["estimate", "se"]], equal_nan=False)


def test_a_goal_on_an_sd_is_refused(tmp_path):
    goal = {"goals.power": {"parameter": "sigma", "width_below": 1}}
    with pytest.raises(prestudy.InputError, match="no interval for sigma"):
        prestudy.load(write_study(tmp_path, SMALL_STUDY), ML | goal)
