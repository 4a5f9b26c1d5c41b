"""The study that is written from a pilot keeps its means, however the pilot is spelled."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import special
from support import assert_near, tables_of

import prestudy
from prestudy.model.estimands import Estimand
from prestudy.model.model import correlation_matrix, lay_out
from prestudy.model.parameters import sd_names
from prestudy.simulation.response import simulate

pytestmark = pytest.mark.usefixtures("program")


def pilot(seed, family="gaussian", people=24):
    """Two arms and three sites between people, two visits within, and a trait."""
    random, person = np.random.default_rng(seed), np.repeat(np.arange(people), 6)
    rows = pd.DataFrame(
        {
            "id": person,
            "arm": np.array(["a", "b"])[person % 2],
            "site": np.array(["x", "y", "z"])[person % 3],
            "visit": np.resize(["v0", "v1"], len(person)),
            "trait": random.normal(size=people)[person],
            "dose": random.normal(size=len(person)),
        }
    )
    terms = [rows["arm"] == "b", rows["site"] == "y", rows["visit"] == "v1", rows["trait"]]
    terms += [rows["dose"], terms[0] & terms[2], terms[0] * rows["trait"]]
    linear = np.array(terms, float).T @ random.normal(0, 0.3, len(terms))
    linear += random.normal(0, 0.5, people)[person]
    outcomes = {
        "gaussian": lambda: random.normal(linear),
        "poisson": lambda: random.poisson(np.exp(1 + linear)),
        "bernoulli": lambda: random.binomial(1, special.expit(linear)),
        "cumulative": lambda: 1 + np.searchsorted([-1, 0, 1], random.logistic(linear)),
    }
    return rows.assign(y=outcomes[family]())


def write(folder, rows, formula, family, effect, engine="ml", **options):
    path = folder / f"{len(list(folder.glob('*.yaml')))}.yaml"
    fitted = prestudy.fit(
        rows, formula, family, engine=engine, write_study=path, effect=effect, **options
    )
    return fitted, prestudy.load(path)


def means(spec, values, settings):
    """On the link scale."""
    model = spec.fitted
    found = np.array(
        [Estimand("", model, spec.design.reference()).mean_at(s, values) for s in settings]
    )
    return {"poisson": np.log, "bernoulli": special.logit}.get(model.family.name, np.array)(found)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
@pytest.mark.parametrize(
    ("terms", "name", "coding", "change"),
    [
        ("arm + visit + trait", "armb", {}, lambda arm, visit, trait: arm),
        ("arm + visit + trait", "armb", {"arm": "centered"}, lambda arm, visit, trait: arm),
        ("arm + visit + trait", "arm1", {"arm": "sum"}, lambda arm, visit, trait: -2 * arm),
        ("0 + arm + visit + trait", "arma", {}, lambda arm, visit, trait: 1 - arm),
        ("arm + visit + trait", "trait", {}, lambda arm, visit, trait: trait),
        ("arm * trait + visit", "armb", {}, lambda arm, visit, trait: arm),
        ("arm * trait + visit", "armb:trait", {}, lambda arm, visit, trait: arm * trait),
        ("arm * visit * trait", "armb:visitv1", {}, lambda arm, visit, trait: arm * visit),
        (
            "arm * visit + trait",
            "armb:visitv1",
            {"arm": "centered", "visit": "centered"},
            lambda arm, visit, trait: arm * visit,
        ),
        ("arm * visit + trait", "armb", {"visit": "centered"}, lambda arm, visit, trait: arm),
        (
            "arm * visit + trait",
            "armb",
            {"visit": "treatment"},
            lambda arm, visit, trait: arm * (1 - visit),
        ),
    ],
)
def test_a_stated_effect_moves_only_its_own_conditions(
    tmp_path, family, terms, name, coding, change
):
    rows = pilot(1, family).eval("trait = 2020 + 3 * trait")
    fitted, study = write(tmp_path, rows, f"y ~ {terms}", family, {name: [0, 0.3]}, coding=coding)
    points = np.array([(a, v, t) for a in (0, 1) for v in (0, 1) for t in (-4, 0, 4)])
    places = [
        {"arm": "ab"[a], "visit": f"v{v}", "trait": rows["trait"].mean() + t} for a, v, t in points
    ]
    null, stated = (cell.spec for cell in study.cells[:2])
    before = means(null, fitted.parameters["estimate"], places)
    without, with_effect = (means(spec, spec.truth, places) for spec in (null, stated))
    moved = change(*points.T)
    assert with_effect - without == pytest.approx(0.3 * moved, abs=2e-3)
    if name != "arma":
        assert with_effect[moved == 0] == pytest.approx(before[moved == 0], abs=2e-3)
    tested = study.cells[0].goals["power"].parameter
    assert [simulate(spec, 1).truth[tested] for spec in (null, stated)] == pytest.approx(
        [0, 0.3], abs=1e-9
    )


def test_thresholds_make_up_for_a_stated_slope(tmp_path):
    rows = pilot(2, "cumulative").eval("trait = 70 + 8 * trait")
    fitted, study = write(tmp_path, rows, "y ~ trait", "cumulative", {"trait": [0.2]})
    spec, centre = study.cells[0].spec, [{"trait": rows["trait"].mean()}]
    before = means(spec, fitted.parameters["estimate"], centre)
    assert means(spec, spec.truth, centre) == pytest.approx(before, abs=1e-3)


def test_two_stated_effects_both_hold_at_the_moderators_mean(tmp_path):
    rows, effects = pilot(3).eval("trait = trait + 50"), {"armb": [0.5], "armb:trait": [0.2]}
    cell = write(tmp_path, rows, "y ~ arm * trait + (1 | id)", "gaussian", effects)[1].cells[0]
    truth = simulate(cell.spec, 1).truth
    assert [truth[goal.parameter] for goal in cell.goals.values()] == pytest.approx([0.5, 0.2])
    assert truth["armb"] + rows["trait"].mean() * truth["armb:trait"] == pytest.approx(
        0.5, abs=1e-4
    )


def test_a_factor_moderator_needs_its_coding_before_anything_is_written(tmp_path):
    with pytest.raises(prestudy.InputError, match="--coding visit=centered"):
        write(tmp_path, pilot(1), "y ~ arm * visit + (1 | id)", "gaussian", {"armb": [0.5]})
    assert not list(tmp_path.iterdir())


def covariance_at(spec, centre, unit):
    """Of a person's intercept at this dose, and their slope per this unit of it."""
    (grouping,) = lay_out(spec.fitted, spec.design.example_row()).matrices.groupings
    sds = np.array([spec.truth[name] for name in sd_names(grouping)])
    moved = np.array([[1, centre], [0, unit]]) * sds
    return moved @ correlation_matrix(grouping, spec.truth) @ moved.T


