"""A model's Bayes factor beside marginal likelihoods that are integrated here."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, special, stats
from support import assert_near

import prestudy
from prestudy.engines.record import Problem
from prestudy.families.table import FAMILIES
from prestudy.inference.fitting import fit_problem
from prestudy.model.distributions import parse_distribution
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.model.priors import resolve_priors
from prestudy.study.spec import FitSettings

pytestmark = [
    pytest.mark.usefixtures("program"),
    pytest.mark.parametrize("engine", ["laplace", "stan"]),
]
SLOPES = np.arange(-400, 401) / 40


def found(engine, data, formula, family, priors, draws=4000, seed=1):
    """x's log Bayes factor, the log of its posterior's share below 0, and the factor's error."""
    parsed = {key: parse_distribution(text) for key, text in priors.items()}
    layout = lay_out(Model(parse_formula(formula), FAMILIES[family], parsed), data)
    y = data["y"].to_numpy(float)
    problem = Problem(layout, y, resolve_priors(layout, y))
    fit = fit_problem(problem, FitSettings(engine=engine, draws=draws), seed)
    columns = ("log_bf10", "log_below_0", "log_bf10_mcse")
    return np.array([fit.estimates.numbers[name][1] for name in columns])


def exact(log_likelihood, prior):
    """From the marginal likelihood at each of `SLOPES`."""
    joint = log_likelihood + prior.logpdf(SLOPES) + np.log(SLOPES[1] - SLOPES[0])
    total = special.logsumexp(joint)
    below = special.logsumexp(joint, b=np.heaviside(-SLOPES, 0.5)) - total
    return np.array([total - log_likelihood[400], below])


def assert_close_and_ordered(ours, truth):
    ours, truth = np.array(ours), np.array(truth)
    within = truth[:, 0] < np.log(1000)
    assert truth[:, 0].min() < -1.5 and truth[within, 0].max() > 4 and not within.all()
    np.testing.assert_allclose(ours[within, 0], truth[within, 0], atol=0.1)
    np.testing.assert_allclose(ours[within, 1], truth[within, 1], atol=0.2)
    assert_near(ours[within, 0], truth[within, 0], ours[within, 2])
    assert (ours[within, 2] < 0.15).all()
    assert np.isfinite(ours).all()
    assert (np.diff(ours[:, 0]) > 0).all()


