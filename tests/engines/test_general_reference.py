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
    with pytest.raises(prestudy.RunError, match="sigma goes to 0"):
        prestudy.fit(data, "y ~ x", "student", engine="ml")


def students(seed, groups, rows, nu, sd=1.0):
    random, group = np.random.default_rng(seed), np.arange(groups * rows) // rows
    y = sd * random.normal(size=groups)[group] + random.standard_t(nu, len(group))
    return pd.DataFrame({"y": y, "g": group, "x": group % 2, "h": np.arange(len(group)) % rows})


def on_ml(data, formula="y ~ x + (1 | g)", **options):
    return prestudy.fit(data, formula, "student", engine="ml", **options)


def test_a_search_that_ends_at_a_jump_gives_no_interval():
    errors, reasons = [], []
    for seed in range(60):
        try:
            errors.append(on_ml(students(seed, 30, 3, nu=1.5)).parameters.at["x", "se"])
        except prestudy.RunError as error:
            reasons.append(str(error))
    # Even without any noise, the groups' SD of 1 leaves an error of 0.37.
    assert min(errors) > 0.1
    assert reasons
    assert all("stan or laplace" in reason for reason in reasons)


def test_one_gross_outlier_leaves_the_sd_as_it_was():
    data = students(1, 30, 8, nu=4)
    sds = [
        on_ml(data.assign(y=np.r_[outlier, data["y"][1:]])).parameters["estimate"][
            "sd_g__Intercept"
        ]
        for outlier in (1e3, 1e7)
    ]
    assert sds[1] == pytest.approx(sds[0], rel=0.1)


def test_a_singular_fits_errors_follow_the_responses_units():
    estimands = {"total": "sqrt(sd_g__Intercept^2 + sd_h__Intercept^2 + sigma^2)"}
    formula, errors = "y ~ x + (1 | g) + (1 | h)", []
    data = next(
        d for d in (students(s, 30, 6, 5) for s in range(20)) if on_ml(d, formula).fit.singular
    )
    for unit in (0.01, 1, 100):
        found = on_ml(data.assign(y=unit * data["y"]), formula, estimands=estimands).parameters
        errors.append(found.at["total", "se"] / unit)
    np.testing.assert_allclose(errors, errors[1], rtol=0.01)


def test_a_frames_read_only_columns_compile_nothing_more():
    from prestudy.numerics.newton import expand_at

    on_ml(students(1, 30, 8, nu=4))
    assert len(expand_at.signatures) == 1
