import numpy as np
import pandas as pd
import pytest

from prestudy.errors import InputError
from prestudy.families.table import find_family
from prestudy.model.distributions import parse_distribution
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.model.outcome import check_outcome, unbounded_effect
from prestudy.model.priors import resolve_priors

DATA = pd.DataFrame(
    {"arm": pd.Categorical([*"aaaabbbb"]), "x": [1.0, 2, 3, 4, 1, 2, 3, 4], "n": 3.0}
)


def case(formula, family, response, data=DATA, **priors):
    given = {key: parse_distribution(text) for key, text in priors.items()}
    family = find_family(*family.split())
    categories = 4 * family.is_ordinal
    layout = lay_out(Model(parse_formula(formula), family, given, {}, categories), data)
    response = np.array(response, dtype=float)
    return layout, response, resolve_priors(layout, response)


@pytest.mark.parametrize(
    ("formula", "family", "response", "named"),
    [
        ("y ~ arm + x", "bernoulli", [0, 0, 0, 0, 1, 1, 1, 1], "'armb' predicts"),
        ("y ~ arm + x", "bernoulli", [0, 0, 0, 0, 0, 1, 1, 0], "'armb' predicts"),
        ("y ~ arm + x", "bernoulli", [0, 0, 0, 1, 0, 1, 1, 1], "'armb' with 'x' predicts"),
        ("y ~ 0 + arm", "bernoulli", [0, 1, 0, 1, 1, 1, 1, 1], "'armb' predicts"),
        ("y | trials(n) ~ arm", "binomial", [1, 2, 0, 1, 3, 3, 3, 3], "'armb' predicts"),
        ("y ~ arm", "bernoulli probit", [0, 1, 0, 1, 1, 1, 1, 1], "'armb' predicts"),
        ("y ~ arm + x", "poisson", [0, 0, 0, 0, 2, 5, 0, 1], "'armb' predicts"),
        ("y ~ arm", "negbinomial", [3, 0, 1, 0, 0, 0, 0, 0], "'armb' predicts"),
        ("y ~ arm", "cumulative", [1, 2, 1, 2, 2, 3, 4, 3], "'armb' predicts"),
    ],
)
def test_separation_matters_under_flat_priors_only(formula, family, response, named):
    with pytest.raises(InputError, match=rf"separation: {named}.*b: normal\(0, 2.5\)"):
        check_outcome(*case(formula, family, response))
    assert unbounded_effect(*case(formula, family, response, b="normal(0, 1)")) is None


@pytest.mark.parametrize(
    ("formula", "family", "response"),
    [
        ("y ~ arm + x", "bernoulli", [0, 1, 0, 0, 1, 0, 1, 1]),
        ("y | trials(n) ~ arm", "binomial", [1] * 8),
        ("y ~ arm", "poisson", [0, 0, 0, 1, 7, 8, 9, 9]),
        ("y ~ arm", "cumulative", [1, 1, 1, 3, 2, 3, 3, 3]),
        ("y ~ arm", "bernoulli probit", [0, 1, 0, 0, 1, 0, 1, 1]),
        ("y ~ arm", "student", [-1, -2, -1, -3, 1, 2, 1, 3]),
        ("y ~ x", "gaussian", 1e9 + DATA.x + np.arange(8) / 10),
    ],
)
def test_sound_outcomes_pass(formula, family, response):
    assert check_outcome(*case(formula, family, response)) is None


def test_only_the_separating_slope_needs_a_prior():
    setting = ("y ~ arm + x", "bernoulli", [0, 0, 0, 0, 0, 1, 1, 0])
    assert unbounded_effect(*case(*setting, armb="normal(0, 1)")) is None
    assert "'armb'" in unbounded_effect(*case(*setting, x="normal(0, 1)"))


def test_one_covariate_separates_exactly_when_the_classes_do_not_overlap():
    generator, seen = np.random.default_rng(3), []
    for _ in range(150):
        x = generator.integers(-6, 7, 12).astype(float)
        y = x + generator.logistic(size=12) > 0
        x[:2], y[:2] = (6, -6), (True, False)
        apart = x[~y].max() <= x[y].min() or x[y].max() <= x[~y].min()
        data = pd.DataFrame({"x": 1e6 + x})
        assert bool(unbounded_effect(*case("y ~ x", "bernoulli", y, data))) == apart
        seen.append(apart)
    assert 20 < sum(seen) < 130


@pytest.mark.parametrize(
    ("formula", "family", "value"),
    [
        ("y ~ arm", "bernoulli", 1),
        ("y | trials(n) ~ arm", "binomial", 3),
        ("y ~ arm", "bernoulli probit", 1),
        ("y ~ arm", "poisson", 0),
        ("y ~ arm", "cumulative", 2),
        ("y ~ arm", "gaussian", 2.5),
    ],
)
def test_constant_outcome(formula, family, value):
    assert unbounded_effect(*case(formula, family, [value] * 8))
    with pytest.raises(InputError, match="constant"):
        check_outcome(*case(formula, family, [value] * 8, b="normal(0, 1)"))


@pytest.mark.parametrize(
    ("formula", "family", "response"),
    [
        ("y ~ x", "gaussian", 0.1 + DATA.x / 3),
        ("y ~ x", "student", 0.1 + DATA.x / 3),
        ("y ~ x", "lognormal", np.exp(DATA.x)),
        ("y ~ 1 + offset(x)", "gaussian", DATA.x),
    ],
)
def test_exact_fit(formula, family, response):
    with pytest.raises(InputError, match="exactly"):
        check_outcome(*case(formula, family, response))


def test_flat_threshold_of_an_unused_end_category():
    setting = case("y ~ arm", "cumulative", [1, 2, 3, 1, 2, 3, 1, 2], Intercept="flat")
    assert "'Intercept[3]'" in unbounded_effect(*setting)
