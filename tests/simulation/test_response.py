import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from support import ROOT, SMALL_STUDY, assert_near, write_study

from prestudy import load
from prestudy.simulation.response import simulate


def spec_of(tmp_path, changes):
    return load(write_study(tmp_path, SMALL_STUDY), {"goals": None, **changes}).cells[0].spec


def assert_mean(values, truth, label=""):
    values = np.asarray(values, dtype=float)
    assert_near(values.mean(axis=0), truth, values.std(axis=0) / np.sqrt(len(values)), label)


def test_crossed_gaussian_moments_are_the_truths(tmp_path):
    spec = spec_of(
        tmp_path,
        {
            "grid.people": [2],
            "design": {
                "units": {"id": {"n": "people"}, "item": {"n": 2}},
                "factors": {"t": {"values": [0, 1]}},
            },
            "model.formula": "y ~ t + (1 + t | id) + (1 | item)",
            "truth": {
                "Intercept": 3,
                "t": -1,
                "sd_id__Intercept": 2,
                "sd_id__t": 1.5,
                "cor_id__Intercept__t": -0.6,
                "sd_item__Intercept": 1.2,
                "sigma": 0.7,
            },
        },
    )
    responses = np.array([simulate(spec, rep).data["y"] for rep in range(1, 1501)])
    person, item, t = simulate(spec, 1).data[["id", "item", "t"]].to_numpy().T
    by_person = 4 - 0.6 * 2 * 1.5 * np.add.outer(t, t) + 1.5**2 * np.outer(t, t)
    covariance = np.equal.outer(person, person) * by_person + np.equal.outer(item, item) * 1.2**2
    errors = responses - (3 - t)
    assert_mean(errors, 0)
    assert_mean(errors[:, :, None] * errors[:, None, :], covariance + 0.7**2 * np.eye(8))


def test_embodied_accuracy_is_the_integral_over_people_items_and_scores():
    spec = load(ROOT / "config" / "config.yaml").cell({"subj_n": 100, "b1": 0.87}).spec
    shares = [simulate(spec, rep).data.groupby("group")["correct"].mean() for rep in range(1, 401)]
    control = 0.31**2 + 1.03**2 + 1.24**2
    treated = control + 0.19**2 - 2 * 0.11 * 1.24 * 0.19
    expected = [
        stats.norm(m, np.sqrt(v)).expect(expit) for m, v in [(-0.17, control), (0.7, treated)]
    ]
    assert_mean(shares, expected)
    assert simulate(spec, 1).truth["delta_p"] == pytest.approx(expit(0.7) - expit(-0.17))


ORDINAL = np.diff([0, *expit(np.array([-1, 0.5, 2]) - 0.8), 1])


@pytest.mark.parametrize(
    ("family", "truth", "expected"),
    [
        ("bernoulli", {}, stats.bernoulli(expit(0.8))),
        ("binomial", {}, stats.binom(12, expit(0.8))),
        ("gaussian", {"sigma": 2}, stats.norm(0.8, 2)),
        ("lognormal", {"sigma": 0.4}, stats.lognorm(0.4, scale=np.exp(0.8))),
        ("poisson", {}, stats.poisson(np.exp(0.8))),
        ("negbinomial", {"shape": 1.5}, stats.nbinom(1.5, 1.5 / (1.5 + np.exp(0.8)))),
        (
            "cumulative",
            {"Intercept[1]": -1, "Intercept[2]": 0.5, "Intercept[3]": 2},
            stats.rv_discrete(values=([1, 2, 3, 4], ORDINAL)),
        ),
    ],
)
def test_each_family_has_its_mean_and_variance(tmp_path, family, truth, expected):
    is_binomial = family == "binomial"
    spec = spec_of(
        tmp_path,
        {
            "grid.people": [20_000],
            **({"design.trials": 12} if is_binomial else {}),
            "model": {"formula": f"y{' | trials(trials)' * is_binomial} ~ arm", "family": family},
            "truth": {"armtreated": 0.8}
            | ({} if family == "cumulative" else {"Intercept": 0})
            | truth,
            "estimands.typical": "mean(arm=treated)",
        },
    )
    replication = simulate(spec, 1)
    treated = replication.data.query("arm == 'treated'")["y"]
    assert_mean(treated, expected.mean())
    assert_mean((treated - expected.mean()) ** 2, expected.var())
    assert replication.truth["typical"] == pytest.approx(
        expected.mean() / (12 if is_binomial else 1)
    )


