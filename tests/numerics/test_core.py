"""The block-structured core beside dense linear algebra, on random designs."""

import math

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, special

from prestudy.engines.arrangement import new_unknowns
from prestudy.engines.ml.search import laplace_search, reml_search
from prestudy.engines.structure import Structure
from prestudy.engines.terms import make_terms
from prestudy.families.table import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.numerics import elementary
from prestudy.numerics.criterion import evaluate

pytestmark = pytest.mark.usefixtures("program")

GROUP_TERMS = [
    "(1 | person)",
    "(1 + x | person)",
    "(1 + x + time || person)",
    "(1 + time | item)",
    "(1 | site)",
    "(1 + x | person:item)",
    "(1 | person:time)",
]
formulas = st.lists(st.sampled_from(GROUP_TERMS), max_size=4, unique_by=lambda t: t.split()[-1])


def random_terms(groups, family, seed, kept=0.8, people=8, items=5):
    random = np.random.default_rng(seed)
    person, item, time = np.indices((people, items, 3)).reshape(3, -1)
    table = {"person": person, "item": item, "time": time, "site": 3 * person // people}
    table["x"] = random.normal(size=len(person)) if kept < 1 else (person + item) % 2 - 0.3
    table["z"] = random.normal(size=people)[person]
    chosen = random.random(len(person)) < kept
    formula = parse_formula(" + ".join(["y ~ x + z + time", *groups]))
    model = Model(formula, FAMILIES[family], categories=3 * (family == "cumulative"))
    layout = lay_out(model, {name: column[chosen] for name, column in table.items()})
    auxiliary = np.array([-0.5, 1] if model.is_ordinal else [1.5])
    linear = random.normal(size=people)[person[chosen]]
    response = model.family.quantile(random.random(len(linear)), linear, auxiliary, layout.trials)
    return make_terms(Structure(layout), response), response, random


def evaluate_at(search, point):
    return evaluate(search.criterion, point, new_unknowns(search.terms.strata), True)


def assert_gradient(search, point):
    differences = [
        evaluate_at(search, point + step).deviance.value
        - evaluate_at(search, point - step).deviance.value
        for step in 1e-4 * np.eye(len(point))
    ]
    gradient = evaluate_at(search, point).gradient
    np.testing.assert_allclose(gradient, np.divide(differences, 2e-4), rtol=1e-4, atol=2e-4)


@settings(max_examples=40)
@given(formulas, st.integers(0, 1000), st.sampled_from([5, 40]))
def test_reml_equals_the_dense_formula(groups, seed, items):
    terms, response, random = random_terms(groups, "gaussian", seed, items=items, people=6)
    search = reml_search(terms, condense=False)
    # Some of the covariances are singular.
    point = random.normal(size=len(search.start)) * (random.random(len(search.start)) < 0.8)
    fixed, covariance = terms.structure.fixed, np.eye(len(response))
    for grouping, root in zip(
        terms.structure.groupings, search.covariances.roots(point), strict=True
    ):
        columns = grouping.columns.values @ root[: len(grouping.columns.names)]
        covariance += np.equal.outer(grouping.index, grouping.index) * (columns @ columns.T)
    lower = linalg.cholesky(covariance, lower=True)
    x, y = (linalg.solve_triangular(lower, values, lower=True) for values in (fixed, response))
    freedom = len(y) - x.shape[1]
    variance = np.linalg.lstsq(x, y)[1][0] / freedom
    expected = 2 * np.log(lower.diagonal()).sum() + np.linalg.slogdet(x.T @ x)[1]
    expected += freedom * (1 + np.log(2 * np.pi * variance))

    found = evaluate_at(search, point).deviance
    assert found.value == pytest.approx(expected, abs=1e-7)
    np.testing.assert_allclose(found.fixed_matrix, np.linalg.inv(x.T @ x), atol=1e-10)
    assert_gradient(search, point)


@settings(max_examples=30)
@given(
    formulas,
    st.sampled_from(["bernoulli", "poisson", "negbinomial", "cumulative"]),
    st.integers(0, 99),
)
def test_the_laplace_gradient_equals_finite_differences(groups, family, seed):
    terms, _, random = random_terms(groups, family, seed)
    search = laplace_search(terms)
    assert_gradient(search, search.start + random.normal(0, 0.2, len(search.start)))


@pytest.mark.parametrize("people", ["(1 | person)", "(1 + x + time | person)"])
@pytest.mark.parametrize("others", [["(1 + x | item)"], ["(1 + time | item)", "(1 | site)"]])
def test_a_condensed_balanced_design_has_the_same_likelihood(people, others):
    terms, _, random = random_terms([people, *others], "gaussian", 1, kept=1, people=90, items=60)
    full, small = (reml_search(terms, condense) for condense in (False, True))
    assert len(small.terms.likelihood.response) < len(terms.likelihood.response) / 50
    point = random.normal(size=len(full.start))
    expected, found = (evaluate_at(search, point) for search in (full, small))
    assert found.deviance.value == pytest.approx(expected.deviance.value, abs=1e-6)
    np.testing.assert_allclose(found.gradient, expected.gradient, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(found.x[-5:], expected.x[-5:], atol=1e-9)


@numba.njit
def elementary_functions(x):
    logs = elementary.log(abs(x) + 1e-300), *elementary.log_rising(math.exp(x / 30), 7.0)
    return elementary.exp(x), elementary.softplus(x), *logs


@given(st.floats(-700, 700))
def test_elementary_functions_are_accurate(x):
    terms = math.exp(x / 30) + np.arange(7)
    expected = [math.exp(x), special.softplus(x), math.log(abs(x) + 1e-300), np.log(terms).sum()]
    *found, slope = elementary_functions(x)
    np.testing.assert_allclose(found[:2], expected[:2], rtol=1e-11)
    np.testing.assert_allclose(found[2:], expected[2:], atol=1e-10)
    assert slope == pytest.approx((1 / terms).sum(), rel=1e-10)
