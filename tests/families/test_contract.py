"""What every family owes, with each of its links. A new one needs only its line in `reference`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from support import Z_LIMIT

from prestudy.engines.arrangement import new_unknowns
from prestudy.engines.ml.search import laplace_search
from prestudy.engines.record import Problem
from prestudy.engines.structure import Structure
from prestudy.engines.terms import PATHS, make_terms
from prestudy.families.table import VARIANTS
from prestudy.inference.fitting import fit_problem
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.model.priors import resolve_priors
from prestudy.numerics.criterion import evaluate
from prestudy.numerics.deviance import LaplaceTerms, laplace_deviance
from prestudy.study.spec import FitSettings

pytestmark = pytest.mark.usefixtures("program")

LINEAR = np.linspace(-2, 2.5, 12)
UNIFORMS = np.random.default_rng(1).uniform(size=12)
TRIALS = 7
VALUES = {"sigma": 0.7, "shape": 2.5, "nu": 4.0}
THRESHOLDS = [-1.0, 0.2, 1.5]
CDFS = {"logit": special.expit, "probit": special.ndtr}


class Ordinal:
    def __init__(self, below):
        self.cdf = lambda y: below[np.arange(len(y)), y.astype(int)]
        self.logpmf = lambda y: np.log(self.cdf(y) - self.cdf(y - 1))


def reference(family, eta, values):
    """SciPy's distribution of each row."""
    cdf = CDFS.get(family.link.name)
    return {
        "bernoulli": lambda: stats.bernoulli(cdf(eta)),
        "binomial": lambda: stats.binom(TRIALS, cdf(eta)),
        "cumulative": lambda: Ordinal(cdf(np.r_[-np.inf, values, np.inf] - eta[:, None])),
        "gaussian": lambda: stats.norm(eta, values[0]),
        "lognormal": lambda: stats.lognorm(values[0], scale=np.exp(eta)),
        "negbinomial": lambda: stats.nbinom(values[0], values[0] / (values[0] + np.exp(eta))),
        "poisson": lambda: stats.poisson(np.exp(eta)),
        "student": lambda: stats.t(values[1], eta, values[0]),
    }[family.name]()


def log_densities(family, response, eta, values):
    found = reference(family, eta, values)
    return found.logpmf(response) if family.is_whole else found.logpdf(response)


def name_of(family):
    return f"{family.name}-{family.link.name}" + "-general" * (not family.fast_path)


def values_of(family):
    return np.array(
        THRESHOLDS if family.is_ordinal else [VALUES[k.name] for k in family.parameters]
    )


def draw(family, uniforms, eta):
    return family.quantile(uniforms, eta, values_of(family), TRIALS if family.needs_trials else 1)


def layout_of(family, terms, table):
    formula = parse_formula(f"y{f' | trials({TRIALS})' * family.needs_trials} ~ {terms}")
    return lay_out(Model(formula, family, categories=4 * family.is_ordinal), table)


def as_general(family):
    return replace(family, fast_path=None)


def terms_at(family, response, eta):
    """With `eta` as their offset."""
    terms = make_terms(Structure(layout_of(family, "row", {"row": np.arange(len(eta))})), response)
    return replace(terms, likelihood=terms.likelihood._replace(offset=eta[terms.row]))


def core_log_likelihood(family, response, eta, values):
    terms, search = (found := terms_at(family, response, eta)), laplace_search(found)
    x, auxiliary = new_unknowns(terms.strata), terms.as_auxiliary(values)
    x[terms.structure.thresholds_in_x] = auxiliary[: terms.structure.n_threshold_columns]
    arrays = LaplaceTerms(*search.criterion.terms)
    roots = np.empty((0, 0, 0))
    found = laplace_deviance(
        terms.strata, search.criterion.work, arrays, roots, auxiliary, x, False
    )
    left_out = PATHS[family.fast_path].left_out(response, terms.structure.layout.trials)
    return left_out - found.value / 2


GENERAL = [as_general(family) for family in VARIANTS]
# A normal response's fast path is REML, which `tests/numerics` holds to its dense formula.
FAST = [family for family in VARIANTS if family.fast_path and not family.is_normal]
each_family = pytest.mark.parametrize("family", VARIANTS, ids=name_of)
each_kernel = pytest.mark.parametrize("family", GENERAL + FAST, ids=name_of)


@each_family
def test_the_quantile_inverts_the_cdf(family):
    response, found = draw(family, UNIFORMS, LINEAR), reference(family, LINEAR, values_of(family))
    assert family.support.accepts(response, TRIALS).all()
    if family.is_whole:
        assert ((found.cdf(response - 1) < UNIFORMS) & (found.cdf(response) >= UNIFORMS)).all()
    else:
        np.testing.assert_allclose(found.cdf(response), UNIFORMS, rtol=1e-9)


@each_family
def test_draws_have_the_stated_mean(family):
    uniforms, eta = (np.arange(5000) + 0.5) / 5000, np.full(5000, 0.4)
    mean = draw(family, uniforms, eta).mean() / (TRIALS if family.needs_trials else 1)
    assert mean == pytest.approx(family.mean(eta, values_of(family))[0], rel=2e-3)


