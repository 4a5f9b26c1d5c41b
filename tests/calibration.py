"""Simulation-based calibration (Talts et al. 2018) of the Bayesian engines, for every family.

    python tests/calibration.py [--engine laplace] [--reps 200] [--fault prior|jacobian] [CASE]...

Parameters are drawn from the priors, data from the parameters, and the posterior from the data. If
all is right, the share of draws below each true value is uniform. Exits with 1 if it is not.
"""

import argparse
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
from scipy import stats

from prestudy.engines.record import Problem
from prestudy.engines.setup import all_needs
from prestudy.engines.stan import sampler
from prestudy.families.links import LOGIT
from prestudy.families.table import VARIANTS
from prestudy.inference.estimates import PROBABILITIES
from prestudy.inference.fitting import fit_problem
from prestudy.model.distributions import parse_distribution
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.model.parameters import cor_names
from prestudy.model.priors import resolve_priors
from prestudy.simulation.response import draw_response
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design
from prestudy.study.fields import validate
from prestudy.study.spec import FitSettings
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import SOURCE, ensure_program

# A sound engine fails one run of this command in a thousand.
FALSE_ALARMS = 0.001

DESIGNS = {
    "crossed": (
        "arm + x + (1 | person) + (1 + arm + x | item)",
        {
            "units": {"person": {"n": 12}, "item": {"n": 5}},
            "factors": {"arm": {"levels": ["a", "b"], "between": "person"}},
            "covariates": {"x": {"draw": "normal(0.5, 1)", "per": "row"}},
            "missing": 0.1,
        },
    ),
    "nested": (
        "arm + time + (1 + time || site) + (1 | person)",
        {
            "units": {"site": {"n": 6}, "person": {"n": "poisson(4)", "in": "site"}},
            "factors": {
                "arm": {"levels": ["a", "b"], "between": "site"},
                "time": {"values": [0, 0.5, 1]},
            },
        },
    ),
}
FAMILIES = {f"{family.name}_{family.link.name}": family for family in VARIANTS}
CASES = [f"{family}-{design}" for family in FAMILIES for design in DESIGNS]


def priors_of(family):
    """Each as the engine is told it, and as scipy draws from it."""
    # The same chances need smaller effects on the probit scale than on the logit's.
    unit = round(getattr(family.link, "latent_sd", LOGIT.latent_sd) / LOGIT.latent_sd, 2)
    return {
        "Intercept": (f"normal({unit / 2}, {unit})", stats.norm(unit / 2, unit)),
        "b": (f"student_t(7, 0, {unit / 2})", stats.t(7, 0, unit / 2)),
        "sd": (f"normal(0, {0.7 * unit})", stats.halfnorm(0, 0.7 * unit)),
        "cor": ("lkj(2)", None),
        "sigma": ("lognormal(-0.3, 0.4)", stats.lognorm(0.4, scale=np.exp(-0.3))),
        "shape": ("gamma(3, 0.5)", stats.gamma(3, scale=2)),
        "nu": ("lognormal(1.8, 0.4)", stats.lognorm(0.4, scale=np.exp(1.8))),
    }


def draw_parameters(layout, generator):
    priors = priors_of(layout.model.family)
    values = {
        name: priors[kind][1].rvs(random_state=generator)
        for name, kind in layout.parameters.items()
        if kind != "cor"
    }
    for grouping in layout.matrices.groupings:
        size = len(grouping.columns.names)
        # A Wishart matrix with these degrees of freedom has lkj(2) correlations.
        scatter = np.atleast_2d(stats.wishart(size + 3, np.eye(size)).rvs(random_state=generator))
        for (a, b), name in cor_names(grouping).items():
            values[name] = scatter[a, b] / np.sqrt(scatter[a, a] * scatter[b, b])
    # The intercept's prior is for centred predictors.
    fixed = layout.matrices.fixed
    shift = fixed.values.mean(axis=0)[1:] @ [values[name] for name in fixed.names[1:]]
    if not layout.model.is_ordinal:
        return values | {"Intercept": values["Intercept"] - shift}
    names = layout.model.auxiliary_names
    return values | dict(zip(names, np.sort([values[name] for name in names]) + shift, strict=True))


