"""The engine beside posteriors that are integrated here, from scipy's densities alone.

Each model has at most five parameters once its group effects are integrated out, so importance
sampling from a wide proposal gives its moments with a known, small error.
"""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit, logsumexp
from support import assert_near, moments_with_errors

from prestudy.families.table import FAMILIES
from prestudy.inference.fitting import fit_problem
from prestudy.model.distributions import parse_distribution
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model
from prestudy.pilot.fit import pose_problem
from prestudy.study.spec import FitSettings

pytestmark = pytest.mark.usefixtures("program")


@pytest.fixture(params=["stan", "laplace"])
def engine(request):
    return request.param


def moments(problem, result, name):
    """With their errors. For `laplace` they are those of as many random draws as it made."""
    if result.engine == "stan":
        return moments_with_errors(result.draws[name])
    own = {k: values[problem.names.index(name)] for k, values in result.estimates.numbers.items()}
    error = own["se"] / np.sqrt(own["ess_bulk"])
    return (own["estimate"], error), (own["se"], error)


def fit(engine, data, formula, family, priors, keep_effects=False, categories=0):
    parsed = {key: parse_distribution(text) for key, text in priors.items()}
    model = Model(parse_formula(formula), FAMILIES[family], parsed, categories=categories)
    problem = replace(pose_problem(model, data, {}, True), keep_effects=keep_effects)
    result = fit_problem(problem, FitSettings(engine=engine, draws=5000), 1)
    assert (result.status, result.engine) == ("ok", engine), result.reason
    return partial(moments, problem, result)


def assert_posterior(result, log_density, start, report, size=40_000, shape=None):
    """`log_density` and `report` take unbounded coordinates, one array for each."""
    # With a `shape` for the proposal, rounding error may be too large for derivatives.
    method = "BFGS" if shape is None else "Powell"
    found = optimize.minimize(lambda at: -log_density(*at[:, None])[0], start, method=method)
    proposal = stats.multivariate_t(found.x, shape or 2 * found.hess_inv, df=4, seed=1)
    points = proposal.rvs(size)
    with np.errstate(all="ignore"):
        densities = np.concatenate([log_density(*part.T) for part in np.array_split(points, 40)])
        log_weights = np.nan_to_num(densities, nan=-np.inf) - proposal.logpdf(points)
    weights = np.exp(log_weights - logsumexp(log_weights))
    assert 1 / (weights @ weights) > size / 20
    points, weights = points[weights > 1e-15], weights[weights > 1e-15]
    for name, values in report(*points.T).items():
        mean = weights @ values
        squares = (values - mean) ** 2
        sd = np.sqrt(weights @ squares)
        exact = [
            (mean, np.sqrt(weights**2 @ squares)),
            (sd, np.sqrt(weights**2 @ (squares - sd**2) ** 2) / (2 * sd)),
        ]
        for ours, theirs in zip(result(name), exact, strict=True):
            assert_near(ours[0], theirs[0], np.hypot(ours[1], theirs[1]), name)


def clustered(generator):
    """Seven unequal clusters, and a predictor whose mean is not 0."""
    cluster = np.repeat(np.arange(7), [2, 3, 4, 5, 6, 7, 8])
    x = generator.integers(0, 3, len(cluster)).astype(float)
    linear = 0.3 + 0.4 * x + generator.normal(0, 0.7, 7)[cluster]
    return pd.DataFrame({"g": cluster, "x": x, "exposure": 1 + cluster % 2}), linear


LIKELIHOODS = {
    "bernoulli": lambda eta, _: stats.bernoulli(expit(eta)),
    "binomial": lambda eta, _: stats.binom(4, expit(eta)),
    "poisson": lambda eta, _: stats.poisson(np.exp(eta)),
    "negbinomial": lambda eta, shape: stats.nbinom(shape, shape / (shape + np.exp(eta))),
    "lognormal": lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)),
}


