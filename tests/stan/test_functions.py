"""Each function in `stan/functions` beside NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, stats
from scipy.special import expit

from prestudy.engines.stan.packing import Packer
from prestudy.numerics.parameters import PRIOR_KINDS


@pytest.fixture
def random():
    return np.random.default_rng(1)


def positive_definite(random, *shape):
    halves = random.normal(size=(*shape, 2 * shape[-1]))
    return halves @ halves.mT


def assert_equal_but_for_a_constant(found, expected):
    assert np.ptp(expected) > 0.1
    assert np.ptp(np.subtract(found, expected)) < 1e-10


def test_packed_matrices_multiply_whether_dense_or_sparse(stan, random):
    matrices = [random.normal(size=(3, 8)), np.eye(6, 8, 3), np.zeros((2, 8)), -2 * np.eye(9, 8)]
    packer, x = Packer(), random.normal(size=8)
    maps = [packer.add(sparse.csr_array(matrix)) for matrix in matrices]
    assert [bool(index_start) for *_, index_start in maps] == [False, True, True, True]
    values, indices = packer.data()["values"], packer.data()["indices"]
    for place, matrix in zip(maps, matrices, strict=True):
        assert_allclose(stan.times(place, values, indices, x), matrix @ x)


def test_triangle_positions_unfold_a_symmetric_matrix(stan, random):
    matrix, positions = positive_definite(random, 4), stan.triangle_positions(4).astype(int)
    assert_allclose(matrix[np.tril_indices(4)][positions - 1], matrix.ravel())


def test_a_contiguous_copy_has_the_same_values(stan):
    assert stan.contiguous([1.5, -2, 0]).tolist() == [1.5, -2, 0]


def test_a_covariance_root_has_the_given_sds_and_partial_correlations(stan):
    # The first effect is uncorrelated with the others, and an SD may be mirrored.
    sds, partials = np.array([0.5, 2, -1.5, 0.3]), [0.6, -0.4, 0.7]
    root = stan.covariance_root(sds, partials, [[3, 2], [4, 2], [4, 3]])
    assert (root == np.tril(root)).all()
    correlations = root @ root.T / np.outer(sds, sds)
    assert_allclose(correlations[0], [1, 0, 0, 0])
    assert_allclose(correlations.diagonal(), 1)
    assert_allclose(correlations[1, 2:], partials[:2])
    precision = np.linalg.inv(correlations)
    assert -precision[2, 3] / np.sqrt(precision[2, 2] * precision[3, 3]) == pytest.approx(0.7)


def test_a_lower_triangle_is_inverted(stan, random):
    lower = np.linalg.cholesky(positive_definite(random, 4))
    assert_allclose(stan.invert_lower(lower), np.linalg.inv(lower), atol=1e-12)


def test_centered_cuts_have_the_given_gaps_and_a_weighted_mean_of_0(stan):
    gaps, weights = [0.5, 2, 1], [0.1, 0.4, 0.3, 0.2]
    thresholds = stan.centered_thresholds(gaps, weights)
    assert_allclose(np.diff(thresholds), gaps)
    assert thresholds @ weights == pytest.approx(0, abs=1e-12)


def test_quadratics_are_summed_over_the_levels(stan, random):
    effects, precision = random.normal(size=(5, 3)), positive_definite(random, 3)
    found = stan.sum_of_quadratics(effects.T.ravel(), precision)
    assert found == pytest.approx(np.trace(effects @ precision @ effects.T))


@pytest.mark.parametrize("columns", [1, 4])
def test_scales_are_roots_of_each_patterns_conditional_covariance(stan, random, columns):
    information, prior = positive_definite(random, 3, columns), positive_definite(random, columns)
    roots = np.linalg.inv(np.linalg.cholesky(information + prior))
    covariances, is_lower = np.linalg.inv(information + prior), np.tri(columns, dtype=bool)
    # Two numbers of an earlier grouping come first. Entries above the diagonal are never set.
    scales = stan.conditional_scales([7, 7, *information.ravel()], 2, prior, 3)
    assert_allclose(scales[is_lower.ravel()].T, roots[:, is_lower])
    assert_allclose(stan.conditional_covariances(scales, columns), covariances[:, is_lower].ravel())
    expected = np.linalg.slogdet(covariances)[1] @ [5, 1, 2] / 2
    assert stan.log_determinants(scales, [5, 1, 2], columns) == pytest.approx(expected)

    pattern, by_level = np.array([2, 0, 0, 1, 2]), random.normal(size=(5, columns))
    for transposed, matrices in enumerate([roots, roots.mT]):
        found = stan.times_scales(
            scales.ravel(), pattern + 1, by_level.T.ravel(), columns, transposed
        )
        assert_allclose(found, np.einsum("lij,lj->il", matrices[pattern], by_level).ravel())


def test_the_fixed_is_drawn_from_its_gaussian(stan, random):
    precision, (score, z) = positive_definite(random, 4), random.normal(size=(2, 4))
    root = np.linalg.cholesky(precision)
    expected = np.linalg.solve(precision, score) + linalg.solve_triangular(root.T, z)
    assert_allclose(stan.draw_fixed(root, score, z), expected)


PRIORS = {
    "flat": ([], stats.uniform(0, 10)),
    "normal": ([0.5, 2], stats.norm(0.5, 2)),
    "student_t": ([3, 0.5, 2], stats.t(3, 0.5, 2)),
    "cauchy": ([0.5, 2], stats.cauchy(0.5, 2)),
    "exponential": ([1.5], stats.expon(scale=1 / 1.5)),
    "gamma": ([3, 1.5], stats.gamma(3, scale=1 / 1.5)),
    "inv_gamma": ([3, 1.5], stats.invgamma(3, scale=1.5)),
    "lognormal": ([0.5, 2], stats.lognorm(2, scale=np.exp(0.5))),
}


def test_priors_are_scipys_log_densities(stan, random):
    arguments = [[*PRIORS[name][0], 0, 0, 0][:3] for name in PRIOR_KINDS]
    points = random.uniform(0.1, 5, (4, len(PRIOR_KINDS)))
    assert_equal_but_for_a_constant(
        [stan.log_priors(x, np.arange(len(x)), arguments) for x in points],
        sum(PRIORS[name][1].logpdf(x) for name, x in zip(PRIOR_KINDS, points.T, strict=True)),
    )


def test_a_rows_parts_make_its_linear_predictor(stan, random):
    parts, part = random.normal(size=7), random.integers(7, size=(3, 10))
    covariates, slopes = random.normal(size=(10, 2)), random.normal(size=2)
    total = parts[part].sum(axis=0)
    assert_allclose(stan.multiply_parts(parts, part + 1), np.exp(total))
    found = stan.add_parts(parts, part + 1, covariates, slopes)
    assert_allclose(found, total + covariates @ slopes)


def test_the_collapsed_kernel_is_the_normal_log_density(stan, random):
    columns, points = random.normal(size=(12, 4)), random.normal(size=(4, 3))
    moments = (columns.T @ columns / 0.7**2)[np.tril_indices(4)]
    assert_equal_but_for_a_constant(
        [stan.collapsed_kernel(moments, coefficients) for coefficients in points],
        stats.norm.logpdf(columns[:, 3], points @ columns[:, :3].T, 0.7).sum(axis=1),
    )


def test_the_logistic_kernel_is_the_binomial_log_density(stan, random):
    trials, successes = np.array([[1, 1, 5, 8], [0, 1, 2, 8]])
    points = random.normal(0, 2, (4, 4))
    assert_equal_but_for_a_constant(
        [successes @ eta + stan.logistic_kernel(np.exp(eta), trials) for eta in points],
        stats.binom.logpmf(successes, trials, expit(points)).sum(axis=1),
    )


def test_the_negbinomial_kernel_is_its_log_density_at_any_shape(stan, random):
    term, y = np.array([[0, 0, 0, 1, 2, 2, 2], [0, 3, 3, 0, 1, 12, 3]])
    count, sums = np.bincount(term), np.bincount(term, y)
    frequencies, found, expected = np.unique(y[y > 0], return_counts=True), [], []
    for shape, means in zip([0.2, 1, 4, 300], random.lognormal(size=(4, 3)), strict=True):
        kernel = stan.negbinomial_kernel(means, count, sums, *frequencies, shape)
        found.append(sums @ np.log(means) + kernel)
        expected.append(stats.nbinom.logpmf(y, shape, shape / (shape + means[term])).sum())
    assert_equal_but_for_a_constant(found, expected)
