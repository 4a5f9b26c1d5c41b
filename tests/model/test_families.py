import numpy as np
import pytest
from scipy import special, stats

from prestudy.engines.terms import make_terms
from prestudy.families.table import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out

LINEAR = np.linspace(-2, 2.5, 12)
UNIFORMS = np.random.default_rng(1).uniform(size=12)
AUXILIARY = {"sigma": [0.7], "shape": [2.5], "thresholds": [-1.0, 0.2, 1.5], None: []}


def ordinal_log_density(response, linear, thresholds):
    below = special.expit(np.r_[-np.inf, thresholds, np.inf] - linear[:, None])
    return np.log(np.diff(below)[np.arange(len(linear)), response.astype(int) - 1])


LOG_DENSITIES = {
    "bernoulli": lambda y, eta, _: stats.bernoulli.logpmf(y, special.expit(eta)),
    "binomial": lambda y, eta, _: stats.binom.logpmf(y, 7, special.expit(eta)),
    "gaussian": lambda y, eta, sigma: stats.norm.logpdf(y, eta, sigma),
    "lognormal": lambda y, eta, sigma: stats.lognorm.logpdf(y, sigma, scale=np.exp(eta)),
    "poisson": lambda y, eta, _: stats.poisson.logpmf(y, np.exp(eta)),
    "negbinomial": lambda y, eta, shape: stats.nbinom.logpmf(
        y, shape, shape / (shape + np.exp(eta))
    ),
    "cumulative": ordinal_log_density,
}


@pytest.fixture(params=FAMILIES)
def setting(request):
    family = FAMILIES[request.param]
    return (
        family,
        np.array(AUXILIARY[family.auxiliary]),
        np.array(7.0 if family.needs_trials else 1.0),
    )


def derivatives(family, response, linear, auxiliary, trials):
    """Each row's slope and curvature, as the engines' core has them."""
    formula = parse_formula(f"y{f' | trials({trials:.0f})' * family.needs_trials} ~ row")
    model = Model(formula, family, categories=4 * (family.name == "cumulative"))
    layout = lay_out(model, {"row": np.arange(len(linear))})
    return make_terms(layout, response, model.categories).row_derivatives(linear, auxiliary)


def test_derivatives_equal_finite_differences(setting):
    family, auxiliary, trials = setting
    response, step = family.quantile(UNIFORMS, LINEAR, auxiliary, trials), 1e-3
    left, middle, right = (
        LOG_DENSITIES[family.name](response, LINEAR + shift, auxiliary)
        for shift in (-step, 0, step)
    )
    slope, curvature = derivatives(family, response, LINEAR, auxiliary, trials)
    np.testing.assert_allclose(slope, (right - left) / (2 * step), atol=1e-5)
    np.testing.assert_allclose(curvature, (2 * middle - left - right) / step**2, atol=1e-5)


def test_draws_have_the_stated_mean_and_no_expected_slope(setting):
    family, auxiliary, trials = setting
    uniforms, linear = (np.arange(5000) + 0.5) / 5000, np.full(5000, 0.4)
    response = family.quantile(uniforms, linear, auxiliary, trials)
    assert (np.diff(response) >= 0).all()
    assert response.mean() / trials == pytest.approx(family.mean(linear, auxiliary)[0], rel=2e-3)
    assert abs(derivatives(family, response, linear, auxiliary, trials)[0].mean()) < 2e-3


def test_derivatives_stay_finite_far_out(setting):
    family, auxiliary, trials = setting
    results = derivatives(family, np.ones(2), np.array([-300.0, 300.0]), auxiliary, trials)
    assert np.isfinite(results).all()