@pytest.mark.parametrize(
    ("family", "is_continuous"),
    [*product([*LIKELIHOODS, "cumulative"], [False]), ("negbinomial", True), ("cumulative", True)],
)
def test_a_random_intercept_in_each_family_equals_quadrature(engine, family, is_continuous):
    generator = np.random.default_rng(3)
    data, linear = clustered(generator)
    data["x"] += is_continuous * np.sin(data.index) / 3
    offset = np.log(data["exposure"].to_numpy())
    if family == "cumulative":
        y = 1 + np.searchsorted([0.5, 2], linear + offset + generator.logistic(size=len(data)))
    else:
        y = LIKELIHOODS[family](linear + offset, 1.5).rvs(random_state=generator)
    extra = {"negbinomial": "shape", "lognormal": "sigma"}.get(family)
    priors = {"Intercept": "cauchy(0.5, 1)", "b": "normal(0.2, 0.6)", "sd": "gamma(2, 4)"}
    formula = f"y{' | trials(4)' * (family == 'binomial')} ~ x + offset(log(exposure)) + (1 | g)"
    priors |= {extra: "inv_gamma(6, 8)"} if extra else {}
    result = fit(
        engine, data.assign(y=y), formula, family, priors, categories=3 * (family == "cumulative")
    )

    nodes, node_weights = np.polynomial.hermite_e.hermegauss(31)
    centered, member = (data["x"] - data["x"].mean()).to_numpy(), np.eye(7)[data["g"]]

    def log_density(first, slope, log_sd, log_extra):
        sd, positive = np.exp(log_sd), np.exp(log_extra)
        prior = stats.cauchy.logpdf(first, 0.5) + stats.norm.logpdf(slope, 0.2, 0.6)
        prior += stats.gamma.logpdf(sd, 2, scale=0.25) + log_sd + log_extra
        eta = (np.outer(slope, centered) + offset)[:, None] + np.outer(sd, nodes)[..., None]
        first, positive = first[:, None, None], positive[:, None, None]
        if family == "cumulative":
            prior += stats.cauchy.logpdf(first + positive, 0.5).ravel()
            below = expit(first - eta), expit(first + positive - eta)
            rows = np.log(np.choose(y - 1, [below[0], below[1] - below[0], 1 - below[1]]) + 1e-300)
        else:
            prior += stats.invgamma.logpdf(positive.ravel(), 6, scale=8)
            given = LIKELIHOODS[family](first + eta, positive)
            rows = given.logpdf(y) if family == "lognormal" else given.logpmf(y)
        by_cluster = np.maximum(rows, -1e300) @ member
        return prior + logsumexp(by_cluster, axis=1, b=node_weights[:, None]).sum(axis=1)

    def report(first, slope, log_sd, log_extra):
        shift = slope * data["x"].mean()
        shared = {"x": slope, "sd_g__Intercept": np.exp(log_sd)}
        if family == "cumulative":
            return shared | {
                "Intercept[1]": first + shift,
                "Intercept[2]": first + np.exp(log_extra) + shift,
            }
        return shared | {"Intercept": first - shift} | ({extra: np.exp(log_extra)} if extra else {})

    assert_posterior(result, log_density, [0.5, 0.3, -0.5, 0.3], report, size=12_000)


@pytest.mark.parametrize("keep_effects", [False, True])
@pytest.mark.parametrize("layout", ["crossed", "crossed with gaps", "nested"])
def test_two_gaussian_groupings_equal_the_marginal_likelihood(engine, layout, keep_effects):
    generator = np.random.default_rng(4)
    a, b = np.repeat(np.arange(4), 6), np.tile(np.arange(6), 4)
    b = np.arange(24) // 2 if layout == "nested" else b
    y = (
        5
        + a % 2
        + generator.normal(size=4)[a]
        + generator.normal(size=12)[b]
        + generator.normal(size=24)
    )
    data = pd.DataFrame({"a": a, "b": b, "x": a % 2 * 1.0, "y": y})
    data = data if layout == "crossed" else data.drop([1, 8, 9, 20])
    priors = {"b": "normal(0, 4)", "sd": "exponential(1)", "sigma": "exponential(0.5)"}
    formula = "y ~ 0 + Intercept + x + (1 | a) + (1 | b)"
    result = fit(engine, data, formula, "gaussian", priors, keep_effects)

    a, b, x, y = data.to_numpy().T
    shared = np.array([np.equal.outer(a, a), np.equal.outer(b, b), np.eye(len(y))])

    def log_density(intercept, slope, *logs):
        sds = np.exp(np.clip(logs, -8, 5))
        covariance = np.tensordot(sds.T**2, shared, 1)
        errors = (y - intercept[:, None] - np.outer(slope, x))[..., None]
        squares = (errors * np.linalg.solve(covariance, errors)).sum(axis=(1, 2))
        prior = -(intercept**2 + slope**2) / 32 - [1, 1, 0.5] @ np.exp(logs) + sum(logs)
        return prior - 0.5 * (squares + np.linalg.slogdet(covariance)[1])

    def report(intercept, slope, *logs):
        names = ("sd_a__Intercept", "sd_b__Intercept", "sigma")
        return {"Intercept": intercept, "x": slope} | dict(zip(names, np.exp(logs), strict=True))

    assert_posterior(result, log_density, [5, 1, 0, 0, 0], report)


