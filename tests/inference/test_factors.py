"""The simple tests' Bayes factors beside independent integrals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats
from support import SHARED, needs_shared

from prestudy import InputError, log_bayes_factor
from prestudy.inference.bayes.factors import log_bf, many_log_bfs
from prestudy.study.evidence import Hypotheses

SIDES = {"two_sided": (-np.inf, np.inf), "greater": (0, np.inf), "less": (-np.inf, 0)}
alternatives = st.sampled_from(list(SIDES))


@needs_shared
def test_every_reference_value():
    for row in pd.read_csv(SHARED / "reference" / "bayes_factors.csv").itertuples():
        arguments = (row.prior_df, row.prior_location, row.prior_scale, row.kappa)
        prior = f"{row.prior}({', '.join(repr(a) for a in arguments if pd.notna(a))})"
        given = {name: getattr(row, name) for name in ("n1", "n2", "statistic", "y1", "y2")}
        found = log_bayes_factor(row.test, prior=prior, alternative=row.alternative, **given)
        assert found == pytest.approx(row.log_bf10, rel=1e-6, abs=1e-6), row


def mean_over(prior, ratio, bounds, reach):
    lower, upper = np.clip(bounds, -reach, reach)
    total = integrate.quad(
        lambda x: ratio(x) * prior.pdf(x), lower, upper, points=[prior.median()], limit=200
    )
    return np.log(total[0] / np.diff(prior.cdf(bounds))[0])


@settings(max_examples=25)
@given(
    st.floats(-3, 3),
    st.integers(4, 60),
    alternatives,
    st.floats(0.5, 30),
    st.floats(-0.5, 0.5),
    st.floats(0.1, 2),
)
def test_t_equals_the_mean_of_noncentral_densities(t, n, side, df, location, scale):
    expected = mean_over(
        stats.t(df, location, scale),
        lambda d: stats.nct.pdf(t, n - 1, d * np.sqrt(n)) / stats.t.pdf(t, n - 1),
        SIDES[side],
        16 / np.sqrt(n),
    )
    prior = f"student_t({df}, {location}, {scale})"
    found = log_bayes_factor("t_paired", prior=prior, alternative=side, n1=n, statistic=t)
    assert found == pytest.approx(expected, abs=1e-5)


@given(st.floats(-0.95, 0.95), st.integers(3, 150), st.floats(0.05, 20))
def test_a_correlation_equals_the_closed_form(r, n, kappa):
    # Ly, Verhagen & Wagenmakers (2016), with Euler's transformation of the series.
    half, a = (n - 1) / 2, 1 / kappa
    expected = (
        special.betaln(half + a, 0.5)
        - special.betaln(a, 0.5)
        + (a + 0.5 - half) * np.log1p(-(r**2))
    )
    expected += np.log(special.hyp2f1(a + 0.5, a + 0.5, half + a + 0.5, r**2))
    posed = {"prior": f"stretched_beta({kappa})", "n1": n, "statistic": r}
    both, *sides = (log_bayes_factor("correlation", alternative=side, **posed) for side in SIDES)
    assert (both, np.logaddexp(*sides) - np.log(2)) == pytest.approx((expected,) * 2, abs=1e-5)


@settings(max_examples=20)
@given(st.integers(0, 12), st.integers(0, 20), alternatives, st.floats(-1, 1), st.floats(0.2, 3))
def test_ab_equals_a_sum_over_a_grid(y1, y2, side, mean, sd):
    beta = np.linspace(-8, 8, 321)

    def likelihood(psi):
        chances = special.expit([beta - psi / 2, beta + psi / 2])
        return (stats.binom.pmf([[y1], [y2]], [[12], [20]], chances)).prod(axis=0) @ stats.norm.pdf(
            beta
        )

    expected = mean_over(
        stats.norm(mean, sd), lambda psi: likelihood(psi) / likelihood(0), SIDES[side], 25
    )
    posed = {"prior": f"normal({mean}, {sd})", "alternative": side, "n1": 12, "n2": 20}
    assert log_bayes_factor("ab", y1=y1, y2=y2, **posed) == pytest.approx(expected, abs=1e-5)


PRIORS = {
    "t_between": ["cauchy(0, 0.707)", "student_t(3, 0.35, 0.1)", "normal(0.8, 0.05)"],
    "t_paired": ["cauchy(-1, 0.01)", "student_t(200, 0.5, 0.2)", "normal(0, 10)"],
    "correlation": ["stretched_beta(1)", "stretched_beta(0.01)", "stretched_beta(10)"],
    "ab": ["normal(0, 1)", "normal(0.5, 0.1)", "normal(-1, 5)"],
}


@pytest.mark.parametrize("kind", PRIORS)
@settings(max_examples=20)
@given(st.integers(0, 2), alternatives, st.floats(0.5, 5), st.integers(0, 999))
def test_interpolation_equals_the_direct_value(kind, choice, side, digits, seed):
    test, n = Hypotheses(type=kind, prior=PRIORS[kind][choice], alternative=side), int(10**digits)
    random = np.random.default_rng(seed)
    observed = [random.standard_t(2, 30) * 3 / (np.sqrt(n) if kind == "correlation" else 1)]
    if kind == "correlation":
        observed = [observed[0].clip(-5, 5)]
    if kind == "ab":
        observed = [1.0 * random.binomial(n, chance, 30) for chance in random.random(2) ** 2]
    found = many_log_bfs(test, n, *observed)
    np.testing.assert_allclose(
        found, log_bf(test, n, n, *observed), atol=1e-3, rtol=0, equal_nan=False
    )
    np.testing.assert_allclose(
        found[:2], many_log_bfs(test, n, *(o[:2] for o in observed)), atol=1e-9
    )


@pytest.mark.parametrize(
    ("test", "given", "cause"),
    [
        ("t_paired", {"statistic": 2, "n2": 9}, "not for the test"),
        ("t_between", {}, "is required"),
        ("t_between", {"statistic": 2, "n1": 1}, "whole number from 2"),
        ("t_between", {"statistic": 2, "prior": "flat"}, "flat prior"),
        ("correlation", {"statistic": 1, "prior": "stretched_beta(1)"}, "between -1 and 1"),
        ("ab", {"y1": 11, "y2": 3}, "from 0 to 10"),
        ("anova", {}, "t_between"),
    ],
)
def test_bad_input_is_refused(test, given, cause):
    with pytest.raises(InputError, match=cause):
        log_bayes_factor(test, **{"prior": "normal(0, 1)", "alternative": "less", "n1": 10} | given)
