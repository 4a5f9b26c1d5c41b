"""An interaction's factors, and a correlation's effects, may be named in any order."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write_study

import prestudy
from prestudy.errors import InputError
from prestudy.store.blocks import describe_spec
from prestudy.study.study import read_study

# The group term spells the interaction one way, and the fixed part the other.
THERAPY = """\
design:
  units:
    therapist: {n: 8}
    patient: {n: 4, in: therapist}
  factors:
    treated: {values: [0, 1], between: therapist}
    week: {values: {from: 0, to: 4}}
model:
  formula: y ~ week * treated + (0 + treated + week:treated | therapist)
  family: gaussian
  priors:
    week:treated: normal(0, 1)
truth:
  Intercept: 0
  week: 0
  treated: 0
  week:treated: 0.2
  sd_therapist__treated: 0.2
  sd_therapist__week:treated: 0.1
  sigma: 0.7
"""


def first_cell(folder, study, *changes):
    return read_study(write_study(folder, study), changes).cells[0]


@st.composite
def two_spellings(draw):
    """A study in the model's own spelling, and the same with every name shuffled."""
    factors = draw(st.permutations(["a", "b", "c"]))
    labels = st.sampled_from(["x", "1:2", "2:1", "10:30", "u__v", "x:y"])
    levels = {name: draw(st.lists(labels, min_size=1, max_size=2, unique=True)) for name in factors}

    def columns(names):
        terms = [term for size in (1, 2, 3) for term in combinations(names, size)]
        return [("Intercept",)] + [
            pieces[::-1]
            for term in terms
            for pieces in product(*([name + own for own in levels[name]] for name in term[::-1]))
        ]

    varying = draw(st.permutations(factors))[:2]
    fixed, effects = columns(factors), columns(varying)
    tested, pair = draw(st.sampled_from(fixed[1:])), draw(st.sampled_from(effects[1:]))

    def study(order):
        def name(pieces):
            return ":".join(order(pieces))

        def cor():
            return f"cor_{name('gh')}__{'__'.join(order([name(effects[0]), name(pair)]))}"

        truth = {name(own): at / 10 for at, own in enumerate(fixed)}
        truth |= {f"sd_{name('gh')}__{name(own)}": 1 + at for at, own in enumerate(effects)}
        return {
            "design": {
                "units": {"g": {}, "h": {"n": 5}},
                "factors": {own: {"levels": ["base", *levels[own]]} for own in factors},
            },
            "model": {
                "formula": f"y ~ {'*'.join(factors)} + ({'*'.join(varying)} | g:h)",
                "family": "gaussian",
                "priors": {name(own): f"normal(0, {1 + at})" for at, own in enumerate(fixed)},
            },
            "truth": truth | {cor(): 0.3, "sigma": 1},
            "estimands": {"e": f"2e1 * exp(`{name(tested)}`) + `{cor()}`"},
            "goals": {"goal": {"parameter": f"sd_{name('gh')}__{name(pair)}", "above": 0}},
            "test": {"type": "model", "parameter": name(tested)},
            "looks": {"unit": "g", "from": 5, "to": 5},
        }

    for_model = study(list), study(lambda pieces: draw(st.permutations(list(pieces))))
    for own in for_model:
        own["design"]["factors"][factors[0]]["coding"] = "treatment"
        own["design"]["factors"][factors[1]]["coding"] = "centered"
        own["design"]["factors"][factors[2]]["coding"] = "treatment"
    return for_model


@settings(max_examples=25)
@given(two_spellings())
def test_any_order_is_the_same_study(tmp_path_factory, studies):
    own, shuffled = (first_cell(tmp_path_factory.mktemp("study"), study) for study in studies)
    assert own.spec.truth.items() >= studies[0]["truth"].items()
    assert own.spec.estimands == studies[0]["estimands"]
    assert describe_spec(shuffled.spec) == describe_spec(own.spec)
    assert (shuffled.goals, shuffled.monitoring) == (own.goals, own.monitoring)


@settings(max_examples=15)
@given(two_spellings(), st.data())
def test_a_change_replaces_the_value_that_is_spelled_otherwise(tmp_path_factory, studies, data):
    own, shuffled = studies
    at = data.draw(st.integers(0, len(own["truth"]) - 1))
    name, other = (list(study["truth"])[at] for study in studies)
    folder = tmp_path_factory.mktemp("study")
    expected = first_cell(folder, own).spec.truth | {name: 0.123}
    assert first_cell(folder, shuffled, f"truth.{name}=0.123").spec.truth == expected
    scenario = {"scenarios": {"changed": {f"truth.{other}": 0.123}}}
    assert first_cell(folder, own | scenario).spec.truth == expected