@pytest.mark.parametrize("engine", ["ml", "laplace"])
def test_a_small_pilot_gives_no_sd_of_0_and_no_perfect_correlation(tmp_path, engine):
    formula = "y ~ dose + (1 + dose | id)"
    pilots = (pilot(seed, people=6) for seed in range(50))
    rows = next(
        own for own in pilots if prestudy.fit(own, formula, "gaussian", engine="ml").fit.singular
    )
    fitted, study = write(tmp_path, rows, formula, "gaussian", {"dose": [0.3]}, engine)
    truth = study.cells[0].spec.truth
    assert min(truth["sd_id__Intercept"], truth["sd_id__dose"]) > 0.1 * truth["sigma"]
    assert abs(truth["cor_id__Intercept__dose"]) < 0.9
    assert any("turns most on sd_id__dose" in note for note in fitted.notes)


def test_the_doubt_that_is_stated_is_what_its_scenario_shows(tmp_path):
    rows = pilot(4, people=8)
    fitted, study = write(tmp_path, rows, "y ~ arm + (1 | id)", "gaussian", {"armb": [0.5]})
    factor = float(fitted.notes[-1].split(" times the planned")[0].split()[-1])
    lines = study.path.read_text().splitlines()
    start = lines.index("# scenarios:")
    lines[start : start + 4] = [line[2:] for line in lines[start : start + 4]]
    study.path.write_text("\n".join(lines))
    solved = tables_of(
        prestudy.load(study.path, {"grid.n_id": [16, 40, 100, 250, 600]}), tmp_path
    ).solved
    errors = (solved["upper"] - solved["lower"]) / 3.92 / solved["value"]
    assert factor > 2
    assert_near(np.log(solved["value"][1] / solved["value"][0] / factor), 0, np.hypot(*errors))


