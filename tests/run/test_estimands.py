"""On `ml`, an estimand of the fixed effects comes from the stored covariance."""

import numpy as np
import pandas as pd
import pytest
from support import stored_blocks, tables_of, write_study

import prestudy
from prestudy.engines.record import Problem
from prestudy.inference.fitting import fit_problem
from prestudy.model.model import read_response
from prestudy.runner.replicate import replicate
from prestudy.simulation.response import simulate
from prestudy.store.blocks import describe_spec
from prestudy.store.covariance import COLUMNS

pytestmark = pytest.mark.usefixtures("program")

STUDY = {
    "name": "small",
    "reps": 12,
    "grid": {"dose": [1, 3]},
    "design": {
        "units": {"id": {"n": 10}},
        "factors": {"arm": {"levels": ["a", "b", "c"], "between": "id"}},
        "covariates": {"z": {"draw": "normal(0, 1)", "per": "row"}},
        "repeats": 4,
        "missing": 0.3,
    },
    "model": {"formula": "y ~ arm + z + (1 | id)", "family": "gaussian"},
    "fit": {"engine": "ml"},
}
SLOPES = {"armb": "normal(0.5, 0.3)", "armc": 1, "z": "0.1 * dose", "sd_id__Intercept": 0.5}
NORMAL = SLOPES | {"Intercept": 0, "sigma": 1}
CASES = {
    "drawn truth": ("gaussian", NORMAL),
    "another truth": ("gaussian", NORMAL | {"formula": "y ~ arm * z + (1 | id)"}),
    # The top category is often unused, and its threshold then infinite.
    "ordinal": ("cumulative", SLOPES | {"Intercept[1]": 0, "Intercept[2]": 1, "Intercept[3]": 4}),
}
CASES["another truth"][1].update({"armb:z": 0.4, "armc:z": -0.1})
ESTIMANDS = {
    "gap": "armc - armb + dose * z",
    "variance": "sd_id__Intercept^2",
    "means": "mean(arm=c) - mean(arm=a)",
    "ratio": "exp(armb)",
}


def study_of(folder, family, truth, **more):
    model = STUDY["model"] | {"family": family}
    return write_study(folder, STUDY | {"model": model, "truth": truth} | more)


def assert_as_a_refit(rows, spec):
    """With the estimands worked out in the fit itself, as for a pilot."""
    for rep, stored in rows.groupby("rep"):
        data = simulate(spec, rep)
        problem = Problem(
            data.layout, read_response(data.layout, data.table), {}, spec.fitted_estimands
        )
        assert stored["parameter"].tolist() == problem.names
        np.testing.assert_allclose(stored["truth"], [data.truth[name] for name in problem.names])
        if stored["status"].iloc[0] == "failed":
            assert stored[["estimate", "se", "lower"]].isna().all(axis=None)
            continue
        refit = fit_problem(problem, spec.fit, 1).estimates.columns
        for column, values in refit.items():
            column = {"df": "test_df", "p": "p_value"}.get(column, column)
            np.testing.assert_allclose(stored[column], values, rtol=1e-8, err_msg=column)


@pytest.mark.parametrize("case", CASES)
def test_new_changed_and_removed_ones_refit_nothing_and_equal_a_refit(tmp_path, case):
    kept = {"variance": ESTIMANDS["variance"]}
    first = tables_of(study_of(tmp_path, *CASES[case], estimands=kept | {"gap": "z"}), tmp_path)
    before, blocks = first.estimates, stored_blocks(tmp_path)

    goals = {"power": {"parameter": "gap", "above": 0, "level": 0.8}}
    path = study_of(tmp_path, *CASES[case], estimands=ESTIMANDS, goals=goals)
    results = tables_of(path, tmp_path)
    assert list(results.estimates) == list(before)
    for cell in prestudy.load(path).cells:
        assert_as_a_refit(results.estimates.query(f"dose == {cell.coordinates['dose']}"), cell.spec)
    fresh = tables_of(path, tmp_path / "fresh")
    pd.testing.assert_frame_equal(results.estimates, fresh.estimates, check_exact=True)
    pd.testing.assert_frame_equal(results.power, fresh.power, check_exact=True)

    last = tables_of(study_of(tmp_path, *CASES[case], estimands=kept), tmp_path).estimates
    pd.testing.assert_frame_equal(last, before.query("parameter != 'gap'").reset_index(drop=True))
    assert stored_blocks(tmp_path) == blocks


@pytest.mark.parametrize(("missing", "all_fail"), [(0.7, False), (0.95, True)])
def test_a_failed_fit_has_their_truth_and_no_estimate(tmp_path, missing, all_fail):
    path = study_of(tmp_path, "gaussian", NORMAL, estimands=ESTIMANDS)
    spec = prestudy.load(path, {"design.missing": missing}).cells[0].spec
    rows = replicate(spec, range(1, 13)).to_pandas().query("data_digest != ''")
    assert (rows["status"] == "failed").any() and (rows["status"] == "failed").all() == all_fail
    assert_as_a_refit(rows, spec)


@pytest.mark.parametrize(
    ("family", "engine", "estimand", "refits"),
    [
        ("gaussian", "ml", "mean(arm=b)", False),
        ("lognormal", "ml", "mean(arm=b)", True),
        ("gaussian", "ml", "armb / sigma", True),
        ("gaussian", "laplace", "armb - armc", True),
    ],
)
def test_one_that_needs_more_is_part_of_the_key(tmp_path, family, engine, estimand, refits):
    path = study_of(tmp_path, family, NORMAL, fit={"engine": engine})
    without, given = (prestudy.load(path, c).cells[0].spec for c in ({}, {"estimands.e": estimand}))
    assert (describe_spec(without) != describe_spec(given)) == refits


def test_a_large_covariance_is_not_stored(tmp_path):
    cuts = {f"Intercept[{at}]": at / 25 - 2 for at in range(1, 101)}
    path = study_of(tmp_path, "cumulative", SLOPES | cuts, estimands={"gap": "armc - armb"})
    spec = prestudy.load(path).cells[0].spec
    table = replicate(spec, [1])
    assert not set(COLUMNS) & set(table.column_names)
    assert "gap" in describe_spec(spec)["spec"]["estimands"]
    assert_as_a_refit(table.to_pandas(), spec)
