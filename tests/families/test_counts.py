import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from prestudy.families.counts import binomial_quantile, negbinomial_quantile, poisson_quantile


@given(st.integers(0, 10**6), st.floats(-12, 8), st.floats(-3, 8), st.integers(0, 2000))
def test_quantiles_are_scipys(seed, center, log_shape, most_trials):
    random, shape = np.random.default_rng(seed), np.exp(log_shape)
    uniforms, linear = random.random(50), random.normal(center, 1.5, 50)
    trials = random.integers(0, most_trials + 1, 50).astype(float)
    expected = [
        stats.poisson.ppf(uniforms, np.exp(linear)),
        stats.binom.ppf(uniforms, trials, special.expit(linear)),
        stats.nbinom.ppf(uniforms, shape, special.expit(log_shape - linear)),
    ]
    found = [
        poisson_quantile(uniforms, linear),
        binomial_quantile(uniforms, linear, trials),
        negbinomial_quantile(uniforms, linear, shape),
    ]
    np.testing.assert_array_equal(found, expected)
