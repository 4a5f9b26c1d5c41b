import numpy as np
import pytest
from scipy import stats
from support import assert_near

from prestudy.model.distributions import DRAWABLE, parse_distribution
from prestudy.report.description import design_clauses
from prestudy.simulation.covariates import latent_correlation
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design
from prestudy.study.fields import validate

WITH_VARIANCE = [
    "normal(3, 2)",
    "bernoulli(0.5)",
    "bernoulli(0.05)",
    "poisson(0.4)",
    "poisson(30)",
    "exponential(2)",
    "gamma(0.3, 1)",
    "inv_gamma(9, 1)",
    "lognormal(0, 0.8)",
    "student_t(9, 0, 1)",
    "uniform(2, 3)",
    "beta(0.2, 0.4)",
]


def design_of(draw, units, per="row", icc=0.6, **more):
    covariate = {"draw": draw, "per": per, "icc": {"p": icc}}
    return validate(Design, {"units": units, "covariates": {"x": covariate}, **more}, {})


def values_of(design):
    return build_rows(design, Streams(1, 1)).frame


def assert_correlation(first, second, distribution, expected):
    first, second = ((x - distribution.mean()) / distribution.sd() for x in (first, second))
    excess = first * second - expected * (first**2 + second**2) / 2
    assert_near(excess.mean(), 0, excess.std() / np.sqrt(len(excess)))


def test_every_distribution_is_tried():
    assert {text.partition("(")[0] for text in WITH_VARIANCE} | {"cauchy"} == set(DRAWABLE)


@pytest.mark.parametrize("draw", WITH_VARIANCE)
def test_the_icc_is_that_of_the_values(draw):
    x = values_of(design_of(draw, {"p": {"n": 40_000}}, repeats=2))["x"].to_numpy()
    assert_correlation(x[::2], x[1::2], parse_distribution(draw), 0.6)


@pytest.mark.parametrize("icc", [0, 1e-9, 0.01, 0.3, 0.6, 0.9, 0.99, 1])
@pytest.mark.parametrize(
    ("draw", "correlation"),
    [
        ("bernoulli(0.5)", lambda latent: 2 / np.pi * np.arcsin(latent)),
        ("uniform(1000, 1001)", lambda latent: 6 / np.pi * np.arcsin(latent / 2)),
        ("lognormal(5, 2)", lambda latent: np.expm1(4 * latent) / np.expm1(4)),
    ],
)
def test_the_latent_correlation_matches_closed_forms(draw, correlation, icc):
    latent = latent_correlation(parse_distribution(draw), icc)
    assert correlation(latent) == pytest.approx(icc, abs=2e-4)


@pytest.mark.parametrize(
    "draw",
    ["normal(3, 2)", "cauchy(0, 1)", "student_t(2, 0, 1)", "inv_gamma(1, 1)", "bernoulli(1)"],
)
def test_normal_values_and_those_without_a_variance_take_the_icc_as_it_is(draw):
    assert latent_correlation(parse_distribution(draw), 0.6) == 0.6


def test_without_a_variance_the_icc_is_of_normal_scores_and_the_report_says_so():
    design = design_of("cauchy(0, 1)", {"p": {"n": 5000}}, repeats=2)
    scores = stats.norm.ppf(stats.cauchy.cdf(values_of(design)["x"]))
    assert_correlation(scores[::2], scores[1::2], parse_distribution("normal(0, 1)"), 0.6)
    assert "normal scores" in design_clauses(design)[1]


def test_the_unit_may_be_crossed_with_another():
    frame = values_of(design_of("bernoulli(0.3)", {"i": {"n": 2}, "p": {"n": 20_000}}))
    x, draw = frame.pivot(index="p", columns="i", values="x").values, "bernoulli(0.3)"
    assert_correlation(x[:, 0], x[:, 1], parse_distribution(draw), 0.6)
    assert_correlation(x[::2, 0], x[1::2, 0], parse_distribution(draw), 0)


def test_the_unit_may_be_two_levels_up():
    units = {"p": {"n": 10_000}, "c": {"n": 2, "in": "p"}, "i": {"n": 2, "in": "c"}}
    frame = values_of(design_of("poisson(1)", units, per="i", repeats=2))
    x = frame["x"].to_numpy().reshape(-1, 8)
    assert (x[:, 0] == x[:, 1]).all()
    for other in (2, 4):
        assert_correlation(x[:, 0], x[:, other], parse_distribution("poisson(1)"), 0.6)
