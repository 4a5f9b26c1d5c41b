import numpy as np
import pytest
from scipy.special import expit

from prestudy.errors import InputError
from prestudy.families.table import FAMILIES
from prestudy.model.estimands import Estimand
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model

REFERENCE = {"arm": ("control", "new"), "time": ("pre", "post"), "x": (2.0,), "days": (10.0,)}
VALUES = {"Intercept": -0.2, "armnew": 0.5, "timepost": 0.3, "armnew:timepost": 0.7, "x": 0.1}
VALUES |= {"sigma": 0.6, "arm1": 0.4, "Intercept[1]": -1.0, "Intercept[2]": 1.0}
DIFFERENCE = "mean(arm=new) - mean(arm=control)"


def estimand(text, formula, family, **options):
    return Estimand(text, Model(parse_formula(formula), FAMILIES[family], **options), REFERENCE)


@pytest.mark.parametrize(
    ("text", "formula", "family", "expected"),
    [
        (DIFFERENCE, "y ~ arm + (1 | id)", "bernoulli", expit(0.3) - expit(-0.2)),
        (DIFFERENCE, "y ~ arm * time", "gaussian", 0.5 + 0.7 / 2),
        ("mean(arm=new)", "y ~ arm + time", "bernoulli", (expit(0.3) + expit(0.6)) / 2),
        ("mean()", "y | trials(9) ~ x", "binomial", 0.5),
        ("mean(x=-1/2)", "y ~ x", "lognormal", np.exp(-0.25 + 0.18)),
        ("mean(arm=new)", "y ~ arm + offset(log(days))", "poisson", 10 * np.exp(0.3)),
        ("exp(`armnew:timepost`)", "y ~ arm * time", "poisson", np.exp(0.7)),
    ],
)
def test_closed_forms(text, formula, family, expected):
    assert estimand(text, formula, family)(VALUES) == pytest.approx(expected)


@pytest.mark.parametrize(("coding", "expected"), [("centered", 0.05), ("sum", -0.6)])
def test_codings(coding, expected):
    mean = estimand("mean(arm=new)", "y ~ arm", "gaussian", codings={"arm": coding})
    assert mean(VALUES) == pytest.approx(expected)


def test_expected_score_draw_by_draw():
    draws = {name: np.full((2, 3), value) for name, value in VALUES.items()}
    draws["armnew"] = effect = np.arange(6.0).reshape(2, 3)
    score = estimand("mean(arm=new)", "y ~ arm", "cumulative", categories=3)(draws)
    lowest, highest = expit(-1 - effect), expit(effect - 1)
    np.testing.assert_allclose(score, lowest + 2 * (1 - lowest - highest) + 3 * highest)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mean(arm=nwe)", "Did you mean 'new'"),
        ("mean(amr=new)", "unknown predictor"),
        ("mean(arm=new, arm=control)", "twice"),
        ("mean(armnew)", "takes settings"),
        ("armnew:timepost", "backticks"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=message):
        estimand(text, "y ~ arm * time", "gaussian")(VALUES)
