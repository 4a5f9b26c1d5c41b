"""A pilot that is simulated from a known study must give that study back."""

import numpy as np
import pandas as pd
import pytest
from support import ROOT, SHARED, assert_near, needs_shared

import prestudy
from prestudy.families.table import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.pilot.design import infer_design
from prestudy.pilot.information import Information
from prestudy.pilot.reading.reader import read_pilot
from prestudy.pilot.stated import StatedEffects
from prestudy.report.description import design_clauses
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design
from prestudy.study.fields import validate

# Without a group term, a pilot does not name its unit.
EXAMPLES = [path for path in sorted(ROOT.glob("config/examples/*.yaml")) if "|" in path.read_text()]


@pytest.mark.parametrize("path", [ROOT / "config" / "config.yaml", *EXAMPLES], ids=lambda p: p.stem)
def test_the_design_is_read_back_from_its_rows(path):
    study = prestudy.load(path)
    cell = study.cells[0]
    model, original = cell.spec.fitted, cell.spec.design
    data = read_pilot(prestudy.simulate(study, cell.coordinates), model.formula, model.family).data
    inferred = validate(Design, infer_design(data, model.formula, model.codings), {})
    assert inferred.factors == original.factors
    assert inferred.covariates.keys() == original.covariates.keys()
    assert inferred.trials == original.trials
    for name in model.formula.grouping_variables:
        assert inferred.units[name] == original.units[name]
    sizes = [len(build_rows(inferred, Streams(1, rep)).frame) for rep in range(1, 41)]
    assert_near(np.mean(sizes), len(data), np.std(sizes) / np.sqrt(40))


@needs_shared
@pytest.mark.parametrize(
    ("file", "formula", "family"),
    [
        ("Pastes", "strength ~ (1 | batch/cask)", "gaussian"),
        ("cbpp", "incidence | trials(size) ~ period + (1 | herd)", "binomial"),
        ("epilepsy", "count ~ zAge + zBase * Trt + (1 | patient)", "negbinomial"),
        ("grouseticks", "TICKS ~ YEAR + cHEIGHT + (1 | BROOD) + (1 | LOCATION)", "poisson"),
        ("inhaler", "rating ~ treat + period + carry + (1 | subject)", "cumulative"),
        ("iq", "IQ ~ 0 + Person", "gaussian"),
        ("sleepstudy", "Reaction ~ Days + (Days | Subject)", "gaussian"),
    ],
)
def test_real_pilots_keep_their_number_of_rows(file, formula, family):
    parsed = parse_formula(formula)
    path = SHARED / "reference" / "data" / f"{file}.csv"
    data = read_pilot(path, parsed, FAMILIES[family]).data
    design = validate(Design, infer_design(data, parsed, {}), {})
    sizes = [len(build_rows(design, Streams(1, rep)).frame) for rep in range(1, 41)]
    # Rounding a drawn cluster size, and keeping it at 1 or more, shifts its mean by a few percent.
    assert np.mean(sizes) == pytest.approx(len(data), rel=0.08)


def test_the_written_study_runs_as_it_is_whatever_the_names(tmp_path, program):
    generator = np.random.default_rng(1)
    person = np.repeat(np.arange(30), 2)
    data = pd.DataFrame(
        {
            "Teilnehmer Nr": person,
            "Größe, #1": np.array(["no", "a: b"])[person % 2],
            "time": ["null", "010"] * 30,
            "score": 50 + generator.normal(0, 5, 30)[person] + generator.normal(0, 3, 60),
        }
    )
    effect = "Größe#1no:time010"
    fitted = prestudy.fit(
        data,
        "score ~ `Größe, #1` * time + (1 | `Teilnehmer Nr`)",
        "gaussian",
        levels={"time": ["null", "010"]},
        priors={"b": "normal(0, 10)"},
        write_study=tmp_path / "next.yaml",
        effect={effect: [-4, -2]},
    )
    study = prestudy.load(tmp_path / "next.yaml")
    sizes = study.axes["n_Teilnehmer_Nr"]
    assert (30 in sizes, study.axes["effect"]) == (True, (-4, -2))
    # The sizes span what a t-test of the gains needs for either effect.
    needed = 8 * (2.8 * fitted.parameters["estimate"]["sigma"] / np.array([4, 2])) ** 2
    assert sizes[0] < needed[0] < needed[1] < sizes[-1]
    spec = study.cells[0].spec
    assert spec.design.factors["time"].levels == ("null", "010")
    assert str(spec.model.priors["b"]) == "normal(0, 10)"
    assert spec.truth[effect] == -4
    sigma = fitted.parameters.loc["sigma"]
    assert spec.truth["sigma"] == pytest.approx(sigma["median"], abs=0.15 * sigma["se"])
    assert study.cells[0].goals["power"].below == 0


def with_outcome(rows, generator):
    noise = generator.normal(size=100)[rows["id"]] + generator.normal(size=len(rows))
    return rows.assign(y=noise)