@each_kernel
def test_the_log_likelihood_equals_scipys(family):
    response, values = draw(family, UNIFORMS, LINEAR), values_of(family)
    # Some rows are far out in a tail.
    for eta in (LINEAR, -1.5 * LINEAR):
        expected = log_densities(family, response, eta, values).sum()
        assert core_log_likelihood(family, response, eta, values) == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize("family", [f for f in VARIANTS if not f.fast_path], ids=name_of)
def test_stans_log_likelihood_equals_scipys(stan, family):
    response, values = draw(family, UNIFORMS, LINEAR), values_of(family)
    count = 1 + family.is_whole * (np.arange(12) % 3)
    numbers = (family.stan_number, getattr(family.link, "stan_number", 0))

    def difference(eta, values):
        found = stan.family_rows(*numbers, response, np.full(12, TRIALS), count, eta, values)
        return found - count @ log_densities(family, response, eta, values)

    assert difference(LINEAR, values) == pytest.approx(difference(-LINEAR / 2, 1.3 * values))


@each_kernel
def test_derivatives_equal_finite_differences(family):
    response, values, step = draw(family, UNIFORMS, LINEAR), values_of(family), 1e-3
    left, middle, right = (
        log_densities(family, response, LINEAR + shift, values) for shift in (-step, 0, step)
    )
    terms = terms_at(family, response, LINEAR)
    x, auxiliary = new_unknowns(terms.strata), terms.as_auxiliary(values)
    x[terms.structure.thresholds_in_x] = auxiliary[: terms.structure.n_threshold_columns]
    found = terms.expand(x, auxiliary, terms.likelihood.offset)
    np.testing.assert_allclose(terms.by_row(found.slopes), (right - left) / (2 * step), atol=1e-4)
    curvatures, stepped_with = (2 * middle - left - right) / step**2, terms.by_row(found.curvatures)
    np.testing.assert_allclose(stepped_with[curvatures > 0], curvatures[curvatures > 0], atol=1e-4)
    assert (stepped_with >= 0).all()
    far = terms.expand(x, auxiliary, np.resize([-300.0, 300.0], len(terms.row)))
    assert np.isfinite([far.slopes, far.curvatures]).all()


def mixed_data(family, people, rows, seed):
    random, person = np.random.default_rng(seed), np.arange(people * rows) // rows
    table = {"person": person, "item": np.arange(len(person)) % rows, "x": person % 2.0}
    table["z"] = random.integers(3, size=len(person)) - 1.0
    eta = 0.5 * table["x"] - 0.3 * table["z"] + 0.6 * random.normal(size=people)[person]
    return table, draw(family, random.random(len(person)), eta)


def deviance_at(family, point_seed):
    table, response = mixed_data(family, 12, 6, seed=2)
    layout = layout_of(family, "x + z + (1 + z | person) + (1 | item)", table)
    search = laplace_search(make_terms(Structure(layout), response))
    point = search.start + np.random.default_rng(point_seed).normal(0, 0.1, len(search.start))
    return point, lambda at: evaluate(search.criterion, at, new_unknowns(search.terms.strata), True)


@each_kernel
def test_the_laplace_deviances_gradient_equals_finite_differences(family):
    point, at = deviance_at(family, 3)
    steps = 1e-4 * np.eye(len(point))
    rises = [at(point + step).deviance.value - at(point - step).deviance.value for step in steps]
    np.testing.assert_allclose(at(point).gradient, np.divide(rises, 2e-4), rtol=1e-4, atol=2e-4)


def fit(family, engine, table, response):
    layout = layout_of(family, "x + z + (1 | person)", table)
    problem = Problem(layout, response, resolve_priors(layout, response))
    found = fit_problem(problem, FitSettings(engine=engine), seed=1)
    assert (found.engine, found.status) == (engine, "ok")
    return problem.names, found.estimates.numbers


@pytest.mark.parametrize("family", [f for f in VARIANTS if f.fast_path], ids=name_of)
def test_a_fast_path_gives_the_general_kernels_posterior(family):
    data = mixed_data(family, 30, 6, seed=4)
    fast, general = (fit(each, "laplace", *data)[1] for each in (family, as_general(family)))
    error = fast["se"] * np.sqrt(1 / fast["ess_bulk"] + 1 / general["ess_bulk"])
    assert (np.abs(fast["estimate"] - general["estimate"]) < Z_LIMIT * error).all()
    assert (np.abs(fast["se"] - general["se"]) < Z_LIMIT * error).all()


@each_family
def test_each_engine_recovers_the_truth(family):
    data = mixed_data(family, 120, 8, seed=5)
    truth = {"Intercept": 0, "x": 0.5, "z": -0.3, "sd_person__Intercept": 0.6, **VALUES}
    truth |= {f"Intercept[{at + 1}]": value for at, value in enumerate(THRESHOLDS)}
    names, exact = fit(family, "stan", *data)
    assert (np.abs(exact["estimate"] - [truth[n] for n in names]) < Z_LIMIT * exact["se"]).all()

    weighted, most_likely = (fit(family, engine, *data)[1] for engine in ("laplace", "ml"))
    error = exact["se"] * np.sqrt(1 / exact["ess_bulk"] + 1 / weighted["ess_bulk"])
    assert (np.abs(weighted["estimate"] - exact["estimate"]) < Z_LIMIT * error).all()
    # With this many rows, a mode lies well within a standard error of the posterior mean.
    assert (np.abs(most_likely["estimate"] - exact["estimate"]) < exact["se"]).all()
