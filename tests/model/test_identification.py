from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from prestudy.errors import InputError
from prestudy.families.table import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.model.identification import check_identified, check_lme4_accepts
from prestudy.model.model import Model, lay_out

ROW = np.arange(24)
DATA = pd.DataFrame(
    {
        "id": ROW // 4,
        "twin": 9 - ROW // 4,
        "row": ROW,
        "site": 1,
        "arm": pd.Categorical.from_codes(ROW // 12, ["a", "b"]),
        "time": pd.Categorical.from_codes(ROW % 2, ["pre", "post"]),
        "dose": pd.Categorical.from_codes(ROW % 2, ["low", "mid", "high"]),
        "only": pd.Categorical(["one"] * 24),
        "x": np.sin(ROW),
        "shifted": 1e6 + 2 * np.sin(ROW),
    }
)


def check(formula, family="gaussian"):
    return check_identified(lay_out(Model(parse_formula(formula), FAMILIES[family]), DATA))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ arm * time + (time | id)", "gaussian"),
        ("y ~ arm + (0 + arm | id)", "gaussian"),
        ("y ~ shifted", "gaussian"),
        ("y ~ x + (1 | row)", "poisson"),
    ],
)
def test_sound_models_pass(formula, family):
    assert check(formula, family) is None


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ id + twin", "'twin' cannot be told apart from 'Intercept', 'id'"),
        ("y ~ dose", "'dosehigh' is 0 in every row"),
        ("y ~ arm * time * x * id * row", "too few"),
        ("y ~ only", "single level 'one'"),
        ("y ~ (1 | site)", "single level"),
        ("y ~ (1 | row)", "confounded with sigma"),
        ("y ~ arm + (arm | id)", "'arm' is constant within each 'id'"),
        ("y ~ (1 | id) + (1 | twin)", "in the same way"),
    ],
)
def test_refusals_name_the_cause(formula, message):
    with pytest.raises(InputError, match=message):
        check(formula)


def test_an_effect_for_each_row_is_confounded_with_any_residual_scale():
    with pytest.raises(InputError, match="confounded with sigma"):
        check("y ~ (1 | row)", "student")


def lme4_check(terms, family, rows):
    """Six ids with the four combinations of two factors; the rows past 24 repeat the first."""
    data = DATA.assign(b=pd.Categorical.from_codes(ROW // 2 % 2, ["u", "v"]), site=ROW // 8)
    model = Model(parse_formula(f"y ~ {terms}"), FAMILIES[family], categories=3)
    check_lme4_accepts(lay_out(model, data.iloc[np.arange(rows) % 24]))


# As lme4 2.0 and ordinal decide, where `||` is lme4's diag().
@pytest.mark.parametrize(
    ("terms", "family", "fewest"),
    [
        ("(time * b | id)", "gaussian", 25),
        ("(time * b | id)", "lognormal", 25),
        ("(0 + time:b | id)", "gaussian", 25),
        ("(time * b | id)", "bernoulli", 24),
        ("(time * b | id)", "poisson", 24),
        ("(time * b | id)", "negbinomial", 24),
        ("(time * b | id)", "cumulative", 0),
        ("(time * b || id)", "gaussian", 0),
        ("(time + b | id) + (0 + x | id) + (time * b | site)", "gaussian", 0),
    ],
)
def test_each_term_needs_the_rows_that_r_asks_for(terms, family, fewest):
    for rows in (23, 24, 25):
        with pytest.raises(InputError, match="lme4 refuses") if rows < fewest else nullcontext():
            lme4_check(terms, family, rows)


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("(time * b | id)", "(1 + time + b | id)"),
        ("(0 + time:b | id)", "(1 | id)"),
        ("(1 | id) + (0 + time:b | id)", "(1 | id)"),
        ("(time * b | site/id)", "(1 + time + b + time:b | site) + (1 + time + b | site:id)"),
        ("(x || site) + (time | id:b)", "(1 + x || site) + (1 | id:b)"),
        ("(1 | id) + (1 | row)", "(1 | id)"),
    ],
)
def test_the_advice_is_group_terms_that_pass(terms, advice):
    with pytest.raises(InputError) as refusal:
        lme4_check(terms, "gaussian", 24)
    assert refusal.value.problem.endswith(f"Make the group terms {advice}")
    lme4_check(advice, "gaussian", 24)
