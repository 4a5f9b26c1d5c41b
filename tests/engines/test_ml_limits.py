"""Where the ml engine's likelihood gives out: too few rows, SDs that run away, and SDs of 0."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import assert_near, write_study

import prestudy
from prestudy.runner.replicate import replicate
from prestudy.simulation.response import simulate

pytestmark = pytest.mark.usefixtures("program")

PAIRS = """\
design:
  units: {id: {n: 40}}
  factors:
    cond: {levels: [a, b]}
model: {formula: "y ~ cond + (1 + cond | id)", family: gaussian}
truth: {Intercept: 0, condb: 0.4, sd_id__Intercept: 0.7, sd_id__condb: 0.4, sigma: 0.6}
fit: {engine: ml}
goals:
  power: {parameter: condb, excludes: 0}
"""
INTERCEPTS = {"model.formula": "y ~ cond + (1 | id)", "truth.sd_id__condb": None}


@pytest.fixture
def spec_with(tmp_path):
    return lambda changes: prestudy.load(write_study(tmp_path, PAIRS), changes).cells[0].spec


def rows_of(spec, reps):
    table = replicate(spec, range(1, reps + 1)).to_pandas().set_index("rep")
    return dict(list(table.groupby("parameter")))


def fit(data, formula, family="gaussian", **options):
    return prestudy.fit(data, formula, family, engine="ml", **options)


@pytest.mark.parametrize(("missing", "repeats"), [(0, 2), (0.6, 5)])
def test_a_study_that_lmer_refuses_is_refused_with_advice_that_runs(spec_with, missing, repeats):
    lost = {"design.missing": missing}
    with pytest.raises(prestudy.InputError) as refusal:
        spec_with(lost)
    message = str(refusal.value)
    assert "study.yaml:5: model.formula: (1 + cond | id) has at least as many effects" in message
    assert "Make the group terms (1 | id), with the present formula as truth.formula" in message
    assert f"set design.repeats to {repeats};" in message
    smaller = {
        "model.formula": "y ~ cond + (1 | id)",
        "truth.formula": "y ~ cond + (1 + cond | id)",
    }
    for advice in (smaller, {"design.repeats": repeats}, {"fit.engine": "laplace"}):
        assert "failed" not in set(rows_of(spec_with(lost | advice), 2)["condb"]["status"])


def test_an_earlier_scenario_with_the_same_design_does_not_vouch_for_a_later_one(spec_with):
    counts = {"model.family": "poisson", "truth.sigma": None}
    with pytest.raises(prestudy.InputError, match="lme4 refuses"):
        spec_with({"scenarios": {"counts": counts, "scores": {}}})


def test_a_pilot_that_lmer_refuses_is_refused(spec_with):
    data = simulate(spec_with({"fit.engine": "laplace"}), 1).data
    with pytest.raises(prestudy.InputError, match=r"Make the group terms \(1 \| id\), or use"):
        fit(data, "y ~ cond + (1 + cond | id)")
    assert fit(data, "y ~ cond + (1 + cond || id)").status == "ok"


def test_a_replication_fails_if_lmer_would_refuse_the_rows_that_are_left(spec_with):
    spec = spec_with({"design.repeats": 2, "design.missing": 0.52})
    rows, sets = rows_of(spec, 30)["condb"], [simulate(spec, rep).data for rep in range(1, 31)]
    refused = [len(data) <= 2 * data["id"].nunique() for data in sets]
    assert 0 < sum(refused) < 30
    assert list(rows["status"] == "failed") == refused
    (reason,) = set(rows["reason"][refused])
    assert "lme4 refuses" in reason
    assert rows["data_digest"].nunique() == 30


def test_a_replication_fails_if_a_single_level_is_left(spec_with):
    few = {
        "model.formula": "y ~ (1 | id)",
        "truth.condb": None,
        "goals.power.parameter": "Intercept",
    }
    spec = spec_with(
        INTERCEPTS | few | {"design.units.id.n": 2, "design.repeats": 3, "design.missing": 0.7}
    )
    rows = rows_of(spec, 40)["Intercept"]
    assert rows["reason"].str.contains("single level").any()


def test_a_drawn_offset_leaves_the_count_of_rows_as_it_is(spec_with):
    days = {"design.covariates.days": {"draw": "uniform(1, 2)", "per": "row"}}
    spec = spec_with(INTERCEPTS | days | {"model.formula": "y ~ cond + offset(days) + (1 | id)"})
    assert set(rows_of(spec, 5)["condb"]["status"]) == {"ok"}


def not_normal(family, sd, intercept):
    changes = INTERCEPTS | {"model.family": family, "truth.sigma": None, "truth.condb": 0.5}
    changes |= {"truth.sd_id__Intercept": sd, "truth.Intercept": intercept, "design.units.id.n": 30}
    thresholds = {"truth.Intercept[1]": -intercept, "truth.Intercept[2]": 1 - intercept}
    return changes | {
        "binomial": {"model.formula": "y | trials(trials) ~ cond + (1 | id)", "design.trials": 2},
        "negbinomial": {"truth.shape": 3},
        "cumulative": thresholds | {"truth.Intercept": None},
    }.get(family, {})


def test_fits_whose_sd_has_run_away_are_flagged_and_keep_their_numbers(spec_with):
    rows = rows_of(spec_with(not_normal("bernoulli", 2, -2)), 200)
    sds, slopes = rows["sd_id__Intercept"]["estimate"], rows["condb"]
    flagged = slopes["reason"].str.contains("an SD by 'id' has run away")
    assert flagged[sds > 6].all() and (sds > 10).sum() > 20
    assert not flagged[sds < 4].any() and (sds < 4).sum() > 100
    assert set(slopes["status"][flagged]) == {"flagged"}
    assert slopes["lower"][flagged].notna().all()


FAMILIES = ["bernoulli", "binomial", "poisson", "negbinomial", "cumulative"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_runaway_is_flagged_in_every_family(spec_with, family):
    sds = rows_of(spec_with(not_normal(family, 3, -4)), 60)["sd_id__Intercept"]
    assert set(sds["status"][sds["estimate"] > 7.5]) == {"flagged"}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_large_sd_among_well_measured_levels_is_not_flagged(spec_with, family):
    intercept = 5 if family in ("poisson", "negbinomial") else 0
    changes = not_normal(family, 4, intercept) | {"design.repeats": 25}
    sds = rows_of(spec_with(changes), 15)["sd_id__Intercept"]
    assert (sds["estimate"] > 4).any()
    assert set(sds["status"]) == {"ok"}


@pytest.mark.parametrize(("sd", "repeats", "status"), [(3, 40, "ok"), (30, 2, "flagged")])
@pytest.mark.parametrize("x", [(-1, 1), (0, 1e-3), (2020, 2021), (500, -500), ("a", "b")])
def test_a_slopes_runaway_does_not_depend_on_its_coding(x, sd, repeats, status):
    random = np.random.default_rng(3)
    level, side, _ = np.indices((30, 2, repeats)).reshape(3, -1)
    linear = random.normal(size=30)[level] + sd * random.normal(size=30)[level] * (2 * side - 1)
    y = (random.random(len(level)) < expit(linear)).astype(int)
    data = pd.DataFrame({"y": y, "x": np.array(x)[side], "id": level})
    found = fit(data, "y ~ x + (1 + x | id)", "bernoulli").fit
    assert (found.status, "run away" in found.reason) == (status, status == "flagged")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("intercept_sd", [0, 1])
def test_a_slope_on_calendar_years_is_that_on_years_since_the_start(seed, intercept_sd):
    random, (level, x, _) = np.random.default_rng(seed), np.indices((30, 5, 2)).reshape(3, -1)
    effects = random.normal(size=(30, 2)) * [intercept_sd, 3]
    y = effects[level, 0] + effects[level, 1] * x + random.normal(size=len(x))

    def from_year(start):
        data = pd.DataFrame({"y": y, "x": start + x, "id": level, "item": np.arange(len(x)) % 7})
        covariance = "cor_id__Intercept__x * sd_id__Intercept * sd_id__x"
        estimands = {"v": "sd_id__x^2", "at_start": f"{covariance} + {start} * sd_id__x^2"}
        found = fit(data, "y ~ x + (1 + x | id) + (1 | item)", estimands=estimands)
        assert found.status == "ok"
        rows = found.parameters.loc[["x", *estimands], ["estimate", "se"]].to_numpy()
        return rows / rows[:, 1:], rows[:, 1], found.fit.effects["id"].mean(axis=0) @ [1, start + 4]

    for calendar, since in zip(from_year(2020), from_year(0), strict=True):
        assert calendar == pytest.approx(since, rel=0.005, abs=0.005)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson", "cumulative"])
@pytest.mark.parametrize("groups", ["", " + (1 | id)"])
def test_an_interaction_with_calendar_years_is_that_with_years_since_the_start(family, groups):
    random, (level, x, _) = np.random.default_rng(1), np.indices((30, 4, 2)).reshape(3, -1)
    latent = random.normal(size=30)[level] + 0.3 * x * (level % 2) + random.logistic(size=len(x))
    y = {"gaussian": latent, "bernoulli": latent > 0}.get(family, 1 + np.digitize(latent, [-1, 1]))

    def from_year(start):
        data = pd.DataFrame({"y": 1.0 * y, "x": start + x, "id": level, "arm": level % 2})
        estimands = {"at_start": f"arm + {start} * `arm:x`", "mean": f"mean(arm=1, x={start})"}
        found = fit(data, f"y ~ arm * x{groups}", family, estimands=estimands)
        assert found.status == "ok"
        return found.parameters.loc[["arm:x", *estimands], ["estimate", "se"]].to_numpy()

    assert from_year(2020) == pytest.approx(from_year(0), rel=0.005, abs=0.002)


def variance(name):
    return f"sd_{name}__Intercept^2"


@pytest.mark.parametrize("scale", [1, 1e-5, 1e6])
@pytest.mark.parametrize("spread", [0.2, 3])
def test_variances_have_the_errors_of_the_analysis_of_variance_also_at_zero(scale, spread):
    schools, classes, pupils = 12, 2, 5
    random = np.random.default_rng(4)
    y = random.normal(size=(schools, classes, pupils)) + random.normal(size=(schools, classes, 1))
    y = scale * (y + (spread - 1) * y.mean(axis=(1, 2), keepdims=True))
    school, room, _ = np.indices(y.shape).reshape(3, -1)
    data = pd.DataFrame({"y": y.ravel(), "school": school, "room": school * classes + room})
    estimands = {
        "between": variance("school"),
        "total": f"{variance('school')} + {variance('room')} + sigma^2",
        "bare": "sd_school__Intercept",
        "sum": "sd_school__Intercept + sigma",
    }
    table = fit(data, "y ~ (1 | school) + (1 | room)", estimands=estimands).parameters
    _, sd_room, sd_school, sigma = table["estimate"][:4]
    assert (sd_school == 0) == (spread < 1) and sd_room > 0

    # Of the mean squares for schools, classes and pupils.
    squares = sigma**2 + pupils * sd_room**2 * np.array([1, 1, 0])
    squares[0] += classes * pupils * sd_school**2
    freedom = np.array([schools - 1, schools * (classes - 1), schools * classes * (pupils - 1)])
    between = np.array([1, -1, 0]) / (classes * pupils)
    total = between + np.array([0, 1, pupils - 1]) / pupils
    for name, weights in (("between", between), ("total", total)):
        expected = np.sqrt(weights**2 @ (2 * squares**2 / freedom))
        assert table.loc[name, "se"] == pytest.approx(expected, rel=0.005)
    missing = table.loc[["bare", "sum"], ["se", "lower", "upper"]].isna()
    assert (missing == (sd_school == 0)).all(axis=None)


def test_at_a_correlation_of_one_a_slopes_variance_has_the_error_of_the_analysis_of_variance():
    people, repeats, random = 25, 3, np.random.default_rng(5)
    noise = random.normal(size=(people, 2, repeats))
    effects = random.normal(size=(people, 1, 1)) * np.array([[1], [2]])
    y = effects + noise - 0.8 * noise.mean(axis=2, keepdims=True)
    person, x, _ = np.indices(y.shape).reshape(3, -1)
    data = pd.DataFrame({"y": y.ravel(), "x": x, "id": person})
    table = fit(data, "y ~ x + (1 + x | id)", estimands={"v": "sd_id__x^2"}).parameters
    assert table.loc["cor_id__Intercept__x", "estimate"] == pytest.approx(1)
    error = 2 * table.loc["sigma", "estimate"] ** 2 / repeats
    differences = table.loc["v", "estimate"] + error
    expected = 2 * differences**2 / (people - 1) + 2 * error**2 / (2 * people * (repeats - 1))
    assert table.loc["v", "se"] ** 2 == pytest.approx(expected, rel=0.01)


def test_a_standardised_effect_keeps_its_power_and_coverage_in_singular_fits(spec_with):
    truth = {"Intercept": 0, "condb": 0.5, "sd_id__Intercept": 1, "sd_id__condb": 0.2, "sigma": 1}
    estimands = {"d": f"condb / sqrt({variance('id')} + sigma^2)"}
    changes = {"design.units.id.n": 80, "design.repeats": 3, "truth": truth, "estimands": estimands}
    d = rows_of(spec_with(changes), 1000)["d"]
    assert d["singular"].mean() > 0.3
    assert d["lower"].notna().all()
    assert (d["lower"] > 0).mean() > 0.99
    own = d[d["singular"]]
    covered = (own["lower"] < own["truth"]) & (own["truth"] < own["upper"])
    assert_near(covered.mean(), 0.95, np.sqrt(0.95 * 0.05 / len(own)))


def test_a_binary_variance_of_zero_has_the_error_of_its_expected_information():
    # Every level has the same share, and so less spread than chance gives.
    levels, rows, share = 200, 20, 0.5
    data = pd.DataFrame({"y": np.arange(levels * rows) % 2, "id": np.arange(levels * rows) // rows})
    estimands = {"v": variance("id")}
    row = fit(data, "y ~ (1 | id)", "bernoulli", estimands=estimands).parameters.loc["v"]
    expected = np.sqrt(2 / levels) / (rows * share * (1 - share))
    assert (row["estimate"], row["se"]) == pytest.approx((0, expected), rel=0.01)


def test_variances_that_the_rows_cannot_tell_apart_get_no_interval_in_a_singular_fit(spec_with):
    changes = {"model.formula": "y ~ cond + (1 + cond || id)", "design.factors.cond.coding": "sum"}
    truth = {"Intercept": 0, "cond1": 0, "sd_id__Intercept": 1, "sd_id__cond1": 0.4, "sigma": 1}
    data = simulate(spec_with(changes | {"truth": truth, "goals.power.parameter": "cond1"}), 1).data
    data = data.assign(x=2 * data["cond"].cat.codes - 1, site=data["id"] % 4)
    data["y"] -= data.groupby("site")["y"].transform("mean")
    found = fit(data, "y ~ x + (1 + x || id) + (1 | site)", estimands={"v": variance("id")})
    assert found.fit.singular
    assert np.isnan(found.parameters.loc["v", "se"])