def assert_size(folder, study, needed):
    row = tables_of(study, folder).solved.iloc[0]
    assert_near(row["value"], needed, (row["upper"] - row["lower"]) / 3.92)


def correlated(count, correlation):
    """x and z have just that correlation, and SDs of 1."""
    random = np.random.default_rng(1)
    columns = np.column_stack([np.ones(count), random.normal(size=(count, 2))])
    x, other = np.linalg.qr(columns)[0][:, 1:].T * np.sqrt(count - 1)
    z = correlation * x + np.sqrt(1 - correlation**2) * other
    arm = np.resize(["a", "b"], count)
    return pd.DataFrame({"x": x, "z": z, "arm": arm, "y": random.normal(size=count)})


def test_correlated_covariates_are_no_chance_imbalance_however_small_the_pilot(tmp_path):
    _, study = write(tmp_path, correlated(20, 0.85), "y ~ x + z", "gaussian", {"x": [0.3]})
    sigma = study.cells[0].spec.truth["sigma"]
    assert_size(tmp_path, study, (2.8 * sigma / 0.3) ** 2 / (1 - 0.85**2))


def test_one_effect_is_not_thinned_for_anothers_sake(tmp_path):
    effects = {"armb": [0.5], "x": [0.5]}
    with pytest.raises(prestudy.InputError, match="costs x more than it does armb"):
        write(tmp_path, correlated(100, 0.9), "y ~ arm + x + z", "gaussian", effects)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y | trials(n) ~ arm", "binomial"), ("y ~ arm + offset(log(n))", "poisson")],
)
def test_trials_or_exposures_that_differ_by_arm_tell_no_more_than_they_did(
    tmp_path, formula, family
):
    rows = pd.DataFrame({"arm": ["a", "b"] * 20, "n": [100, 10] * 20, "y": [20, 2] * 20})
    rows["n"] += np.repeat([-1, 1], 20)
    _, study = write(tmp_path, rows, formula, family, {"armb": [0.4]})
    means = np.array([0.2, special.expit(special.logit(0.2) + 0.4)])
    each = means * (1 - means) if family == "binomial" else 0.2 * np.exp([0, 0.4])
    assert_size(tmp_path, study, 2 * (1 / (each * [100, 10])).sum() * (2.8 / 0.4) ** 2)


@pytest.mark.parametrize("name", ["drug", "treatment"])
def test_a_crossover_is_read_alike_from_numbers_and_from_levels(tmp_path, name):
    person, period = np.indices((20, 2)).reshape(2, -1)
    random, given = np.random.default_rng(1), (person + period) % 2
    rows = pd.DataFrame({"id": person, "period": period + 1, name: given})
    rows["y"] = random.normal(size=20)[person] + random.normal(size=40)
    _, study = write(tmp_path, rows, f"y ~ {name} + period + (1 | id)", "gaussian", {name: [0.5]})
    assert_size(tmp_path, study, 2 + 2 * (2.8 * study.cells[0].spec.truth["sigma"] / 0.5) ** 2)


def test_a_prior_on_the_wrong_scale_does_not_become_the_truth(tmp_path):
    rows, truths = pilot(1).eval("y = 70 * y"), []
    for priors in ({}, {"sd": "exponential(1)"}):
        written = write(
            tmp_path,
            rows,
            "y ~ arm + (1 | id)",
            "gaussian",
            {"armb": [30]},
            "laplace",
            priors=priors,
        )
        truths.append(written[1].cells[0].spec.truth["sd_id__Intercept"])
    assert truths[0] == truths[1] > 20


def test_a_prior_that_shrinks_the_pilots_effect_leaves_its_baseline(tmp_path):
    rows = pd.DataFrame({"arm": ["a"] * 30 + ["b"] * 30, "y": [1] * 3 + [0] * 42 + [1] * 15})
    written = {"engine": "laplace", "priors": {"b": "normal(0, 0.5)"}}
    _, study = write(tmp_path, rows, "y ~ arm", "bernoulli", {"armb": [0.5]}, **written)
    assert special.expit(study.cells[0].spec.truth["Intercept"]) == pytest.approx(0.1, abs=0.01)


