"""The laplace engine where a posterior reaches to large SDs, beside exact integrals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import expit
from support import Z_LIMIT

from prestudy.engines.laplace.choice import Choice
from prestudy.engines.laplace.engine import fit_with_laplace
from prestudy.engines.laplace.numbers import count_rules, rule_at
from prestudy.engines.laplace.proposal import Proposal
from prestudy.engines.laplace.sampler import Sampler
from prestudy.families.table import FAMILIES
from prestudy.inference.posterior import summarize_posterior
from prestudy.model.distributions import parse_distribution
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model
from prestudy.pilot.fit import pose_problem

PAIRS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
# brms's default for an intercept and an SD.
STUDENT = stats.t(3, scale=2.5)


def pose(data, formula, family="bernoulli", **priors):
    parsed = {key: parse_distribution(text) for key, text in priors.items()}
    model = Model(parse_formula(formula), FAMILIES[family], parsed)
    return replace(pose_problem(model, pd.DataFrame(data), {}, True), keep_effects=False)


def two_binary_rows(counts):
    """`counts` says how many people have each of the `PAIRS` of answers."""
    people = np.arange(sum(counts))
    data = {"y": PAIRS.repeat(counts, axis=0).ravel(), "post": np.tile([0.0, 1.0], len(people))}
    return pose(data | {"id": people.repeat(2).astype(str)}, "y ~ post + (1 | id)")


def interval(grid, density):
    below = cumulative_trapezoid(density, grid, initial=0)
    return np.interp([0.025, 0.975], below / below[-1], grid)


def width_from_logs(logs, density):
    """Of the 95% interval, from the density of the log."""
    fine = np.linspace(logs[0], logs[-1], 5000)
    return np.ptp(np.exp(interval(fine, np.exp(CubicSpline(logs, np.log(density))(fine)))))


def width_errors(problem, name, expected, seeds):
    """In logs, for the fits that are not handed over."""
    errors = []
    for seed in range(seeds):
        if estimates := summarize_posterior(problem, fit_with_laplace(problem, seed)).estimates:
            columns = estimates.columns
            found = (columns["upper"] - columns["lower"])[problem.names.index(name)]
            errors.append(np.log(found / expected))
    return np.array(errors)


def assert_width(problem, name, expected, seeds, allowed=0.01):
    errors = width_errors(problem, name, expected, seeds)
    assert len(errors) > seeds / 2
    # So that noise cannot pass for agreement.
    assert errors.std() < 0.07
    assert abs(errors.mean()) < allowed + Z_LIMIT * stats.sem(errors)


@pytest.mark.parametrize("counts", [(18, 5, 1, 6), (17, 3, 3, 7)])
def test_two_binary_rows_a_person_give_the_exact_interval_of_the_sd(counts):
    # The predictor before and after, on a grid that grows with the SD.
    log_sds, grid = np.linspace(-3, 4.5, 60), np.linspace(-3.5, 2.5, 121)
    z, density = np.linspace(-7, 7, 1201), []
    for sd in np.exp(log_sds):
        scale = np.hypot(sd, 1.7)
        chances = [expit(sign * (scale * grid[:, None] + sd * z)) for sign in (-1, 1)]
        joint = STUDENT.pdf(scale * (grid[:, None] + grid) / 2) * scale**2
        for (before, after), count in zip(PAIRS, counts, strict=True):
            joint *= ((chances[before] * stats.norm.pdf(z)) @ chances[after].T / 85) ** count
        density.append(joint.sum() * STUDENT.pdf(sd) * sd)
    assert_width(two_binary_rows(counts), "sd_id__Intercept", width_from_logs(log_sds, density), 16)


def test_the_finest_rule_integrates_units_without_events_at_a_large_sd():
    sampler = Sampler.of(two_binary_rows((18, 5, 1, 6)), 1)
    points = np.arcsinh(np.repeat([[2.0, 20.0]], 32, axis=1) / sampler.posterior.coordinates.units)
    finest, next_finest = (
        sampler.weigh(points, np.zeros((64, 2)), rule_at(1, count_rules(1) - back)).log_weights
        for back in (1, 2)
    )
    np.testing.assert_allclose(next_finest, finest, atol=0.002)


def test_a_rule_is_checked_again_when_a_sample_reaches_further():
    sampler = Sampler.of(two_binary_rows((18, 5, 1, 6)), 1)
    choice, finenesses = Choice(sampler, 1), []
    for sd in (1.0, 12.0):
        center = np.arcsinh(sd / sampler.posterior.coordinates.units)
        near = Proposal.from_sketch(center, np.array([0.01]), np.array([True]), False)
        choice = choice.checked(sampler.draw(near, 128, choice.rule))
        finenesses.append(choice.fineness)
    assert finenesses[0] + 2 <= finenesses[1]


def sites_of_eight_rows(events):
    """The problem, and the exact width for the sites' SD. The people's SD is held near 0."""
    data = {"y": (np.arange(8) < np.array(events)[:, None]).ravel().astype(int)}
    rows = np.arange(len(data["y"]))
    data |= {"site": (rows // 8).astype(str), "id": (rows // 2).astype(str)}
    problem = pose(data, "y ~ 1 + (1 | site) + (1 | id)", sd_id__Intercept="normal(0, 0.01)")

    log_sds, grid = np.linspace(-5, 4.5, 50), np.linspace(-5, 3, 101)
    z, density = np.linspace(-7, 7, 601), []
    for sd in np.exp(log_sds):
        scale = np.hypot(sd, 1.7)
        chance = expit(scale * grid[:, None] + sd * z)
        sites = [chance**k * (1 - chance) ** (8 - k) @ stats.norm.pdf(z) for k in events]
        joint = np.prod(sites, axis=0) * STUDENT.pdf(scale * grid) * scale
        density.append(joint.sum() * STUDENT.pdf(sd) * sd)
    return problem, width_from_logs(log_sds, density)


def test_a_drawn_level_without_events_gives_the_exact_interval_of_its_sd():
    problem, expected = sites_of_eight_rows([0, 1, 2, 2, 3, 4])
    assert_width(problem, "sd_site__Intercept", expected, 40)


def test_many_drawn_levels_without_events_are_left_to_stan():
    problem, expected = sites_of_eight_rows([0, 0, 0, 1, 3, 4])
    assert len(width_errors(problem, "sd_site__Intercept", expected, 12)) <= 2


def test_a_slope_widens_as_an_uncertain_shape_falls():
    counts = np.array([[2, 9, 4, 1, 6], [12, 3, 7, 20, 5]])
    data = {"y": counts.ravel(), "post": np.repeat([0.0, 1.0], 5)}
    problem = pose(data, "y ~ post", "negbinomial", Intercept="normal(2, 3)")

    step, shapes = 0.04, np.exp(np.linspace(-4, 14, 73))
    grid, slopes = np.arange(-5, 9, step), np.zeros(2 * 350 - 1)
    gaps = np.subtract.outer(np.arange(350), np.arange(350)).ravel() + 349
    for shape in shapes:
        chances = shape / (shape + np.exp(grid))
        before, after = stats.nbinom.pmf(counts[..., None], shape, chances).prod(axis=1)
        joint = np.outer(after, before) * stats.norm(2, 3).pdf((grid[:, None] + grid) / 2)
        slopes += (
            np.bincount(gaps, joint.ravel()) * stats.invgamma(0.4, scale=0.3).pdf(shape) * shape
        )
    assert_width(problem, "post", np.ptp(interval(step * np.arange(len(slopes)), slopes)), 60)


def test_the_interval_of_a_shape_reaches_to_where_its_likelihood_levels_off():
    values, frequencies = np.arange(11), np.array([2, 6, 9, 10, 9, 8, 6, 4, 3, 2, 1])
    problem = pose({"y": values.repeat(frequencies)}, "y ~ 1", "negbinomial", Intercept="flat")
    log_shapes, means = np.linspace(-2, 22, 100), np.exp(np.linspace(0.5, 2.5, 100))
    shapes = np.exp(log_shapes)[:, None, None]
    logs = stats.nbinom.logpmf(values, shapes, shapes / (shapes + means[:, None])) @ frequencies
    prior = stats.invgamma(0.4, scale=0.3).pdf(shapes.ravel()) * shapes.ravel()
    # The smoothing of quantiles costs a few percent in so long a tail.
    expected = width_from_logs(log_shapes, np.exp(logs).sum(axis=1) * prior)
    assert_width(problem, "shape", expected, 20, allowed=0.06)
