import pandas as pd
import pytest

from prestudy.errors import InputError
from prestudy.model.effect_sizes import from_log_odds, from_probabilities


def test_published_table():
    table = from_log_odds(-0.17, [0.15, 0.40, 0.87, 1.39])
    assert table.odds_ratio.round(2).tolist() == [1.16, 1.49, 2.39, 4.01]
    assert table.p_control.round(2).tolist() == [0.46] * 4
    assert table.p_treated.round(2).tolist() == [0.50, 0.56, 0.67, 0.77]
    # The source rounds the probabilities before it computes h.
    assert table.cohens_h.tolist() == pytest.approx([0.08, 0.20, 0.43, 0.65], abs=0.011)


def test_the_two_directions_agree():
    table = from_probabilities(0.5, [0.75, 0.2])
    assert table.odds_ratio.tolist() == pytest.approx([3, 0.25])
    assert table.difference.tolist() == pytest.approx([0.25, -0.3])
    pd.testing.assert_frame_equal(from_log_odds(0, table.log_odds.tolist()), table)


@pytest.mark.parametrize("value", [0, 1, 46, float("nan")])
def test_impossible_probabilities(value):
    with pytest.raises(InputError, match="above 0 and below 1"):
        from_probabilities(0.5, [value])


def test_infinite_log_odds():
    with pytest.raises(InputError, match="finite"):
        from_log_odds(float("inf"), [1])