def least_squares_error(data, terms, truth):
    """Of the first term, by generalised least squares."""
    columns = pd.get_dummies(data[terms], drop_first=True).assign(one=1).to_numpy(float)
    same = np.equal.outer(*[data["id"].to_numpy()] * 2)
    covariance = truth["sd_id__Intercept"] ** 2 * same + truth["sigma"] ** 2 * np.eye(len(data))
    return np.linalg.inv(columns.T @ np.linalg.solve(covariance, columns))[0, 0] ** 0.5


@pytest.mark.parametrize("kind", ["stepped wedge", "diary", "rare condition"])
def test_the_written_design_is_no_more_precise_than_the_pilot(tmp_path, program, kind):
    generator = np.random.default_rng(2)
    person, t = np.repeat(np.arange(30), 10), np.tile(np.arange(10), 30)
    x = {
        "stepped wedge": 1.0 * (t > person % 9),
        "diary": generator.normal(size=30)[person] + 0.3 * generator.normal(size=300),
        "rare condition": 1.0 * ((t + person) % 10 == 0),
    }
    pilot = with_outcome(pd.DataFrame({"id": person, "t": t, "x": x[kind]}), generator)
    path = tmp_path / "next.yaml"
    prestudy.fit(pilot, "y ~ x + t + (1 | id)", "gaussian", write_study=path, effect={"x": [0.3]})
    study = prestudy.load(path)
    truth = study.cells[0].spec.truth
    simulated = (prestudy.simulate(study, {"n_id": 30}, rep) for rep in range(1, 41))
    typical = np.median([least_squares_error(data, ["x", "t"], truth) for data in simulated])
    assert typical == pytest.approx(least_squares_error(pilot, ["x", "t"], truth), rel=0.15)
    design = study.cells[0].spec.design
    assert not design.missing and "missing" not in " ".join(design_clauses(design))


def test_a_chance_imbalance_is_not_carried_into_the_plan(tmp_path, program):
    generator, person = np.random.default_rng(5), np.repeat(np.arange(16), 5)
    arm = np.arange(16) % 2
    age = np.sort(generator.normal(size=16))[generator.permutation(16)]
    age = age - arm * (age[1::2].mean() - age[::2].mean() - 1.3 * age.std())
    rows = pd.DataFrame(
        {"id": person, "arm": np.array(["a", "b"])[arm][person], "age": age[person]}
    )
    path, formula = tmp_path / "next.yaml", "y ~ arm + age + (1 | id)"
    written = {"write_study": path, "effect": {"armb": [0.5]}, "engine": "ml"}
    fitted = prestudy.fit(with_outcome(rows, generator), formula, "gaussian", **written)
    assert any("within chance" in note for note in fitted.notes)
    assert not prestudy.load(path).cells[0].spec.design.loses_rows


def test_the_study_varies_participants_and_not_items_unless_told(tmp_path, program):
    rows = pd.DataFrame({"id": np.repeat(np.arange(6), 10), "item": np.tile(np.arange(10), 6)})
    pilot = with_outcome(rows, np.random.default_rng(3))
    for vary, axis in [(None, "n_id"), ("item", "n_item")]:
        written = {"write_study": tmp_path / f"{axis}.yaml", "effect": {"Intercept": [1]}}
        prestudy.fit(pilot, "y ~ (1 | id) + (1 | item)", "gaussian", vary=vary, **written)
        assert axis in prestudy.load(written["write_study"]).axes


@pytest.mark.parametrize(("family", "link"), [("bernoulli", "probit"), ("student", None)])
def test_the_written_study_has_the_pilots_family_and_link(tmp_path, program, family, link):
    random, level = np.random.default_rng(4), np.arange(240) // 8
    latent = random.normal(size=30)[level] / 2 + random.standard_t(4, 240)
    pilot = pd.DataFrame({"y": latent > 0 if link else latent, "id": level, "x": level % 2})
    written = {"write_study": tmp_path / "study.yaml", "effect": {"x": [0.5]}}
    fitted = prestudy.fit(pilot, "y ~ x + (1 | id)", family, link=link, engine="ml", **written)
    assert prestudy.load(written["write_study"]).cells[0].spec.fitted.family is (
        fitted.problem.layout.model.family
    )
    assert fitted.problem.layout.model.family.link.name == (link or "identity")


def test_a_student_pilots_information_is_fishers():
    person = np.arange(200) // 2
    rows = pd.DataFrame({"id": pd.Categorical(person.astype(str)), "x": person % 2.0})
    layout = lay_out(Model(parse_formula("y ~ x + (1 | id)"), FAMILIES["student"]), rows)
    truth = {"Intercept": 0, "x": 1, "sd_id__Intercept": 2, "sigma": 1, "nu": 3}
    found = Information(StatedEffects.of(layout, rows, ["x"]), truth)._pilot(0)[1, 1]
    # A row tells (nu + 1) / (nu + 3) / sigma², and each arm has 50 people with two rows.
    assert found == pytest.approx((2**2 + 1.5 / 2) * 2 / 50)