def test_an_offset_multiplies_the_rate(tmp_path):
    changes = {
        "grid.people": [5000],
        "design.factors.days": {"values": [1, 7]},
        "model": {"formula": "y ~ offset(log(days))", "family": "poisson"},
        "truth": {"Intercept": 0.5},
    }
    data = simulate(spec_of(tmp_path, changes), 1).data
    for days in (1, 7):
        assert_mean(data["y"][data["days"] == days], days * np.exp(0.5))


def test_cells_share_their_random_numbers(tmp_path):
    base = simulate(spec_of(tmp_path, {}), 3).data
    larger = {"grid.people": [20], "truth.armtreated": 5, "model.priors.b": "flat"}
    other = simulate(spec_of(tmp_path, larger), 3).data[: len(base)]
    np.testing.assert_allclose(other["y"] - base["y"], 3 * (base["arm"] == "treated"), atol=1e-12)
    assert (simulate(spec_of(tmp_path, {}), 4).data["y"] != base["y"]).all()
    assert (simulate(spec_of(tmp_path, {"seed": 8}), 3).data["y"] != base["y"]).all()


def test_drawn_truths_are_truncated_to_their_range(tmp_path):
    spec = spec_of(
        tmp_path, {"truth.armtreated": "normal(2, 3)", "truth.sd_id__Intercept": "normal(0.5, 1)"}
    )
    truths = [simulate(spec, rep).truth for rep in range(1, 401)]
    for name, expected in [
        ("armtreated", stats.norm(2, 3)),
        ("sd_id__Intercept", stats.truncnorm(-0.5, np.inf, loc=0.5)),
    ]:
        assert stats.kstest([truth[name] for truth in truths], expected.cdf).pvalue > 1e-5


def test_drawn_thresholds_stay_in_order(tmp_path):
    drawn = {f"Intercept[{number}]": "normal(0, 1)" for number in (1, 2)}
    spec = spec_of(
        tmp_path,
        {"model.family": "cumulative", "truth": drawn | {"armtreated": 0, "sd_id__Intercept": 1}},
    )
    truths = [simulate(spec, rep).truth for rep in range(1, 30)]
    assert all(truth["Intercept[1]"] < truth["Intercept[2]"] for truth in truths)


def test_another_formula_can_generate_the_data(tmp_path):
    changes = {
        "design.covariates.x": {"draw": "normal(0, 1)", "per": "row"},
        "model.formula": "y ~ arm + x + (1 | id)",
        "truth": {"formula": "y ~ arm", "Intercept": 1, "armtreated": 2, "sigma": 1e-9},
    }
    replication = simulate(spec_of(tmp_path, changes), 1)
    np.testing.assert_allclose(
        replication.data["y"], 1 + 2 * (replication.data["arm"] == "treated")
    )
    assert replication.truth == {
        "Intercept": 1,
        "armtreated": 2,
        "x": 0,
        "sd_id__Intercept": 0,
        "sigma": 1e-9,
    }


CELLS = {"Intercept": 10, "armtreated": 0.5, "tpost": 2, "tpost:armtreated": 1}


@pytest.mark.parametrize(
    ("generating", "given", "fitted", "expected"),
    [
        ("t * arm", CELLS, "arm * t", {"armtreated:tpost": 1, "armtreated": 0.5}),
        ("t * arm", CELLS, "arm + t", {"armtreated": 1, "tpost": 2.5}),
        (
            "0 + arm",
            {"armcontrol": 10, "armtreated": 10.5},
            "arm",
            {"Intercept": 10, "armtreated": 0.5},
        ),
        (
            "(1 | site) + (1 | id)",
            {"Intercept": 0, "sd_site__Intercept": 2, "sd_id__Intercept": 3},
            "(1 | site/id)",
            {"sd_site__Intercept": 2, "sd_site:id__Intercept": 3},
        ),
        (
            "(0 + t || id)",
            {"Intercept": 0, "sd_id__tpre": 3, "sd_id__tpost": 4},
            "(1 + t | id)",
            {"sd_id__Intercept": 3, "sd_id__tpost": 5, "cor_id__Intercept__tpost": -0.6},
        ),
    ],
)
def test_true_values_are_translated_to_the_fitted_model(
    tmp_path, generating, given, fitted, expected
):
    changes = {
        "design.units": {"site": {"n": 2}, "id": {"n": "people", "in": "site"}},
        "design.factors.t": {"levels": ["pre", "post"]},
        "model": {"formula": f"y ~ {fitted}", "family": "gaussian"},
        "truth": {"formula": f"y ~ {generating}", "sigma": 1, **given},
        "estimands.twice": f"2 * `{next(iter(expected))}`",
    }
    truth = simulate(spec_of(tmp_path, changes), 1).truth
    assert {name: truth[name] for name in expected} == expected
    assert truth["twice"] == 2 * next(iter(expected.values()))