def shares_below(case, engine, wrong_prior, rep):
    family_name, design_name = case.split("-")
    family, (terms, design) = FAMILIES[family_name], DESIGNS[design_name]
    formula = parse_formula(f"y{' | trials(6)' * family.needs_trials} ~ {terms}")
    model = Model(formula, family, categories=4 * family.is_ordinal)
    streams = Streams(CASES.index(case), rep)
    rows = build_rows(validate(Design, design, {}), streams)
    layout = lay_out(model, rows.frame)
    truth = draw_parameters(layout, np.random.default_rng([streams.seed, rep]))
    response = draw_response(layout, truth, rows, streams)

    told = {kind: text for kind, (text, _) in priors_of(family).items()}
    told |= {"sd": "normal(0, 0.35)"} if wrong_prior else {}
    model = replace(model, priors={kind: parse_distribution(text) for kind, text in told.items()})
    layout = lay_out(model, rows.frame)
    problem = Problem(layout, response, resolve_priors(layout, response))
    fit = fit_problem(problem, FitSettings(engine=engine), rep)
    assert fit.status != "failed", fit.reason
    # Between the stored quantiles, and beyond them halfway to the end.
    scores = stats.norm.ppf(PROBABILITIES)
    below = {
        name: stats.norm.cdf(np.interp(truth[name], quantiles, scores, -3.5, 3.5))
        for name, quantiles in zip(problem.names, fit.estimates.quantiles, strict=True)
    }
    retried = fit.attempts > 1 or fit.engine != engine
    return below | {"flagged": fit.status == "flagged", "retried": retried}


def p_values(shares):
    """Of each parameter's shape, shift and spread, and of the shift of all SDs together."""
    scores = stats.norm.ppf(shares)
    count = len(shares)
    spread = stats.chi2(count).cdf((scores**2).sum(axis=0))
    sd_scores = scores[:, shares.columns.str.startswith("sd_")].mean(axis=1)
    return np.concatenate(
        [
            stats.kstest(shares.to_numpy(), "uniform").pvalue,
            2 * stats.norm.sf(np.abs(scores.sum(axis=0)) / np.sqrt(count)),
            2 * np.minimum(spread, 1 - spread),
            [stats.ttest_1samp(sd_scores, 0).pvalue],
        ]
    )


def calibrate(case, reps, engine, wrong_prior=False, mapper=map):
    """The smallest p-value times their number; the shares retried (or handed over) and flagged."""
    results = pd.DataFrame(
        mapper(partial(shares_below, case, engine, wrong_prior), range(1, reps + 1))
    )
    retried, flagged = results.pop("retried").mean(), results.pop("flagged").mean()
    found = p_values(results)
    return min(1, found.min() * len(found)), retried, flagged


def program_without_a_jacobian():
    """The Stan program, less the Jacobian of the SDs' transform."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(shutil.copytree(SOURCE, Path(scratch) / "stan"))
        text, term = (source / "effects.stan").read_text(), "log(cosh(theta[i]))"
        assert term in text
        (source / "effects.stan").write_text(text.replace(term, "0"))
        return ensure_program(choose_cmdstan(), source)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="FAMILY_LINK-DESIGN")
    parser.add_argument("--engine", choices=["stan", "laplace"], default="stan")
    parser.add_argument("--reps", type=int, default=200)
    parser.add_argument(
        "--fault", choices=["prior", "jacobian"], help="show that the test can fail"
    )
    options = parser.parse_args()
    all_needs().set_up()
    if options.fault == "jacobian":
        broken = program_without_a_jacobian()
        sampler.program_path = lambda _: broken
    all_pass = True
    print("| Case | Adjusted p | Retried | Flagged | |\n|---|--:|--:|--:|---|")
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        for case in options.cases:
            p, retried, flagged = calibrate(
                case, options.reps, options.engine, options.fault == "prior", pool.map
            )
            passes = p > FALSE_ALARMS / len(options.cases)
            all_pass &= passes
            verdict = "passes" if passes else "FAILS"
            print(f"| {case} | {p:.2g} | {retried:.1%} | {flagged:.1%} | {verdict} |", flush=True)
    sys.exit(not all_pass)


if __name__ == "__main__":
    main()
