"""Under `truth.formula`, the stated truth is what the fit estimates."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit
from support import assert_near, write_study

from prestudy import load
from prestudy.runner.replicate import replicate
from prestudy.simulation.exactness import exact_among
from prestudy.simulation.response import simulate
from prestudy.simulation.translation import Translation

DIFFERENCE = "mean(arm=b) - mean(arm=a)"
DESIGN = {
    "units": {"site": {"n": 8}, "pid": {"n": 48, "in": "site"}},
    "factors": {
        "arm": {"levels": ["a", "b"], "between": "pid"},
        "sex": {"levels": ["f", "m"], "between": "pid", "allocation": [3, 1]},
        "dose": {"values": [0, 1, 4], "between": "pid"},
        "t": {"values": [0, 1]},
    },
    "covariates": {
        "x": {"draw": "normal(2, 1)", "per": "pid"},
        "z": {"draw": "gamma(2, 2)", "per": "row"},
        "w": {"draw": "bernoulli(0.2)", "per": "row"},
    },
}
SEX = {"formula": "y ~ arm * sex", "armb": 0.5, "sexm": 2, "armb:sexm": -1.5}
X = {"formula": "y ~ arm * x", "armb": -1, "x": 0.6, "armb:x": 0.5}
SKEWED = {"formula": "y ~ arm * w + z", "armb": 0.5, "w": 1, "z": 0.4, "armb:w": 1}
DOSE = {"formula": "y ~ arm * dose", "armb": 0.5, "dose": 0.3, "armb:dose": -0.4}
TIME = {"formula": "y ~ arm * t + (1 | pid)", "armb": 0.5, "t": 1, "armb:t": 1}
CLUSTERED = {"formula": "y ~ arm + (1 | pid)", "armb": 1, "sd_pid__Intercept": 1.2}
TIME["sd_pid__Intercept"] = 1
SLOPES = {"formula": "y ~ t + (1 + t | pid)", "t": 1, "sd_pid__Intercept": 1, "sd_pid__t": 1}
OWN = {
    "gaussian": {"Intercept": -1, "sigma": 1},
    "lognormal": {"Intercept": -1, "sigma": 0.5},
    "bernoulli": {"Intercept": -1},
    "poisson": {"Intercept": -1},
    "negbinomial": {"Intercept": -1, "shape": 2},
    "cumulative": {"Intercept[1]": 0, "Intercept[2]": 1, "Intercept[3]": 2.5},
}
PROBITS = ("bernoulli probit", "cumulative probit")
STUDENT = {"Intercept": -1, "sigma": 1, "nu": 4}
DROPOUT = {"design.dropout": {"unit": "pid", "along": "t", "cumulative": [0, 0.5]}}


def spec_of(tmp_path, family, fitted, truth, changes=None):
    family, _, link = family.partition(" ")
    study = {
        "design": DESIGN,
        "model": {"formula": f"y ~ {fitted}", "family": family, "link": link or None},
        "truth": OWN.get(family, STUDENT) | truth,
        "fit": {"engine": "ml"},
        "estimands": {"dm": DIFFERENCE if "arm" in fitted else "mean(t=1) - mean(t=0)"},
    }
    return load(write_study(tmp_path, study), changes or {}).cells[0].spec


OMITTED = {"formula": "y ~ arm * sex + arm * x", "armb": -1.25, "sexm": 1, "armb:sexm": 1}
OMITTED |= {"x": 0.5, "armb:x": 0.5}


@pytest.mark.parametrize("fitted", ["arm", "arm + x", "arm + sex", "arm + x + (1 | pid)"])
@pytest.mark.parametrize("size", [48, "poisson(20)"])
def test_a_coefficient_and_its_contrast_have_one_truth(tmp_path, fitted, size):
    spec = spec_of(tmp_path, "gaussian", fitted, OMITTED, {"design.units.pid.n": size})
    for rep in (1, 2):
        truth = simulate(spec, rep).truth
        assert truth["armb"] == truth["dm"] == 0


def test_their_intervals_cover_it(tmp_path):
    spec = spec_of(tmp_path, "gaussian", "arm", OMITTED, {"design.factors.t": None})
    fits = replicate(spec, range(1, 601)).to_pandas()
    covered = (fits["lower"] <= fits["truth"]) & (fits["truth"] <= fits["upper"])
    # At least: `sex` is balanced by design, yet its variance widens the intervals.
    assert covered.groupby(fits["parameter"]).mean()[["armb", "dm"]].min() > 0.95 - 0.04


@pytest.mark.parametrize(
    ("family", "fitted", "truth"),
    [
        *((family, "arm", truth) for family in OWN for truth in (SEX, SKEWED, CLUSTERED)),
        *((family, "arm + x", X) for family in ("gaussian", "bernoulli", "poisson", "cumulative")),
        *((family, "arm", SEX) for family in PROBITS),
        ("student", "arm", X),
        ("student", "t + (1 | pid)", SLOPES),
        ("bernoulli", "arm", DOSE),
        ("poisson", "arm + dose", DOSE),
        ("gaussian", "arm + (1 | pid)", TIME),
        ("gaussian", "arm + (1 | pid)", SEX),
        ("gaussian", "t + (1 | pid)", SLOPES),
    ],
)
def test_an_exact_truth_is_the_mean_of_large_samples_estimates(tmp_path, family, fitted, truth):
    spec = spec_of(tmp_path, family, fitted, truth, {"design.units.pid.n": 240})
    fits = replicate(spec, range(1, 41)).to_pandas()
    exact = exact_among(spec, [*spec.parameters, "dm"])
    assert {"dm", "armb" if "arm" in fitted else "t"} <= exact
    for name in exact:
        own = fits[fits["parameter"] == name]
        assert_near(own["estimate"].mean(), own["truth"].mean(), own["estimate"].sem(), name)


def test_a_logit_fit_averages_over_what_it_omits_on_the_scale_of_probabilities(tmp_path):
    truth = simulate(spec_of(tmp_path, "bernoulli", "arm", SEX), 1).truth
    a, b = expit([[-1, 1], [-0.5, 0]]) @ [0.75, 0.25]
    assert (truth["armb"], truth["dm"]) == pytest.approx((logit(b) - logit(a), b - a))
    truth = simulate(spec_of(tmp_path, "bernoulli", "arm", X), 1).truth
    a, b = stats.norm(0.2, 0.6).expect(expit), stats.norm(0.2, 1.1).expect(expit)
    assert truth["dm"] == pytest.approx(b - a, abs=1e-4)


@pytest.mark.parametrize("family", PROBITS)
def test_omitted_normal_variance_shrinks_a_probit_fit_by_the_latent_sd(tmp_path, family):
    spec = spec_of(tmp_path, family, "arm", CLUSTERED)
    expected = {name: spec.truth[name] / np.hypot(1, 1.2) for name in spec.parameters}
    assert Translation(spec)(spec.typical_truth) == pytest.approx(expected)


SKEWED_ALIKE = SKEWED | {"armb:w": 0}


@pytest.mark.parametrize(
    ("family", "fitted", "truth", "empty"),
    [
        ("student", "arm + x + (1 | pid)", CLUSTERED, ""),
        ("student", "arm", CLUSTERED, "sigma nu"),
        ("student", "arm", X, "sigma nu"),
        ("student", "arm", SKEWED_ALIKE, "Intercept sigma nu dm"),
        (
            "student",
            "arm",
            X | {"formula": "y ~ arm * x + z", "z": 2},
            "Intercept armb sigma nu dm",
        ),
        ("student", "arm", SKEWED, "Intercept armb sigma nu dm"),
        ("negbinomial", "arm + x + (1 | pid)", CLUSTERED, ""),
        ("negbinomial", "arm", CLUSTERED, "shape"),
    ],
)
def test_a_truth_that_does_not_translate_is_empty(tmp_path, family, fitted, truth, empty):
    found = simulate(spec_of(tmp_path, family, fitted, truth), 1).truth
    assert [name for name, value in found.items() if np.isnan(value)] == empty.split()


def test_a_family_that_declares_no_limit_gets_no_truth(tmp_path):
    spec = spec_of(tmp_path, "poisson", "arm", SEX)
    vars(spec)["fitted"] = replace(spec.fitted, family=replace(spec.fitted.family, variance=None))
    assert np.isnan(list(Translation(spec)(spec.typical_truth).values())).all()
    assert not exact_among(spec, spec.parameters)


@pytest.mark.parametrize("family", [*OWN, *PROBITS])
def test_no_effect_stays_exactly_none(tmp_path, family):
    truth = simulate(spec_of(tmp_path, family, "arm", SKEWED | {"armb": 0, "armb:w": 0}), 1).truth
    assert truth["armb"] == truth["dm"] == 0


@pytest.mark.parametrize(
    ("draw", "mean"), [("normal(10, 2.6)", 10), ("lognormal(0, 1)", np.e**0.5)]
)
def test_an_omitted_exposure_joins_the_intercept(tmp_path, draw, mean):
    truth = {"formula": "y ~ arm + offset(log(x))", "armb": 1}
    spec = spec_of(tmp_path, "poisson", "arm", truth, {"design.covariates.x.draw": draw})
    found = Translation(spec)(spec.typical_truth)
    assert (found["Intercept"], found["armb"]) == pytest.approx((np.log(mean) - 1, 1), abs=1e-3)


def test_translated_thirds_cancel(tmp_path):
    truth = {"formula": "y ~ arm * dose", "armb": "2/3", "dose": 0, "armb:dose": "-1/6"}
    changes = {"estimands.dm": "mean(arm=b, dose=4) - mean(arm=a, dose=4)"}
    found = simulate(spec_of(tmp_path, "gaussian", "dose * arm", truth, changes), 1).truth
    assert round(found["dm"], 12) == 0


def test_omitted_variance_goes_where_the_fit_puts_it(tmp_path):
    truth = {"formula": "y ~ arm + x + z + (1 | site)", "armb": 1, "x": 3, "z": 4}
    changes = {"estimands.d": f"({DIFFERENCE}) / sqrt(sigma^2 + sd_pid__Intercept^2)"}
    spec = spec_of(
        tmp_path, "gaussian", "arm + (1 | pid)", truth | {"sd_site__Intercept": 4}, changes
    )
    found = simulate(spec, 1).truth
    assert (found["sd_pid__Intercept"], found["sigma"]) == pytest.approx((5, 3))
    assert found["d"] == pytest.approx(1 / np.sqrt(34))


def test_drawn_truths_are_translated_draw_by_draw(tmp_path):
    drawn = SEX | {"armb": "normal(0, 1)", "armb:sexm": "normal(0, 2)"}
    spec, whole = (spec_of(tmp_path, "gaussian", own, drawn) for own in ("arm", "arm * sex"))
    for rep in (1, 2):
        truth, values = simulate(spec, rep).truth, simulate(whole, rep).truth
        expected = values["armb"] + values["armb:sexm"] / 4
        assert (truth["armb"], truth["dm"]) == pytest.approx((expected, expected))


def test_many_covariates_are_averaged_over_too(tmp_path):
    names = [f"x{at}" for at in range(20)]
    changes = {"design.covariates": {n: {"draw": "exponential(0.5)", "per": "row"} for n in names}}
    truth = {"formula": f"y ~ arm * x0 + {' + '.join(names)}", "armb": 1, "armb:x0": 1}
    spec = spec_of(tmp_path, "gaussian", "arm + x0", truth | dict.fromkeys(names, 1), changes)
    found = simulate(spec, 1).truth
    assert (found["armb"], found["x0"], found["sigma"]) == pytest.approx((3, 1.5, np.sqrt(78)))


@pytest.mark.parametrize(
    ("family", "fitted", "truth", "changes", "exact"),
    [
        ("bernoulli", "arm + x + (1 | pid)", CLUSTERED, DROPOUT, "all"),
        ("bernoulli", "t + (1 | pid)", SLOPES | {"sd_pid__t": 0}, {}, "all"),
        ("bernoulli", "t + (1 + t || pid)", SLOPES, {}, "all"),
        ("bernoulli", "t + (1 + t || pid)", SLOPES | {"cor_pid__Intercept__t": 0.5}, {}, ""),
        ("bernoulli", "t + (1 | pid)", SLOPES, {}, ""),
        ("bernoulli", "t + (1 | pid)", SLOPES | {"sd_pid__t": "normal(0, 1)"}, {}, ""),
        ("bernoulli", "arm + (1 | pid)", TIME, {}, ""),
        ("student", "arm + x + (1 | pid)", CLUSTERED, {}, "all"),
        ("student", "t + (1 | pid)", SLOPES, DROPOUT, "Intercept t dm"),
        ("student", "arm", SKEWED_ALIKE, {}, "armb"),
        ("student", "arm + (1 | pid)", TIME, {}, ""),
        ("negbinomial", "arm", SEX, {}, "Intercept armb dm"),
        ("negbinomial", "arm + dose", DOSE, {}, ""),
        ("gaussian", "t + (1 | pid)", SLOPES, DROPOUT, "Intercept t dm"),
        ("lognormal", "t + (1 | pid)", SLOPES, {}, "Intercept t"),
        ("gaussian", "arm", TIME, DROPOUT, ""),
        ("gaussian", "arm", X, {"design.covariates.x.draw": "cauchy(0, 1)"}, ""),
        # The mean count is infinite.
        ("poisson", "arm", X, {"design.covariates.x.draw": "lognormal(0, 0.7)"}, ""),
        # The arms differ at t = 0, so the slopes within and between people disagree.
        ("gaussian", "t + t:arm + (1 | pid)", TIME, {}, ""),
    ],
)
def test_which_truths_are_exact(tmp_path, family, fitted, truth, changes, exact):
    spec = spec_of(tmp_path, family, fitted, truth, changes)
    names = [*spec.parameters, "dm"]
    expected = names if exact == "all" else exact.split()
    assert exact_among(spec, names) == set(expected)
