"""A small seeded slice of `tests/calibration.py`."""

import pytest
from calibration import FALSE_ALARMS, calibrate


@pytest.mark.parametrize("case", ["gaussian-crossed", "cumulative-nested"])
def test_true_values_are_uniform_among_the_draws(program, case):
    adjusted_p, _, flagged = calibrate(case, 30, program)
    assert adjusted_p > FALSE_ALARMS
    assert flagged <= 0.1


def test_a_wrong_prior_is_found(program):
    assert calibrate("gaussian-crossed", 30, program, wrong_prior=True)[0] < FALSE_ALARMS
