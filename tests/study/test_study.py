import json
import math
from copy import deepcopy

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, SMALL_STUDY, write_study

from prestudy import InputError, load
from prestudy.study.evidence import read_spec
from prestudy.study.schema import json_schema

EMBODIED = ROOT / "config" / "config.yaml"
SHIPPED = [EMBODIED, *sorted((ROOT / "config" / "examples").glob("*.yaml"))]


def edited(tmp_path, old, new, source=EMBODIED):
    text = source.read_text()
    assert old in text
    return write_study(tmp_path, text.replace(old, new, 1))


def test_the_grid_becomes_resolved_cells():
    study = load(EMBODIED)
    assert study.axes == {"subj_n": (100, 150, 200), "b1": (0.15, 0.4, 0.87, 1.39)}
    assert [cell.label for cell in study.cells[:2]] == ["subj_n=100, b1=0.15", "subj_n=100, b1=0.4"]
    spec = study.cell({"subj_n": "150", "b1": "0.40"}).spec
    assert (spec.design.units["pid"].n, spec.truth["groupembodied"]) == (150, 0.4)


def test_arithmetic_stands_wherever_a_number_does(tmp_path):
    changes = {
        "grid": {"half": [3], "w": ["1/4"]},
        "design.units.id.n": "2 * half",
        "model.priors.b": "normal(0, 4 * w)",
        "truth.armtreated": "logit(0.6)",
        "truth.sigma": "uniform(w, sqrt(half))",
        "estimands.margin": "armtreated - w",
        "goals.power": {"parameter": "margin", "outside": ["-w", "w"]},
    }
    (cell,) = load(write_study(tmp_path, SMALL_STUDY), changes).cells
    assert cell.spec.design.units["id"].n == 6
    assert str(cell.spec.model.priors["b"]) == "normal(0, 1)"
    assert cell.spec.truth["armtreated"] == pytest.approx(math.log(1.5))
    assert cell.spec.truth["sigma"].arguments == (0.25, math.sqrt(3))
    assert cell.spec.fitted_estimands["margin"]({"armtreated": 1.0}) == 0.75
    assert cell.goals["power"].outside == (-0.25, 0.25)


def test_scenarios_are_one_more_axis():
    study = load(ROOT / "config" / "examples" / "between_within.yaml")
    assert study.axes["scenario"] == ("within", "between")
    within, between = (cell.spec for cell in study.cells[:2])
    assert (within.design.repeats, between.design.repeats) == (10, 20)
    assert within.truth["cor_person__Intercept__conditionnew"] == 0
    assert list(between.truth) == ["Intercept", "conditionnew", "sd_person__Intercept", "sigma"]


def test_only_another_link_than_the_default_makes_another_cell():
    usual, logit, probit = (
        load(EMBODIED, changes).cells[0].spec
        for changes in ([], ["model.link=logit"], ["model.link=probit"])
    )
    assert usual.model_dump() == logit.model_dump() != probit.model_dump()
    assert probit.fitted.family.link.name == "probit"


