"""The laplace engine's own checks. `test_exact.py` and `test_calibration.py` test its posterior."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from support import ROOT, SMALL_STUDY, assert_near, write_study

import prestudy
from prestudy.engines.laplace.choice import Choice
from prestudy.engines.laplace.numbers import count_rules
from prestudy.engines.laplace.weighted import Weights, smoother
from prestudy.inference.estimates import PROBABILITIES
from prestudy.runner.replicate import replicate

pytestmark = pytest.mark.usefixtures("program")
BINARY = {"model.family": "bernoulli", "truth.sigma": None}


def rows_of(tmp_path, changes, reps=(1,), engine="laplace"):
    study = prestudy.load(write_study(tmp_path, SMALL_STUDY), {"fit.engine": engine} | changes)
    return replicate(study.cells[0].spec, reps).to_pandas()


@pytest.mark.parametrize("shape", [0.1, 0.5, 0.9])
def test_pareto_k_equals_arvizs(shape):
    logs = np.log(stats.genpareto(shape).rvs(1024, random_state=1))
    expected = array_stats.psislw(-logs)[1]
    assert Weights.from_logs(logs).pareto_k() == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("target", [stats.norm(1, 2), stats.halfnorm(), stats.t(4), stats.gamma(3)])
def test_weighted_quantiles_have_almost_no_bias(target):
    proposal, probabilities = stats.t(2, 1, 3), np.array([0.025, 0.5, 0.975])
    values = proposal.ppf((np.arange(20_000) + 0.5) / 20_000)
    weights = Weights.from_logs(target.logpdf(values) - proposal.logpdf(values))
    found = weights.quantiles(values[None], smoother(probabilities, 0.6, 3))[0]
    np.testing.assert_allclose(found, target.ppf(probabilities), atol=0.01 * target.std())


def test_a_fit_repeats_exactly_whatever_block_it_is_in(tmp_path):
    alone, later = rows_of(tmp_path, BINARY, [3]), rows_of(tmp_path, BINARY, [1, 2, 3])
    assert alone["lower"].tolist() == later.query("rep == 3")["lower"].tolist()


def test_a_fit_that_fails_its_check_is_stans_own(tmp_path):
    # Nearly every person is all 0 or all 1, so the effects are nowhere near normal.
    changes = BINARY | {"truth.sd_id__Intercept": 60, "model.priors.sd": "normal(60, 5)"}
    handed, direct = (rows_of(tmp_path, changes, engine=name) for name in ("laplace", "stan"))
    assert set(handed["engine"]) == {"stan"}
    assert handed["reason"].all()
    assert handed["lower"].tolist() == direct["lower"].tolist()


@pytest.mark.parametrize("effect", [20, 40])
def test_separated_data_are_never_ok(tmp_path, effect):
    changes = {"model.priors": None, "truth.Intercept": -20, "truth.armtreated": effect}
    rows = rows_of(tmp_path, BINARY | changes, [1, 2])
    assert rows["reason"].str.contains("separation").all()
    assert "ok" not in set(rows["status"])


@pytest.mark.parametrize("target", [stats.cauchy(), stats.lognorm(4), stats.invgamma(0.4)])
def test_a_heavy_tail_does_not_leak_into_the_other_quantiles(target):
    values = target.ppf((np.arange(1024) + 0.3) / 1024)
    found = Weights(np.full(1024, 1 / 1024)).quantiles(
        values[None], smoother(PROBABILITIES, 0.6, 3)
    )
    errors = np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / 1024)
    assert (np.abs(target.cdf(found[0]) - PROBABILITIES) < 1.5 * errors).all()


@pytest.mark.parametrize(
    "changes",
    [
        # The data say 10; a second mode stays near the prior, with a large sigma.
        {"model.formula": "y ~ arm", "model.priors.b": "normal(0, 1)", "design.repeats": 1}
        | {"truth": {"Intercept": 0, "armtreated": 10, "sigma": 0.3}, "grid.people": [20]},
        {"model.priors": {"sd": "flat", "Intercept": "flat"}, "grid.people": [3]},
    ],
    ids=["second mode", "improper"],
)
def test_mass_where_no_draw_goes_is_left_to_stan(tmp_path, changes):
    assert set(rows_of(tmp_path, changes | {"fit.draws": 100}, range(1, 4))["engine"]) == {"stan"}


def test_rare_events_keep_the_intercepts_long_tail(tmp_path):
    changes = BINARY | {"truth.Intercept": -4.6, "truth.armtreated": 0.5, "grid.people": [200]}
    changes |= {"design.repeats": 10, "fit.draws": 2000}
    fast, exact = (rows_of(tmp_path, changes, [1, 2, 3], name) for name in ("laplace", "stan"))
    assert (fast["engine"] == "laplace").mean() > 0.5
    shifts = (fast["estimate"] - exact["estimate"]) / exact["se"]
    assert_near(shifts, 0, exact["ess_bulk"] ** -0.5 + 0.003)


def test_the_rule_is_fine_enough_where_the_sds_interval_ends(monkeypatch):
    path = ROOT / "benchmarks/studies/sparse_counts.yaml"
    (cell,) = prestudy.load(path, {"fit.engine": "laplace"}).cells

    def log_widths():
        rows = replicate(cell.spec, range(1, 21)).to_pandas().query("parameter.str.match('sd_')")
        return np.log(rows["upper"] - rows["lower"])

    usual = log_widths()
    monkeypatch.setattr(Choice, "_coarsest", lambda *_: count_rules(1) - 1)
    errors = usual - log_widths()
    assert abs(errors.mean()) < 0.01 + 3 * errors.sem()