def test_a_poisson_regression_with_an_offset_equals_its_density(engine):
    generator = np.random.default_rng(6)
    x, offset = generator.normal(1, 1, (2, 25))
    y = generator.poisson(np.exp(offset + 0.3 * x - 1))
    data, formula = pd.DataFrame({"x": x, "o": offset, "y": y}), "y ~ 0 + Intercept + x + offset(o)"
    result = fit(engine, data, formula, "poisson", {"b": "normal(0, 1)"})

    def log_density(intercept, slope):
        rows = stats.poisson.logpmf(y, np.exp(intercept[:, None] + np.outer(slope, x) + offset))
        return rows.sum(axis=1) - (intercept**2 + slope**2) / 2

    assert_posterior(result, log_density, [0, 0], lambda a, b: {"Intercept": a, "x": b})


@pytest.mark.parametrize(
    ("keep_effects", "sigma"), [(False, 1), (True, 1), (False, 1e-3), (True, 1e-3)]
)
def test_crossed_gaussian_slopes_equal_the_marginal_likelihood(keep_effects, sigma):
    generator = np.random.default_rng(7)
    a, b, x = np.indices((3, 9, 2)).reshape(3, -1)
    effects = generator.normal(size=(3, 9))
    y = effects[0, a] + effects[1, b] + x * effects[2, b] + generator.normal(0, sigma, len(a))
    data = pd.DataFrame({"a": a, "b": b, "x": x * 1.0, "y": y})
    priors = {"b": "normal(0, 2)", "sd": "exponential(1)", "sigma": f"exponential({1 / sigma})"}
    formula = "y ~ 0 + Intercept + (1 | a) + (1 + x || b)"
    result = fit("stan", data, formula, "gaussian", priors, keep_effects)

    same = np.equal.outer(b, b)
    shared = np.array([np.equal.outer(a, a), same, same * np.outer(x, x), np.eye(len(y))])
    units = np.array([[1], [1], [1], [sigma]])

    def log_density(*logs):
        sds = units * np.exp(np.clip(logs, -8, 4))
        covariance = 4 + np.tensordot(sds.T**2, shared, 1) + 1e-10 * shared[-1]
        squares = np.linalg.solve(covariance, y[:, None])[..., 0] @ y
        return sum(logs - np.exp(logs)) - 0.5 * (squares + np.linalg.slogdet(covariance)[1])

    def report(*logs):
        names = ("sd_a__Intercept", "sd_b__Intercept", "sd_b__x", "sigma")
        return dict(zip(names, units * np.exp(logs), strict=True))

    assert_posterior(result, log_density, [0] * 4, report, 8000, shape=[0.5, 0.12, 0.12, 0.03])


@pytest.mark.parametrize("engine", ["stan", "laplace", "ml"])
def test_group_effects_are_each_levels_own_line_when_there_is_little_noise(engine):
    generator = np.random.default_rng(8)
    g, x = np.indices((12, 5)).reshape(2, -1)
    lines = generator.normal(size=(12, 2))
    y = lines[g, 0] + lines[g, 1] * x + generator.normal(0, 0.01, len(g))
    model = Model(parse_formula("y ~ x + (1 + x | g)"), FAMILIES["gaussian"])
    problem = pose_problem(model, pd.DataFrame({"g": g, "x": x * 1.0, "y": y}), {}, engine != "ml")
    result = fit_problem(replace(problem, keep_effects=True), FitSettings(engine=engine), 1)
    found = result.effects["g"].mean(axis=0) + [result.draws[n].mean() for n in ("Intercept", "x")]
    # Five standard errors of a line's intercept.
    np.testing.assert_allclose(found, lines, atol=0.04)


@pytest.mark.parametrize(("level", "scale"), [(0, 1), (1e9, 1), (0, 1e-6), (0, 1e7)])
def test_a_regression_with_flat_priors_is_students_t_on_any_scale(engine, level, scale):
    generator = np.random.default_rng(5)
    x = 2000 + generator.normal(size=20)
    y = level + scale * (x - 2000 + generator.normal(size=20))
    flat = dict.fromkeys(("Intercept", "b", "sigma"), "flat")
    result = fit(engine, pd.DataFrame({"x": x, "y": y}), "y ~ x", "gaussian", flat)
    line = stats.linregress(x, y - level)
    # A flat prior on sigma leaves n - 3 degrees of freedom.
    exact = stats.t(17, line.slope, line.stderr * np.sqrt(18 / 17))
    for ours, truth in zip(result("x"), (exact.mean(), exact.std()), strict=True):
        assert_near(ours[0], truth, ours[1])