def test_each_parameter_keeps_its_own_order(tmp_path):
    truth = first_cell(tmp_path, THERAPY, "truth.treated:week=0.5").spec.truth
    assert (truth["week:treated"], truth["sd_therapist__treated:week"]) == (0.5, 0.1)


def test_a_prior_is_replaced_or_deleted_in_either_order(tmp_path):
    priors = first_cell(tmp_path, THERAPY, "model.priors.treated:week=flat").spec.model.priors
    assert {name: prior.name for name, prior in priors.items()} == {"week:treated": "flat"}
    assert first_cell(tmp_path, THERAPY, "model.priors.treated:week=null").spec.model.priors == {}


def test_the_truth_follows_its_formula_and_estimands_the_fitted_one(tmp_path):
    formula = "truth.formula=y ~ treated * week + (0 + treated + week:treated | therapist)"
    bare = "cor_therapist__treated:week__treated"
    changes = [formula, "truth.treated:week=0.4", f"truth.{bare}=0.5"]
    changes += ['estimands.twice="2 * `treated:week`"']
    spec = first_cell(tmp_path, THERAPY, *changes).spec
    assert spec.truth["treated:week"] == 0.4
    assert spec.truth["cor_therapist__treated__treated:week"] == 0.5
    assert spec.estimands == {"twice": "2 * `week:treated`"}


def test_levels_with_a_colon_are_not_reordered(tmp_path):
    study = {
        "design": {
            "units": {"id": {"n": 9}},
            "factors": {name: {"levels": ["0", "1:2", "1:3"]} for name in "ab"},
        },
        "model": {"formula": "y ~ 0 + a:b", "family": "poisson"},
        "truth": {f"a{a}:b{b}": 0 for a, b in product(["0", "1:2", "1:3"], repeat=2)},
        "estimands": {"e": "mean(a=`1:2`, b = 1:3) - `b1:2:a1:3`"},
    }
    spec = first_cell(tmp_path, study, "truth.b1:2:a1:3=1").spec
    assert [name for name, value in spec.truth.items() if value] == ["a1:3:b1:2"]
    assert spec.estimands["e"] == "mean(a=`1:2`, b = 1:3) - `a1:3:b1:2`"
    with pytest.raises(InputError, match="unknown parameter"):
        first_cell(tmp_path, study, "truth.2:a1:b0=1")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  sigma", "  treated:week: 0.2\n  sigma", ":20: .*same parameter as week:treated"),
        ("truth:", "    treated:week: flat\ntruth:", ":13: .*same parameter as week:treated"),
        ("treated: 0.1", "treated: -1", ":19: truth.sd_therapist__week:treated: an SD cannot"),
        ("week:treated: normal(0, 1)", "treated:week: lkj(1)", ":12: .*cannot be a prior"),
        (
            "design:",
            "scenarios:\n  s:\n    truth.treated:week: 1\n    truth.week:treated: 2\ndesign:",
            ":4: .*same parameter as truth.treated:week",
        ),
    ],
)
def test_errors_point_at_what_was_written(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        first_cell(tmp_path, THERAPY.replace(old, new))


def test_a_pilot_takes_either_order(tmp_path, program):
    data = prestudy.simulate(write_study(tmp_path, THERAPY))
    formula = yaml.safe_load(THERAPY)["model"]["formula"]
    fits = [
        prestudy.fit(
            data,
            formula,
            "gaussian",
            engine="laplace",
            priors={name: "normal(0, 0.01)"},
            estimands={"twice": f"2 * `{name}`"},
        )
        for name in ("week:treated", "treated:week")
    ]
    pd.testing.assert_frame_equal(fits[0].parameters, fits[1].parameters)
    assert fits[1].priors["week:treated"] == "normal(0, 0.01)"
    slopes = fits[1].group_effects.query("term == 'treated:week'")
    fixed = fits[1].draws["week:treated"].mean()
    assert np.allclose(slopes["total_estimate"] - slopes["estimate"], fixed, atol=0)

    written = tmp_path / "written.yaml"
    effect = {"treated:week": [0.3]}
    options = {"engine": "ml", "write_study": written, "effect": effect}
    prestudy.fit(data, "y ~ week * treated + (1 | patient)", "gaussian", **options)
    assert "week:treated" in written.read_text()
    assert "treated:week" not in written.read_text()