@pytest.mark.parametrize(
    ("clusters", "effects"), [(8, [0, 1, 2, 3, 4, 6.5]), (60, [0, 0.2, 0.35, 0.48, 1, 3])]
)
def test_a_cluster_trial_equals_quadrature(engine, clusters, effects):
    """With few clusters, the null needs a far larger SD than any that the posterior visits."""
    random, x = np.random.default_rng(1), np.arange(clusters) % 2 - 0.5
    noise = 0.3 * random.normal(size=(clusters, 1)) + random.normal(size=(clusters, 5))
    noise -= np.outer(x, x @ noise.mean(axis=1) / (x @ x))
    sd, sigma = (
        np.exp(np.linspace(-7, 4, 150))[:, None, None],
        np.exp(np.linspace(-1, 1, 50))[:, None],
    )
    variance = sd**2 + sigma**2 / 5
    priors = {
        "Intercept": "flat",
        "b": "cauchy(0, 2)",
        "sd": "exponential(0.2)",
        "sigma": "exponential(1)",
    }
    ours, truth = [], []
    for effect in effects:
        y = noise + effect * x[:, None]
        data = pd.DataFrame({"y": y.ravel(), "x": x.repeat(5), "g": np.arange(y.size) // 5})
        ours.append(found(engine, data, "y ~ x + (1 | g)", "gaussian", priors))
        between = (y.mean(axis=1) - SLOPES[:, None] * x).var(axis=1) * clusters
        logs = -(clusters - 1) / 2 * np.log(variance) - between / (2 * variance)
        logs += -4 * clusters * np.log(sigma) - 5 * y.var(axis=1).sum() / (2 * sigma**2)
        logs += np.log(sd * sigma) - 0.2 * sd - sigma
        truth.append(exact(special.logsumexp(logs, axis=(0, 1)), stats.cauchy(0, 2)))
    assert_close_and_ordered(ours, truth)


def test_a_logistic_model_with_few_rows_a_person_equals_quadrature(engine):
    x, nodes, weights = np.arange(60) % 2 - 0.5, *np.polynomial.hermite_e.hermegauss(25)
    random = np.random.default_rng(2)
    latent = -0.5 + np.repeat(
        random.normal(size=(30, 1)) + random.logistic(size=(30, 4)), 2, axis=0
    )
    intercept, sd = np.linspace(-3, 2.5, 36)[:, None, None], np.linspace(0.05, 4.45, 45)[:, None]
    slopes = SLOPES[::8]
    tables = {}
    for side in (-0.5, 0.5):
        eta = (intercept + side * slopes)[..., None] + sd[..., None] * nodes
        for count in range(5):
            tables[side, count] = np.log(stats.binom.pmf(count, 4, special.expit(eta)) @ weights)
    priors = {"Intercept": "normal(0, 2)", "b": "normal(0, 3)", "sd": "exponential(1)"}
    ours, truth = [], []
    for effect in (0, 0.7, 1.3, 1.8, 2.1, 4):
        y = latent + effect * x[:, None] > 0
        data = pd.DataFrame({"y": y.ravel(), "x": x.repeat(4), "g": np.arange(y.size) // 4})
        ours.append(found(engine, data, "y ~ x + (1 | g)", "bernoulli", priors))
        logs = (
            sum(tables[own] for own in zip(x, y.sum(axis=1), strict=True)) - intercept**2 / 8 - sd
        )
        smooth = interpolate.CubicSpline(slopes, special.logsumexp(logs, axis=(0, 1)))
        truth.append(exact(smooth(SLOPES), stats.norm(0, 3)))
    assert_close_and_ordered(ours, truth)


def log_marginal_by_bridge(data, has_slope):
    """Meng & Wong's (1996) estimate from NUTS draws, with a normal partner."""
    priors = {"Intercept": "normal(0, 2)", "sd": "exponential(1)"} | (
        {"b": "normal(0, 1)"} if has_slope else {}
    )
    formula = f"y ~ {'x +' * has_slope} (1 | g) + (1 | item)"
    fitted = prestudy.fit(data, formula, "bernoulli", priors=priors, settings={"draws": 5000})
    draws, effects = fitted.draws, [fitted.fit.effects[name][..., 0] for name in ("g", "item")]
    sds = draws[["sd_g__Intercept", "sd_item__Intercept"]].to_numpy()
    points = np.hstack(
        [
            np.log(sds),
            effects[0] / sds[:, :1],
            effects[1] / sds[:, 1:],
            draws.filter(["Intercept", "x"]),
        ]
    )
    people = effects[0].shape[1]

    def log_density(at):
        sds, z, fixed = np.exp(at[:, :2]), at[:, 2 : -1 - has_slope], at[:, -1 - has_slope :]
        eta = fixed @ np.array([np.ones(len(data)), data["x"]])[: 1 + has_slope]
        eta += sds[:, :1] * z[:, data["g"]] + sds[:, 1:] * z[:, people + data["item"]]
        total = special.log_expit(eta * np.where(data["y"], 1, -1)).sum(axis=1)
        total += stats.norm.logpdf(fixed, 0, [2, 1][: 1 + has_slope]).sum(axis=1)
        return total + stats.norm.logpdf(z).sum(axis=1) + (at[:, :2] - sds).sum(axis=1)

    first, second = np.split(points, 2)
    partner = stats.multivariate_normal(first.mean(axis=0), np.cov(first.T), seed=1)
    own, other = (log_density(at) - partner.logpdf(at) for at in (second, partner.rvs(len(second))))
    estimate = np.median(own)
    for _ in range(100):
        estimate += np.log(
            special.expit(other - estimate).sum() / special.expit(estimate - own).sum()
        )
    return estimate


@cache
def crossed_case(effect):
    random, (person, item) = np.random.default_rng(3), np.indices((24, 8)).reshape(2, -1)
    latent = (
        random.normal(size=24)[person] + random.normal(size=8)[item] + random.logistic(size=192)
    )
    x = (person + item) % 2 - 0.5
    data = pd.DataFrame({"y": 1 * (latent + effect * x > 0), "x": x, "g": person, "item": item})
    return data, log_marginal_by_bridge(data, True) - log_marginal_by_bridge(data, False)


@pytest.mark.parametrize("effect", [0, 0.8])
def test_a_crossed_logistic_model_equals_bridge_sampling(engine, effect):
    data, truth = crossed_case(effect)
    priors = {"Intercept": "normal(0, 2)", "b": "normal(0, 1)", "sd": "exponential(1)"}
    ours = found(engine, data, "y ~ x + (1 | g) + (1 | item)", "bernoulli", priors)[0]
    assert 3 * (effect > 0) - 1.5 < truth < np.log(1000)
    assert ours == pytest.approx(truth, abs=0.1)


@pytest.mark.parametrize("events", [12, 1_200_000])
def test_with_the_usual_draws_the_stated_error_is_small_and_honest(engine, events):
    """With many events, CmdStan's output rounds the log density to whole numbers or worse."""
    counts = np.array([events, round(events + 4.5 * events**0.5)])
    data = pd.DataFrame({"y": counts, "x": [0, 1]})
    scale = 2 / events**0.5
    priors = {"Intercept": "flat", "b": f"normal(0, {scale})"}
    ours = np.array([found(engine, data, "y ~ x", "poisson", priors, 1000, s) for s in range(8)])
    # Given their sum, the counts are binomial.
    slopes = scale * np.arange(-4000, 4001) / 500
    likelihood = stats.binom.pmf(counts[1], counts.sum(), special.expit(slopes))
    truth = np.log(np.average(likelihood, weights=stats.norm.pdf(slopes, 0, scale)))
    truth -= np.log(likelihood[4000])
    assert truth > 1.5 and (ours[:, 2] < 0.075).all()
    assert_near(ours[:, 0], truth, ours[:, 2])
    assert_near(ours[:, 0].mean(), truth, ours[:, 2].mean() / 8**0.5)


def test_the_stated_error_holds_where_all_weights_are_alike(engine):
    arm, response = np.repeat([0.0, 1.0], 10), np.repeat([1.0, 0.0, 1.0, 0.0], [1, 9, 9, 1])
    priors = {"b": "normal(0, 1)", "Intercept": "normal(0, 2)"}
    priors = {kind: parse_distribution(text) for kind, text in priors.items()}
    layout = lay_out(Model(parse_formula("y ~ x"), FAMILIES["bernoulli"], priors), {"x": arm})
    problem = Problem(layout, response, resolve_priors(layout, response))
    mean, slope = np.ix_(*[np.linspace(-8, 8, 801)] * 2)
    joint = stats.norm.pdf(mean, 0, 2) * stats.binom.pmf(1, 10, special.expit(mean - slope / 2))
    joint *= stats.binom.pmf(9, 10, special.expit(mean + slope / 2))
    exact = np.log(0.02 * (joint * stats.norm.pdf(slope)).sum() / joint[:, 400].sum())

    fits = [fit_problem(problem, FitSettings(engine=engine), seed) for seed in range(30)]
    found, errors = (
        np.array([fit.estimates.numbers[name][1] for fit in fits])
        for name in ("log_bf10", "log_bf10_mcse")
    )
    assert np.mean((found - exact) ** 2) < 2 * np.mean(errors**2) < 2 * 0.05**2
