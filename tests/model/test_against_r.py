"""Matrices, names and default priors, against what reference/make_reference.R stored."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prestudy.families.table import find_family
from prestudy.model.distributions import parse_distribution
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out, read_response
from prestudy.model.priors import resolve_priors

STORED = (Path(__file__).parent / "reference" / "reference.jsonl").read_text(encoding="utf-8")
ABOUT, *CASES = map(json.loads, STORED.splitlines())
DATA = pd.DataFrame(ABOUT["data"]).astype(
    {name: pd.CategoricalDtype(levels) for name, levels in ABOUT["levels"].items()}
)


@pytest.fixture(params=CASES, ids=lambda case: f"{case['family']}: {case['formula']}")
def case(request):
    return request.param


@pytest.fixture
def layout(case):
    categories = 4 if case["family"] == "cumulative" else 0
    formula, family = parse_formula(case["formula"]), find_family(case["family"])
    return lay_out(Model(formula, family, {}, dict(case["codings"]), categories), DATA)


def test_fixed_effects(case, layout):
    fixed = layout.matrices.fixed
    assert list(layout.model.slopes(fixed).names) == case["names"]
    np.testing.assert_allclose(fixed.values.T, case["matrix"], atol=1e-7)
    np.testing.assert_allclose(layout.matrices.offset, case["offset"] or 0, atol=1e-7)


def test_group_effects_and_their_parameters(case, layout):
    groupings = {grouping.name: grouping for grouping in layout.matrices.groupings}
    names = []
    for position, effect in enumerate(case["varying"]):
        grouping = groupings[effect["group"]]
        column = grouping.columns.names.index(effect["coef"])
        np.testing.assert_allclose(grouping.columns.values[:, column], effect["values"], atol=1e-7)
        assert [grouping.levels[at] for at in grouping.index] == effect["levels"]
        names.append(f"sd_{effect['group']}__{effect['coef']}")
        names += [
            f"cor_{effect['group']}__{earlier['coef']}__{effect['coef']}"
            for earlier in case["varying"][:position]
            if effect["cor"] and earlier["block"] == effect["block"]
        ]
    for kind in ("sd", "cor"):
        ours = [name for name, own in layout.parameters.items() if own == kind]
        assert ours == [name for name in names if name.startswith(kind)]


def test_default_priors(case, layout):
    priors = resolve_priors(layout, read_response(layout, DATA))
    by_class = {kind: prior for kind, group, coef, prior in case["priors"] if not (group or coef)}
    assert set(by_class) == set(layout.parameters.values())
    slopes = {coef for kind, _, coef, _ in case["priors"] if kind == "b" and coef}
    assert slopes == {name for name, kind in layout.parameters.items() if kind == "b"}
    for name, kind in layout.parameters.items():
        expected = parse_distribution(by_class[kind] or "flat")
        assert priors[name].name == expected.name
        assert priors[name].arguments == pytest.approx(expected.arguments), name
