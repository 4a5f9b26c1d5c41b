"""The ml engine beside glmmTMB and ordinal, for the families and links that lme4 does not set."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import prestudy
from prestudy.engines.record import Problem
from prestudy.inference.fitting import fit_problem
from prestudy.model.model import read_response
from prestudy.simulation.response import simulate
from prestudy.study.spec import Spec

pytestmark = pytest.mark.usefixtures("program")
# Made by reference/make_general.R.
STORED = Path(__file__).parent / "reference" / "general.jsonl"
FROM_R = [json.loads(line) for line in STORED.read_text().splitlines()]


@pytest.mark.parametrize(
    "theirs", FROM_R, ids=lambda case: f"{case['spec']['seed']}-{case['spec']['model']['family']}"
)
def test_simulated_data_give_rs_results(theirs):
    spec = Spec.model_validate(theirs["spec"])
    replication = simulate(spec, 1)
    response = read_response(replication.layout, replication.table)
    assert response.sum() == pytest.approx(theirs["response_sum"]), "R fitted other data"
    found = fit_problem(Problem(replication.layout, response, {}, keep_effects=True), spec.fit, 1)
    assert found.status == "ok"
    assert found.log_likelihood == pytest.approx(theirs["log_likelihood"], abs=1e-3)

    ours = {name: row[: len(theirs["se"])] for name, row in found.estimates.numbers.items()}
    assert np.abs((ours["estimate"] - theirs["estimate"]) / ours["se"]).max() < 0.01
    np.testing.assert_allclose(ours["se"], theirs["se"], rtol=0.02)
    assert np.isnan(ours["df"]).all()

    values = dict(zip(spec.parameters, found.estimates.numbers["estimate"], strict=True))
    for name, value in theirs["others"].items():
        # The likelihood is regular in 1 / nu, which is 0 for normal data.
        power = -1 if name == "nu" else 1
        assert values[name] ** power == pytest.approx(value**power, rel=0.002, abs=0.001), name


def test_ties_that_leave_a_students_likelihood_unbounded_are_named():
    data = pd.DataFrame({"y": [3] * 28 + [1, 2, 2, 4, 4, 4, 5, 5, 2, 4, 1, 4], "x": [0, 1] * 20})
    fit = prestudy.fit(data, "y ~ x", "student", engine="ml").fit
    assert fit.status == "flagged"
    assert "sigma goes to 0" in fit.reason