def test_an_unused_middle_category_still_gives_a_study(tmp_path):
    rows = pilot(1, "cumulative").eval("y = y + (y > 2)")
    _, study = write(tmp_path, rows, "y ~ arm", "cumulative", {"armb": [0.5]})
    truth = study.cells[0].spec.truth
    assert 0 < truth["Intercept[3]"] - truth["Intercept[2]"] < 0.2


def test_a_pilot_with_rare_events_gets_its_answer(tmp_path):
    rows = pd.DataFrame({"arm": ["a", "b"] * 20, "y": [1, 1] + [0] * 38})
    results = tables_of(
        write(tmp_path, rows, "y ~ arm", "bernoulli", {"armb": [-0.7]})[1], tmp_path
    )
    chances = special.expit(special.logit(0.05) + np.array([0, -0.7]))
    needed = 2 * (1 / (chances * (1 - chances))).sum() * (2.8 / 0.7) ** 2
    row = results.solved.iloc[0]
    assert_near(row["value"], needed, (row["upper"] - row["lower"]) / 3.92)
    assert results.power["cannot_fit"].notna().tolist() == [True, False, False, False, False]


@settings(max_examples=4, phases=[Phase.generate])
@given(
    st.integers(0, 1000),
    st.sampled_from(["gaussian", "poisson"]),
    st.sampled_from([(2020.0, 1.0), (-0.4, 0.001), (600.0, 90.0)]),
    st.sampled_from([(300.0, 40.0), (0.0, 0.003)]),
    st.sampled_from(["treatment", "centered", "sum"]),
    st.randoms(),
)
def test_the_same_pilot_put_another_way_gives_the_same_means_and_size(
    tmp_path_factory, seed, family, predictor, outcome, coding, random
):
    folder, rows = tmp_path_factory.mktemp("pilot"), pilot(seed, family)
    terms = ["arm * trait", "site", "dose", "(1 + dose | id)"]
    _, plain = write(folder, rows, f"y ~ {' + '.join(terms)}", family, {"armb": [0.5]})

    (shift, scale), (base, unit) = predictor, outcome if family == "gaussian" else (0, 1)
    other = rows.assign(
        y=base + unit * rows["y"],
        **{name: shift + scale * rows[name] for name in ("trait", "dose")},
    ).sample(frac=1, random_state=seed)
    effect = {"arm1": [-0.25 * unit]} if coding == "sum" else {"armb": [0.5 * unit]}
    formula = f"y ~ {' + '.join(random.sample(terms, len(terms)))}"
    options = {"coding": {"arm": coding}, "levels": {"site": random.sample("xyz", 3)}}
    _, changed = write(folder, other, formula, family, effect, **options)

    def implied(study, shift, scale):
        spec = study.cells[0].spec
        places = [
            {"arm": arm, "site": site, "trait": shift + scale * x, "dose": shift - scale * x}
            for arm in "ab"
            for site in "xyz"
            for x in (-1, 1)
        ]
        return means(spec, spec.truth, places), covariance_at(spec, shift, scale)

    (first, covariance), (second, again) = implied(plain, 0, 1), implied(changed, shift, scale)
    assert (second - base) / unit == pytest.approx(first, abs=5e-3)
    # Two posteriors' medians, each from 5,000 effective draws.
    assert again.diagonal() ** 0.5 / unit == pytest.approx(covariance.diagonal() ** 0.5, abs=0.012)
    grid = {"grid.n_id": [12, 30, 72, 180], "reps": 200}
    powers, rows = [], []
    for study in (plain, changed):
        results = tables_of(prestudy.load(study, grid), folder)
        powers.append(results.power["probability"])
        rows.append(results.solved.iloc[0])
    assert_near(powers[1], powers[0], np.sqrt(2 * 0.25 / 200))
    # Wald intervals from a few dozen people are on the edge of being too liberal.
    if family == "gaussian" or all(row["status"] == "ok" for row in rows):
        errors = [(row["upper"] - row["lower"]) / 3.92 for row in rows]
        assert_near(rows[1]["value"], rows[0]["value"], np.hypot(*errors))