def test_the_name_defaults_to_a_safe_stem(tmp_path):
    path = write_study(tmp_path, SMALL_STUDY.replace("name: small\n", ""), "my {study} (1).yaml")
    assert load(path).name == "my _study_ (1)"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reps: 100", "rep: 100", r":4: rep: unknown key 'rep'. Did you mean 'reps'\?"),
        ("between: pid", "betwen: pid", r":15: .* Did you mean 'between'\?"),
        ("between: pid", "between: pdi", r":15: .*unknown unit 'pdi'. Did you mean 'pid'"),
        ("  pre_score_z: 0.31\n", "", r":30: truth: missing a value for pre_score_z\. The model's"),
        ("groupembodied: b1", "b_groupembodied: b1", r":32: .*Did you mean 'groupembodied'"),
        ("Intercept: 1.03", "Intercept: -1.03", r":34: .*an SD cannot be negative"),
        ("embodied: -0.11", "embodied: 1.1", r":37: .*between -1 and 1"),
        ("pre_score_z: 0.31", "pre_score_z: 0,31", ":33: .*decimal point"),
        ("pre_score_z: 0.31", "pre_score_z: [1, 2]", ":33: .*make it an axis"),
        ("pre_score_z: 0.31", "pre_score_z: log(0)", ":33: .*not a finite number"),
        ("pre_score_z: 0.31", "pre_score_z: __import__(os)", ":33: .*unknown function"),
        ("Intercept: -0.17", "Intercept: nromal(0, 1)", ":31: .*Did you mean 'normal'"),
        (
            "~ group +",
            "~ grup +",
            ":22: model.formula: unknown variable 'grup'. Did you mean 'group'",
        ),
        ("~ group +", "~ item_id + group +", ":22: .*'item_id' is a unit"),
        ("family: bernoulli", "family: Bernoulli", ":23: .*Did you mean 'bernoulli'"),
        ("family: bernoulli", "family: bernoulli(probit)", ":23: .*link is stated apart"),
        ("bernoulli\n", "bernoulli\n  link: probt\n", r":24: model.link: .*mean 'probit'\?"),
        ("bernoulli\n", "poisson\n  link: probit\n", ":24: model.link: .*is log, not 'probit'$"),
        ("bernoulli\n", "bernouli\n  link: probit\n", ":23: model.family: .*mean 'bernoulli'"),
        ("family: bernoulli", "family: binomial", ":22: .*needs the trials"),
        ("b: normal(0, 1)", "b: normal(0, -1)", ":26: .*must be above 0"),
        ("b: normal(0, 1)", "b: lkj(1)", ":26: .*cannot be a prior for b"),
        ("b: normal(0, 1)", "sigma: normal(0, 1)", ":26: .*unknown class or parameter 'sigma'"),
        ("groupembodied: b1", "groupembodied: 0.4", ":8: grid.b1: nothing uses this axis"),
        ("  b1: [", "  truth: [", ":8: grid.truth: is a column of the results"),
        ("0.87, 1.39", "0.4, 1.39", ":8: .*has a value twice"),
        ("[100, 150, 200]", "100", ":7: .*must be a list"),
        ("{n: subj_n}", "{n: subj_n / 4}", r":12: .*whole number.*37.5 \(at subj_n=150, b1=0.15\)"),
        ("{n: 8}", "{n: 0}", ":13: .*at least 1"),
        ("{n: 8}", "{n: 1e9}", ":10: design: .*more than 2,000,000 rows"),
        ("reps: 100", "reps: 1e7", ":4: .*less than or equal to 1000000"),
        ("[100, 150, 200]", str(list(range(10, 3000))), ":6: .*11,960 cells; the limit is 10,000"),
        ("name: embodied", "name: ../up", ":2: .*names a folder"),
        ("      per: pid\n", "", ":17: design.covariates.pre_score_z.per: is required"),
        ("group=embodied", "group=embodid", ":40: .*Did you mean 'embodied'"),
        ("  delta_p: ", "  pre_score_z: ", ":40: .*already a parameter"),
        ("above: 0", "inside: [-1, 1]", ":43: .*needs `level` stated"),
        (", above: 0", "", ":43: .*needs a condition"),
        ("sign: correct", "sign: right", ":44: .*Choose from: correct"),
        ("{parameter: delta_p, excludes: 0}", "{all: [delta_p_nonzero]}", ":48: .*circle"),
        ("{parameter: delta_p,", "{parameter: deltap,", ":48: .*Did you mean 'delta_p'"),
        ("(1 | pid)", "(1 + group | pid)", "missing a value for sd_pid__groupembodied"),
        ("seed: 123", "fit: {engine: jags}", ":3: fit.engine: unknown engine 'jags'"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_names_file_line_and_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as refusal:
        load(edited(tmp_path, old, new))
    assert str(refusal.value).startswith(str(tmp_path / "study.yaml"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"design.factors.site": {"levels": ["a", "b"], "between": "id"}, "grid.people": [3]}
            | {"model.formula": "y ~ arm * site + (1 | id)", "goals": None}
            | {"truth.siteb": 0, "truth.armtreated:siteb": 0},
            "confounded.*'armtreated:siteb' cannot be told apart",
        ),
        (
            {"model.formula": "y ~ arm + (1 + arm | id)", "truth.sd_id__armtreated": 1},
            "'arm' is constant within each 'id'",
        ),
        ({"design.repeats": 1}, "confounded with sigma"),
        (
            {"design.factors.t": {"values": [0, 1, 2]}, "truth.formula": "y ~ arm + (arm * t | id)"}
            | {f"truth.sd_id__{name}": 1 for name in ("armtreated", "t", "armtreated:t")}
            | {f"truth.cor_id__Intercept__{name}": 0.9 for name in ("armtreated", "t")},
            "impossible correlation matrix",
        ),
        (
            {"model.family": "poisson", "truth.sigma": None, "truth.Intercept": 600},
            "on the log scale",
        ),
        (
            {"model.family": "cumulative", "truth.sigma": None, "truth.Intercept": None}
            | {"truth.Intercept[1]": 1, "truth.Intercept[2]": 0},
            "thresholds must rise",
        ),
        ({"scenarios.bad": {"truth.sigma": 0}}, r"sigma must be above 0.*\(at scenario=bad\)"),
        ({"scenarios.bad": {"reps": 2}}, "the same for all scenarios"),
        ({"design.trials": 5}, "is for the binomial family"),
        ({"design.units.id.in": "id"}, "nested in a circle"),
    ],
)
def test_unsound_studies_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load(write_study(tmp_path, SMALL_STUDY), changes)


