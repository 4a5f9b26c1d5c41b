import numpy as np
import pytest
from arviz_stats.base import array_stats
from cmdstanpy import CmdStanModel
from support import SMALL_STUDY, write_study

from prestudy import RunError, load
from prestudy.engines.record import Problem
from prestudy.engines.stan.diagnostics import diagnose, doubt
from prestudy.inference.fitting import fit_problem
from prestudy.model.model import read_response
from prestudy.model.priors import resolve_priors
from prestudy.runner.replicate import replicate
from prestudy.simulation.response import simulate


def spec_of(tmp_path, changes):
    return load(write_study(tmp_path, SMALL_STUDY), changes).cells[0].spec


def fit_of(spec):
    replication = simulate(spec, 1)
    layout = replication.layout
    response = read_response(layout, replication.data)
    return fit_problem(Problem(layout, response, resolve_priors(layout, response)), spec.fit, 1)


def test_a_sound_fit_is_tried_once_and_repeats_exactly(tmp_path, program):
    first, second = (fit_of(spec_of(tmp_path, {})) for _ in range(2))
    assert (first.status, first.attempts, first.draws["sigma"].shape) == ("ok", 1, (2, 1000))
    np.testing.assert_array_equal(first.draws["sigma"], second.draws["sigma"])


@pytest.mark.parametrize(
    ("family", "truth"), [("gaussian", {"sigma": 0.002}), ("poisson", {"Intercept": 10})]
)
def test_crossed_effects_that_the_rows_pin_down_need_no_retry(tmp_path, program, family, truth):
    sds = {f"sd_{name}__Intercept": 0.6 for name in ("id", "item", "rater")}
    changes = {"model.formula": "y ~ arm + (1 | id) + (1 | item) + (1 | rater)"}
    changes |= {"design.units.item": {"n": 9}, "design.units.rater": {"n": 10}, "design.repeats": 1}
    changes |= {"model.family": family, "truth": {"Intercept": 1, "armtreated": 1} | sds | truth}
    fit = fit_of(spec_of(tmp_path, changes))
    assert (fit.status, fit.attempts) == ("ok", 1)


@pytest.mark.parametrize("family", ["poisson", "negbinomial"])
def test_counts_that_differ_widely_between_groups_fit(tmp_path, program, family):
    changes = {"model.family": family, "model.priors": None, "grid.people": [60]}
    changes |= {"truth": {"Intercept": 1, "armtreated": 0.3, "sd_id__Intercept": 1.5}}
    spec = spec_of(tmp_path, changes | ({"truth.shape": 3} if family == "negbinomial" else {}))
    assert {replicate(spec, [rep]).to_pylist()[0]["status"] for rep in range(1, 7)} == {"ok"}


def test_a_doubtful_fit_is_retried_with_safer_settings(tmp_path, program):
    fit = fit_of(spec_of(tmp_path, {"fit.adapt_delta": 0.1}))
    assert (fit.status, fit.attempts, fit.draws["sigma"].shape) == ("ok", 2, (2, 2000))


def test_a_fit_that_stays_doubtful_is_flagged_and_keeps_its_result(tmp_path, program):
    rows = replicate(spec_of(tmp_path, {"fit.draws": 50}), [1]).to_pylist()
    assert {row["status"] for row in rows} == {"flagged"}
    assert all(row["lower"] < row["upper"] and row["reason"] for row in rows)


BINARY = {"model.family": "bernoulli", "model.priors": None, "truth.sigma": None}


def test_data_without_a_posterior_give_a_failed_row_for_each_parameter(tmp_path, program):
    spec = spec_of(tmp_path, BINARY | {"truth.Intercept": -20, "truth.armtreated": 40})
    rows = replicate(spec, [1]).to_pylist()
    assert [(row["parameter"], row["truth"], row["status"]) for row in rows] == [
        ("Intercept", -20, "failed"),
        ("armtreated", 40, "failed"),
        ("sd_id__Intercept", 1, "failed"),
    ]
    assert "separation" in rows[0]["reason"]


def test_one_arm_without_events_is_fitted_as_brms_would_and_flagged(tmp_path, program):
    spec = spec_of(tmp_path, BINARY | {"truth.Intercept": -20, "truth.armtreated": 20})
    effect = replicate(spec, [1]).to_pylist()[1]
    assert (effect["status"], effect["lower"] > 0) == ("flagged", True)
    assert "separation" in effect["reason"]


def test_a_killed_sampler_is_no_failed_fit(tmp_path, program, monkeypatch):
    killed = tmp_path / "multilevel"
    killed.write_text(f'#!/bin/sh\n[ "$1" = info ] && exec "{program}" info\nkill -9 $$\n')
    killed.chmod(0o755)
    monkeypatch.setattr(
        "prestudy.engines.stan.sampler._model", lambda: CmdStanModel(exe_file=killed)
    )
    with pytest.raises(RunError, match="CmdStan stopped"):
        replicate(spec_of(tmp_path, {}), [1]).to_pylist()


def test_diagnostics_see_stuck_shifted_and_slow_chains():
    noise = np.random.default_rng(1).normal(size=(2, 1000))

    def verdict(draws, divergences=0):
        return doubt(["b"], diagnose(draws[None]), divergences, ["b"])

    assert verdict(noise) == verdict(noise[:1]) == ""
    assert "R-hat" in verdict(np.zeros((2, 1000)))
    assert "R-hat" in verdict(noise + np.array([[0], [1]]))
    assert "effective sample size" in verdict(np.repeat(noise[:, :125], 8, axis=1))
    assert "divergent" in verdict(noise, divergences=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rhat": 1.021}, "R-hat"),
        ({"ess_bulk": 399}, "effective sample size"),
        ({"ess_tail": 399}, "effective sample size"),
        ({"ess_bulk": np.nan}, "effective sample size"),
        ({"ess_tail": np.nan}, "effective sample size"),
    ],
)
def test_each_of_the_diagnostics_raises_a_doubt_alone(change, cause):
    def verdict(numbers):
        return doubt(["b"], {name: [value] for name, value in numbers.items()}, 0, ["b"])

    sound = {"rhat": 1.019, "ess_bulk": 400, "ess_tail": 400}
    assert verdict(sound) == ""
    assert cause in verdict(sound | change)


@pytest.mark.parametrize("length", [200, 201])
def test_diagnostics_equal_arvizs_own(length):
    # Rounding makes ties, and the sum a slow drift.
    noise = np.random.default_rng(0).normal(size=(3, 2, length))
    draws, axes = np.round(noise + 0.1 * noise.cumsum(axis=2), 1), {"chain_axis": 1, "draw_axis": 2}
    found = diagnose(draws)
    np.testing.assert_allclose(found["rhat"], array_stats.rhat(draws, **axes))
    np.testing.assert_allclose(found["ess_bulk"], array_stats.ess(draws, method="bulk", **axes))
