"""From a question to its size and its sentence, where a plain count of successes would mislead."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from support import ROOT, assert_near, call, tables_of, write_study

import prestudy
from prestudy.report.answers import answer_lines, false_positive_lines, power_lines
from prestudy.report.cautions import caution_lines, liberal_lines, study_lines
from prestudy.report.draw import _view
from prestudy.report.power_curves import power_curves
from prestudy.store.folder import ResultsFolder
from prestudy.store.manifest import Manifest

pytestmark = pytest.mark.usefixtures("program")

ARM = {"levels": ["a", "b"], "between": "p"}
T_TEST = {
    "reps": 1000,
    "grid": {"people": [80, 120, 180]},
    "design": {"units": {"p": {"n": "people"}}, "factors": {"arm": ARM}},
    "model": {"formula": "y ~ arm", "family": "gaussian"},
    "truth": {"Intercept": 0, "armb": 0.5, "sigma": 1},
    "fit": {"engine": "ml"},
    "goals": {"power": {"parameter": "armb", "excludes": 0}},
    "solve": [{"goal": "power", "target": 0.8, "axis": "people"}],
}
FEW_CLINICS = {
    "grid": {"people": [4, 6, 10, 100]},
    "design.units.patient": {"n": 100, "in": "p"},
    "model": {"formula": "y ~ arm + (1 | p)", "family": "bernoulli"},
    "truth": {"Intercept": -0.5, "armb": 1, "sd_p__Intercept": 0.5},
    "reps": 400,
}
BY_MEANS = {"estimands.gain": "mean(arm=b) - mean(arm=a)", "goals.power.parameter": "gain"}
OPPOSITE = {"truth.Intercept": -2, "truth.armb": 4}
STUDENT = {"model.family": "student", "truth.nu": 4}
BAYESIAN = {"fit": {"engine": "laplace", "audit": 0}, "reps": 60}


def run(folder, changes=(), study=T_TEST):
    return tables_of(prestudy.load(write_study(folder, study), dict(changes)), folder)


def said(results, axes=("people",)):
    power, solved = results.power, results.solved
    answers = [] if solved is None else answer_lines(solved, axes, {})
    return [*liberal_lines(power, solved, axes), *answers, *caution_lines(power, solved, axes)]


def assert_solved(row, truth):
    assert row["status"] == "ok"
    assert_near(row["value"], truth, (row["upper"] - row["lower"]) / 3.92)


def test_another_factors_allocation_changes_neither_the_arms_nor_the_rounding(tmp_path):
    age = {"levels": ["young", "old"], "between": "p", "allocation": [37, 63]}
    changes = {"design.factors": {"age": age, "arm": ARM}, "model.formula": "y ~ age + arm"}
    results = run(tmp_path, changes | {"truth.ageold": 0, "reps": 3000})
    assert_near(results.power["probability"][1], 0.775, results.power["mcse"][1])
    assert_solved(results.solved.iloc[0], 128)
    assert said(results) == [said(results)[0]]


def test_no_size_is_recommended_on_a_test_that_is_too_liberal(tmp_path):
    results = run(tmp_path, FEW_CLINICS)
    row, first = results.solved.iloc[0], said(results)[0]
    assert (row["status"], np.isnan(row["value"]), row["coverage"] < 0.9) == ("too_liberal", 1, 1)
    assert first.startswith("The test is too liberal") and "At people = 100" in first
    assert "It takes" not in " ".join(said(results))

    without = run(tmp_path, FEW_CLINICS | {"solve": None})
    assert "too liberal at people=4" in said(without)[0]
    assert "people = 10," not in power_lines(without.power, ["people"], "people")[0]


def test_too_few_replications_to_clear_a_test_on_few_groups_ask_for_more(tmp_path):
    changes = FEW_CLINICS | {"reps": 100, "grid": {"people": [6, 12, 24]}}
    for seed in range(1, 5):
        first = said(run(tmp_path, changes | {"seed": seed}))[0]
        assert "is too liberal" in first or "may be too liberal" in first


def test_a_wald_test_on_few_student_rows_is_in_doubt_too(tmp_path):
    few = {"reps": 60, "grid.people": [24, 48], "truth.armb": 1.2}
    assert "too liberal" in said(run(tmp_path, STUDENT | few))[0]


def test_an_empty_truth_has_no_sign_errors_to_count(tmp_path):
    skewed = {"truth.formula": "y ~ arm * x", "truth.x": 0, "truth.armb:x": 1, "reps": 20}
    skewed["design.covariates"] = {"x": {"draw": "exponential(1)", "per": "p"}}
    power = run(tmp_path, STUDENT | skewed).power
    assert power["probability"].min() > 0.5
    assert power[["type_s", "type_m"]].isna().all(axis=None)


def test_a_test_that_is_too_liberal_only_without_the_effect_recommends_no_size(tmp_path):
    changes = {"model.priors": {"b": "normal(0.3, 0.155)"}, "truth.armb": "d", "reps": 150}
    results = run(tmp_path, BAYESIAN | changes | {"grid": {"people": [60, 200], "d": [0, 0.3]}})
    assert results.power["too_liberal"].tolist() == [True, False] * 2
    assert results.solved["status"][1] == "too_liberal"


@pytest.mark.parametrize(
    ("text", "goal"), [("exp(armb)", "above"), ("100 * (2 - exp(armb))", "below")]
)
def test_an_odds_ratio_has_the_power_of_its_log(tmp_path, text, goal):
    changes = {"model.family": "bernoulli", "truth": {"Intercept": 0, "armb": 0.9}, "reps": 200}
    changes["goals.power"] = {"parameter": "armb", "above": 0}
    changes["goals.ratio"] = {"parameter": "ratio", goal: 1 if goal == "above" else 100}
    power = run(tmp_path, changes | {"estimands.ratio": text}).power
    assert power["probability"][::2].tolist() == power["probability"][1::2].tolist()


def test_a_later_run_does_not_change_an_earlier_ones_results(tmp_path):
    first, second = (run(tmp_path, {"truth.armb": d, "reps": 50}) for d in (0.1, 1.5))
    assert first.power["probability"].max() < 0.5 < second.power["probability"].min()
    with pytest.raises(prestudy.RunError, match="a later run has replaced"):
        _ = first.estimates


def test_a_model_that_omits_the_clusters_is_too_liberal(tmp_path):
    omitted = {"model.formula": "y ~ arm", "truth.formula": "y ~ arm + (1 | p)", "reps": 100}
    results = run(tmp_path, FEW_CLINICS | omitted)
    assert results.solved["status"][0] == "too_liberal"
    assert "truth.formula" in results.solved["advice"][0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model.priors": {"b": "normal(0, 1)"}}, None),
        ({"model.priors": {"b": "normal(0, 0.15)"}}, "the true armb lies far out"),
        ({"model.priors": {"b": "normal(0.5, 0.2)"}}, "narrows the posterior of armb"),
        ({"model.priors": {"b": "cauchy(0, 0.03)"}}, "the posterior of armb"),
        ({"model.priors": {"b": "normal(0.5, 0.2)"}} | BY_MEANS, "the posterior of gain"),
        ({"model.priors": {"b": "normal(0, 1)"}} | BY_MEANS, None),
        ({"model.priors": {"Intercept": "normal(0, 0.1)"}, "truth.Intercept": 2}, "true Intercept"),
        # The prior is for the mean of both arms, which is 0 here.
        ({"model.priors": {"Intercept": "normal(0, 0.01)"}} | OPPOSITE, None),
        # Far out, but to no harm of the arms' difference.
        ({"model.priors": {"Intercept": "normal(0, 0.05)"}}, None),
        ({"model.priors": {"sigma": "normal(0, 0.1)"}}, "the true sigma lies far out"),
        # Nearly normal data have a nu that no estimate reaches, and that harms nothing.
        (STUDENT | {"truth.nu": 200}, None),
    ],
)
def test_the_answer_says_when_a_prior_sets_it(tmp_path, changes, words):
    lines = said(run(tmp_path, BAYESIAN | changes | {"grid.people": [80, 180]}))
    assert [words in line for line in lines if "sets the answer" in line] == [True] * bool(words)


def test_the_starter_study_can_be_put_on_any_scale(tmp_path):
    starter = ROOT / "config" / "examples" / "starter.yaml"
    plain = BAYESIAN | {"grid": {"people": [160], "effect": [4]}, "solve": None}
    larger = {"truth.armtreated": "25 * effect", "truth.sigma": 150}
    larger |= {"truth.sd_person__Intercept": 200}
    found = [tables_of(prestudy.load(starter, plain | own), tmp_path).power for own in ({}, larger)]
    assert found[0]["probability"][0] == pytest.approx(found[1]["probability"][0], abs=0.05)


def test_a_curve_that_turns_gives_the_range_that_is_enough(tmp_path):
    changes = {"grid": {"d": [-0.8, -0.4, 0, 0.4, 0.8]}, "design.units.p.n": 120, "truth.armb": "d"}
    changes["goals.same"] = {"parameter": "armb", "inside": [-0.6, 0.6], "level": 0.9}
    changes["solve"] = [{"goal": name, "target": 0.8, "axis": "d"} for name in ("power", "same")]
    results, se = run(tmp_path, changes), np.sqrt(4 / 120)

    def detects(d):
        return stats.nct.sf(stats.t.ppf(0.975, 118), 118, d / se)

    def is_same(d):
        return (
            stats.nct.sf(stats.t.ppf(0.95, 118), 118, np.array([0.6 - d, 0.6 + d]) / se).sum() - 1
        )

    outer, inner = (optimize.brentq(lambda d, f=f: f(d) - 0.8, 0, 0.6) for f in (detects, is_same))
    for row, truth in zip(
        results.solved.to_dict("records"), [-outer, outer, -inner, inner], strict=True
    ):
        assert_solved(row, truth)
    first, second = said(results, ["d"])
    assert first.startswith("It takes d up to -0.") and ", or from 0." in first
    assert second.startswith("It takes d from -0.1")


def test_one_cluster_in_each_arm_is_flagged(tmp_path):
    clusters = {"design.repeats": 10, "model.formula": "y ~ arm + (1 | p)", "reps": 20}
    results = run(tmp_path, clusters | {"truth.sd_p__Intercept": 0.5, "grid.people": [2, 4]})
    assert results.power["flagged"].tolist() == [20, 0]


def test_no_number_of_rows_makes_up_for_too_few_people(tmp_path):
    rows = {"design.repeats": "people", "design.units.p.n": 20, "grid.people": [5, 20]}
    rows |= {"model.formula": "y ~ arm + (1 | p)", "truth.sd_p__Intercept": 0.6, "reps": 100}
    ceiling = stats.nct.sf(stats.t.ppf(0.975, 19), 19, 0.5 / (0.6 * np.sqrt(4 / 20)))
    assert f"at most about {ceiling:.2f}" in run(tmp_path, rows).solved["advice"][0]


def test_a_null_gets_a_false_positive_rate_with_its_interval_and_no_advice(tmp_path):
    changes = {
        "truth.armb": 0,
        "reps": 60,
        "goals.narrow": {"parameter": "armb", "width_below": 0.1},
    }
    changes["goals.both"] = {"all": ["power", "narrow"]}
    results = run(
        tmp_path, changes | {"solve": [{"goal": "both", "target": 0.8, "axis": "people"}]}
    )
    assert said(results) == []
    assert (
        '"both" is still met in 0.0% (95% interval 0.0 to 6.0%)'
        in false_positive_lines(results.power)[1]
    )


def test_no_size_is_advised_where_the_conclusion_is_too_seldom_true(tmp_path):
    changes = {"truth.armb": "normal(0.1, 0.5)", "goals.power": {"parameter": "armb", "above": 0}}
    advice = run(tmp_path, changes | {"reps": 200}).solved["advice"][0]
    assert "no size can be enough" in advice and "add" not in advice


def test_a_cell_that_is_too_small_to_fit_leaves_the_others_their_answer(tmp_path):
    rare = {"model": {"formula": "y ~ arm", "family": "bernoulli"}, "reps": 200}
    rare |= {"truth": {"Intercept": -5, "armb": 1.5}, "grid": {"people": [2, 30, 600, 2400]}}
    done = call("prestudy", "run", write_study(tmp_path, T_TEST | rare), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "results" / "study" / "report.html").read_text()
    for text in (done.stdout, page):
        assert "It takes people = " in text
        assert "At people=2 (one of 2 such cells), the study is often too small to fit" in text


def test_the_figure_has_the_targets_line_and_the_answer(tmp_path):
    results = run(tmp_path, {"solve": [{"goal": "power", "target": 0.85, "axis": "people"}]})
    ((_, figure),) = power_curves(_view(results, Manifest.read(ResultsFolder(results.folder))))
    lines = {line.get_gid(): line.get_xydata().tolist() for line in figure.axes[0].lines}
    assert {y for _, y in lines["target"]} == {0.85}
    assert lines["answer"] == [[results.solved["value"][0], 0.85]]


@pytest.mark.parametrize(("mean", "says"), [(0, False), (45, True)])
def test_an_effect_that_is_taken_outside_the_designs_values_is_named(tmp_path, mean, says):
    changes = {"design.covariates": {"age": {"draw": f"normal({mean}, 10)", "per": "p"}}}
    changes |= {"model.formula": "y ~ arm * age", "truth.age": 0, "truth.armb:age": 0}
    cell = prestudy.load(write_study(tmp_path, T_TEST), changes).cells[0]
    assert ["where age = 0" in line for line in study_lines([(cell.spec, cell.goals)])] == [
        True
    ] * says


def asked(random, shift=0.0, scale=1.0, outcome=(0.0, 1.0), coding="treatment", shuffle=list):
    """One random question, put with this predictor, outcome, coding and order of all lists."""
    effect, slope, sd = random.uniform(0.5, 0.8), random.uniform(-1, 1), random.uniform(0.2, 0.8)
    sites = dict(zip("xyz", random.integers(1, 9, 3).tolist(), strict=True))
    order, (base, unit) = shuffle(sites), outcome
    factors = {
        "arm": ARM | {"coding": coding},
        "site": {"levels": order, "between": "p", "allocation": [sites[name] for name in order]},
        "time": {"values": [shift + scale * t for t in range(random.integers(2, 5))]},
    }
    name, size = ("arm1", -effect / 2) if coding == "sum" else ("armb", effect)
    intercept = effect / 2 * (coding != "treatment") - slope * shift / scale
    truth = {"Intercept": base + unit * intercept, name: unit * size, "time": unit * slope / scale}
    truth |= {f"site{level}": 0 for level in order[1:]}
    truth |= {"sd_p__Intercept": unit * sd, "sigma": unit}
    terms = " + ".join(shuffle(["arm", "site", "time", "(1 | p)"]))
    study = T_TEST | {
        "reps": 400,
        "grid": {"people": [16, 32, 64, 128, 256]},
        "design": {"units": T_TEST["design"]["units"], "factors": dict(shuffle(factors.items()))},
        "model": {"formula": f"y ~ {terms}", "family": "gaussian"},
        "truth": {key: float(value) for key, value in shuffle(truth.items())},
        "goals": {"power": {"parameter": name, "excludes": 0}},
    }
    return dict(shuffle(study.items()))


@settings(max_examples=6, phases=[Phase.generate])
@given(
    st.integers(0, 1000),
    st.sampled_from([-3.0, 2020.0]),
    st.sampled_from([0.001, 1.0, 30.0]),
    st.sampled_from([(500.0, 80.0), (-1.0, 0.002)]),
    st.sampled_from(["treatment", "centered", "sum"]),
    st.randoms(),
)
def test_the_same_question_put_another_way_gets_the_same_size(
    tmp_path_factory, seed, shift, scale, outcome, coding, random
):
    def shuffle(items):
        return random.sample(list(items), len(items))

    rows = []
    for way in ((), (shift * scale, scale, outcome, coding, shuffle)):
        study = asked(np.random.default_rng(seed), *way)
        rows.append(run(tmp_path_factory.mktemp("way"), study=study).solved.iloc[0])
    errors = [(row["upper"] - row["lower"]) / 3.92 for row in rows]
    assert_near(rows[1]["value"], rows[0]["value"], np.hypot(*errors))
