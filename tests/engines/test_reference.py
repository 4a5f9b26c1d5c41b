"""The engine beside brms's and published posteriors, on public data."""

import json

import numpy as np
import pytest
from support import SHARED, assert_near, moments_with_errors, needs_shared

import prestudy

pytestmark = [needs_shared, pytest.mark.usefixtures("program")]
DATA = SHARED / "reference" / "data"


def assert_agrees(fitted, name, mean, sd, their_ess, rounding=0.0):
    """Their Monte Carlo errors are ours, scaled by the effective sample sizes."""
    draws = fitted.fit.draws[name]
    row = fitted.parameters.loc[name]
    widen = np.sqrt(1 + row["ess_bulk"] / their_ess)
    found = moments_with_errors(draws)
    if fitted.fit.engine == "laplace":
        # Its summaries are from more draws than it returns.
        scale = np.sqrt(draws.size / row["ess_bulk"])
        found = [
            (row[name], scale * e) for name, (_, e) in zip(("estimate", "se"), found, strict=True)
        ]
    for (ours, error), theirs in zip(found, (mean, sd), strict=True):
        assert_near(ours, theirs, np.hypot(error * widen, rounding), name)


@pytest.mark.parametrize(
    "case", ["pilot_embodied", "sleepstudy", "sleepstudy_lognormal", "epilepsy", "inhaler"]
)
@pytest.mark.parametrize("engine", ["stan", "laplace"])
def test_every_mean_and_sd_equals_brms(case, engine):
    reference = json.loads((SHARED / "reference" / "brms" / f"{case}.json").read_text())
    described = (reference[key] for key in ("formula", "family"))
    fitted = prestudy.fit(
        DATA / reference["data"], *described, priors=reference["priors"], engine=engine
    )
    assert (fitted.status, fitted.fit.engine) == ("ok", engine)
    assert list(fitted.parameters.index) == list(reference["parameters"])
    for name, theirs in reference["parameters"].items():
        assert_agrees(fitted, name, theirs["estimate"], theirs["se"], theirs["ess_bulk"])


# Ellis (2021), Intro to Bayesian Statistics, part 3: brms's default of 4,000 draws, which in
# models like these are worth about 1,000.
@pytest.mark.parametrize(
    ("formula", "published"),
    [
        (
            "IQ ~ 0 + Person",
            {"PersonA": (105.67, 4.90), "PersonB": (110.03, 4.96), "PersonC": (117.66, 4.92)}
            | {"sigma": (8.17, 2.55)},
        ),
        ("IQ ~ 1", {"Intercept": (110.93, 2.71), "sigma": (8.78, 2.22)}),
        (
            "IQ ~ 1 + (1 | Person)",
            {
                "Intercept": (111.03, 3.52),
                "sd_Person__Intercept": (5.00, 3.90),
                "sigma": (8.09, 2.29),
            },
        ),
    ],
)
def test_no_complete_and_partial_pooling(formula, published):
    fitted = prestudy.fit(DATA / "iq.csv", formula, "gaussian")
    assert fitted.priors["sigma"] == "student_t(3, 0, 7.4)"
    for name, (mean, sd) in published.items():
        assert_agrees(fitted, name, mean, sd, 1000)
    if "|" in formula:
        # Published as whole numbers, each with a Monte Carlo error of about 0.1.
        assert fitted.group_effects["total_median"].tolist() == pytest.approx(
            [109, 111, 114], abs=0.8
        )


def test_pre_post():
    fitted = prestudy.fit(
        DATA / "pre_post.csv",
        "score ~ intervention * time + (1 | id)",
        "gaussian",
        priors={"b": "normal(0, 50)"},
        levels={"time": ["pre", "post"]},
    )
    published = [
        (24.54, 8.99),
        (-0.65, 12.66),
        (-0.75, 8.50),
        (39.38, 11.61),
        (14.08, 6.31),
        (13.55, 3.75),
    ]
    for name, (mean, sd) in zip(fitted.parameters.index, published, strict=True):
        assert_agrees(fitted, name, mean, sd, 1000)
