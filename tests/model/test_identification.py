import numpy as np
import pandas as pd
import pytest

from prestudy.errors import InputError
from prestudy.model.families import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.model.identification import check_identified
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