def test_a_goal_inside_an_interaction_needs_the_other_coding():
    path = ROOT / "config" / "examples" / "pre_post.yaml"
    goal = {"goals.power.parameter": "interventiontreat"}
    with pytest.raises(InputError, match="depends on the coding of time"):
        load(path, goal)
    study = load(path, goal | {"design.factors.time.coding": "centered"})
    assert study.cells[0].spec.fitted.codings == {"time": "centered"}


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_studies_load_match_the_schema_and_survive_storage(path):
    schema = json.loads((ROOT / "workflow" / "study.schema.json").read_text())
    validator, study = jsonschema.Draft202012Validator(schema), yaml.safe_load(path.read_text())
    validator.validate(study)
    assert not validator.is_valid(study | {"rep": 1})
    for cell in load(path).cells:
        stored = json.loads(cell.spec.model_dump_json(exclude_none=True))
        assert read_spec(stored).model_dump() == cell.spec.model_dump()


def test_the_schema_file_is_current():
    stored = json.loads((ROOT / "workflow" / "study.schema.json").read_text())
    assert stored == json_schema(), "run `make schema`"


def keys_in(data, above=()):
    items = (
        data.items()
        if isinstance(data, dict)
        else enumerate(data)
        if isinstance(data, list)
        else ()
    )
    return [
        key for name, value in items for key in [(*above, name), *keys_in(value, (*above, name))]
    ]


SOURCES = [yaml.safe_load(path.read_text()) for path in SHIPPED]
ODD_VALUES = [
    None,
    "",
    "x",
    "row",
    -1,
    0,
    0.5,
    3,
    1e300,
    "normal(0, 1)",
    "flat",
    [],
    [1],
    ["a", "b"],
    {},
    {"a": 1},
    [[1]],
    "y ~ 1",
]


@settings(max_examples=300)
@given(st.data())
def test_any_one_mistake_gives_a_study_or_a_located_error(tmp_path_factory, data):
    study = deepcopy(data.draw(st.sampled_from(SOURCES)))
    study["grid"] = {axis: values[:1] for axis, values in study.get("grid", {}).items()}
    *above, last = data.draw(st.sampled_from(keys_in(study)))
    parent = study
    for step in above:
        parent = parent[step]
    parent[last] = data.draw(st.sampled_from(ODD_VALUES))
    path = write_study(tmp_path_factory.getbasetemp(), study)
    try:
        assert load(path).cells
    except InputError as error:
        assert error.place.startswith(f"{path}:")
