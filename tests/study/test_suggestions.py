"""A suggestion mends a slip of typing, and never offers another question."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_study

from prestudy.errors import InputError
from prestudy.families.table import FAMILIES
from prestudy.model.arithmetic import FUNCTIONS
from prestudy.model.distributions import DRAWABLE
from prestudy.slips import intended
from prestudy.study.study import read_study

# Of R, glmmTMB, mgcv, brms and Stan.
REAL_NAMES = """
    acat asym_laplace Beta beta_binomial betabinomial betar binomial categorical chi_square compois
    cox cratio dgamma dirichlet double_exponential exgaussian exp2 expm expm1 exponential fabs
    frechet gamma gen_extreme_value genpois geometric gumbel hurdle_gamma hurdle_lognormal
    hurdle_negbinomial hurdle_poisson inv_gamma inv_sqrt inverse.gaussian lbeta lgamma lkj_corr log
    log10 log1m log1p log2 logb logistic logit loglogistic lognormal median multinomial nbinom1
    nbinom2 neg_binomial_2 negbinomial2 normal pareto plogis poisson_log probit quasibinomial
    quasipoisson rnorm shifted_lognormal skew_normal sratio std_normal student tweedie von_mises
    weibull wiener zero_inflated_negbinomial zero_inflated_poisson
"""
STUDY = """
    design:
      units: {id: {n: 24}}
      factors:
        arm: {levels: [a, b, low dose], between: id}
        order: {levels: [first, ab, cd], between: id}
        time: {levels: [1, 2]}
      covariates:
        neuro: {draw: "normal(0, 1)", per: id}
        stress: {draw: "normal(0, 1)", per: row}
    model:
      formula: y ~ arm * time + order + neuro:stress + (1 + time || id)
      family: gaussian
    truth: {}
"""


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Bernoulli", "bernoulli"),
        ("gausian", "gaussian"),
        ("guassian", "gaussian"),
        ("poissson", "poisson"),
        ("log_normal", "lognormal"),
        ("Intercep", "Intercept"),
        ("sd_id_Intercept", "sd_id__Intercept"),
        ("goal", "goals"),
        ("amr", "arm"),
        ("tmie2", "time2"),
        ("gößre", None),
        ("größse", "größe"),
    ],
)
def test_a_slip_is_mended(typed, meant):
    assert intended(typed, [meant or "größe", "other"]) == meant


@pytest.mark.parametrize(
    "pair",
    [
        "stress neuro:stress",
        "time2 time3",
        "time2 time12",
        "time time2",
        "dose1.5 dose15",
        "shift-1 shift1",
        "armb armc",
        "sd_a__x sd_b__x",
        "sd_a__x sd_ab__x",
        "sd_a__bc sd_ab__c",
        "above below",
        "bf10_above bf01_above",
        "typical atypical",
        "male female",
        "stageII stageIII",
        "ii iii",
        "ABBA ABAB",
        "score scorez",
        "trait trait_c",
        "ab a:b",
    ],
)
def test_another_name_is_not_offered(pair):
    first, second = pair.split()
    assert intended(first, [second]) is intended(second, [first]) is None


def test_an_ambiguous_slip_is_not_mended():
    assert intended("trals", ["trials", "trails"]) is None


@pytest.mark.parametrize("ours", [FAMILIES, DRAWABLE, FUNCTIONS], ids=lambda names: min(names))
def test_no_real_family_distribution_or_function_is_taken_for_ours(ours):
    others = [name for name in REAL_NAMES.split() if name.lower() not in ours]
    assert {name: meant for name in others if (meant := intended(name, ours))} == {}


@given(st.from_regex(r"[a-z]{1,8}", fullmatch=True), st.lists(st.integers(0, 200), min_size=2))
def test_another_number_is_never_offered(stem, numbers):
    assert (
        intended(f"{stem}{numbers[0]}", [f"{stem}{n}" for n in {*numbers} - {numbers[0]}]) is None
    )


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("stress", ""),
        ("armc", ""),
        ("orderba", ""),
        ("orderabb", ""),
        ("time3", ""),
        ("time", "It is a factor, not a coefficient. Its coefficients are: time2. "),
        ("arm", "It is a factor, not a coefficient. Its coefficients are: armb, armlowdose. "),
        (
            "time:arm",
            "It is a term, not a coefficient. Its coefficients are: armb:time2, armlowdose:time2. ",
        ),
        ("sd_id__time", "It names a factor where a coefficient belongs, as in: sd_id__time2. "),
        ("b_time2:armb", "Did you mean 'armb:time2'? "),
        ("(Intercept)", "Did you mean 'Intercept'? "),
        ("armlow dose", "Did you mean 'armlowdose'? "),
        ("armlowdsoe", "Did you mean 'armlowdose'? "),
        ("odrerab", "Did you mean 'orderab'? "),
    ],
)
def test_advice_on_a_parameter(tmp_path, name, advice):
    path = write_study(tmp_path, STUDY)
    for change in (f"truth.{name}=1", f"model.priors.{name}=flat"):
        with pytest.raises(InputError) as raised:
            read_study(path, [change])
        assert f"parameter '{name}'. {advice}Choose from: " in raised.value.problem
