"""A small seeded slice of `tests/calibration.py`."""

import pytest
from calibration import CASES, FALSE_ALARMS, calibrate


@pytest.mark.parametrize("case", ["gaussian_identity-crossed", "cumulative_logit-nested"])
def test_true_values_are_uniform_among_the_draws(program, case):
    adjusted_p, _, flagged = calibrate(case, 30, "stan")
    assert adjusted_p > FALSE_ALARMS
    assert flagged <= 0.1


def test_a_wrong_prior_is_found(program):
    assert calibrate("gaussian_identity-crossed", 30, "stan", wrong_prior=True)[0] < FALSE_ALARMS


@pytest.mark.parametrize("case", CASES)
def test_laplace_is_calibrated_and_seldom_hands_over(program, case):
    adjusted_p, handed_over, _ = calibrate(case, 40, "laplace")
    assert adjusted_p > FALSE_ALARMS / len(CASES)
    assert handed_over <= 0.25


def test_a_wrong_prior_is_found_in_laplace(program):
    assert calibrate("poisson_log-nested", 100, "laplace", wrong_prior=True)[0] < FALSE_ALARMS
