"""The ml engine beside lme4, lmerTest, MASS and ordinal, on simulated data sets of many designs.

    python benchmarks/ml_agreement.py [DATA_SETS [FILE]]

Each data set has its own family, formula, sizes and true values, with some SDs at or near 0.
FILE gets the specs with R's results, as in tests/engines/lme4_results.json.
"""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from peers import lme4_fits

from prestudy.engines.record import Problem
from prestudy.engines.setup import all_needs
from prestudy.inference.fitting import fit_problem
from prestudy.model.model import lay_out, read_response
from prestudy.simulation.response import simulate
from prestudy.study.fields import validate
from prestudy.study.spec import Spec

# Those that lme4 or ordinal fits. `tests/engines/reference` has glmmTMB's answers for the rest.
FAMILIES = (
    "bernoulli",
    "binomial",
    "gaussian",
    "lognormal",
    "poisson",
    "negbinomial",
    "cumulative",
)
GROUP_TERMS = (
    "",
    "+ (1 | person)",
    "+ (1 + time | person)",
    "+ (1 | person) + (0 + time | person)",
    "+ (1 | person) + (1 | item)",
    "+ (1 + time | person) + (1 + arm | item)",
    "+ (1 | site) + (1 | person)",
    "+ (1 + time | site) + (1 | person) + (1 | item)",
    "+ (1 + time + x | person)",
    "+ (1 | person) + (1 | item) + (1 | person:item)",
)


def random_spec(number):
    random = np.random.default_rng(number)
    family = FAMILIES[number % len(FAMILIES)]
    response = "y | trials(trials)" if family == "binomial" else "y"
    design = {
        "units": {
            "site": {"n": int(random.integers(5, 10))},
            "person": {"n": f"poisson({random.integers(3, 6)})", "in": "site"},
            "item": {"n": int(random.integers(3, 7))},
        },
        "factors": {
            "arm": {"levels": ["a", "b"], "between": "person"},
            "time": {"values": [0, 0.5, 1]},
        },
        "covariates": {"x": {"draw": "normal(0.5, 1)", "per": "row"}},
        "missing": float(random.choice([0, 0.2])),
        **({"trials": 5} if family == "binomial" else {}),
    }
    formula = f"{response} ~ arm * time + x {GROUP_TERMS[number % len(GROUP_TERMS)]}"
    truth = {f"Intercept[{at}]": at - 2.0 for at in (1, 2, 3) if family == "cumulative"}
    draft = {"seed": number, "design": design, "model": {"formula": formula, "family": family}}
    spec = validate(Spec, draft | {"truth": truth}, {})
    draws = {
        "sd": lambda: random.choice([0, 0.15, 0.4, 0.8]),
        "cor": lambda: random.uniform(-0.4, 0.4),
        "sigma": lambda: random.uniform(0.3, 1.5),
        "shape": lambda: random.uniform(1, 6),
        "b": lambda: random.normal(0, 0.25),
        "Intercept": lambda: random.normal(0.5, 0.5),
    }
    kinds = lay_out(spec.fitted, spec.design.example_row()).parameters
    truth = {name: float(draws[kind]()) for name, kind in kinds.items()} | truth
    return validate(Spec, draft | {"truth": truth, "fit": {"engine": "ml"}}, {})


def compare(spec, replication, theirs):
    layout = replication.layout
    problem = Problem(layout, read_response(layout, replication.table), {}, keep_effects=True)
    fit = fit_problem(problem, spec.fit, 1)
    ours = {name: v[: len(theirs["se"])] for name, v in fit.estimates.numbers.items()}
    estimate, se, p, df = (np.array(theirs[n], float) for n in ("estimate", "se", "p", "df"))
    return {
        "flagged": fit.status != "ok",
        "singular": fit.singular,
        "gain": fit.log_likelihood - theirs["log_likelihood"],
        "shift": np.abs((ours["estimate"] - estimate) / ours["se"]).max(),
        "se": np.abs(np.nan_to_num(ours["se"] / se - 1)).max(),
        "df": np.abs(np.nan_to_num(ours["df"] / df - 1)).max(),
        "tests": np.isfinite(p).sum(),
        "agree": ((ours["p"] < 0.05) == (p < 0.05))[np.isfinite(p)].sum(),
    }


def main():
    all_needs().set_up()
    specs = [random_spec(number) for number in range(int(sys.argv[1]) if sys.argv[1:] else 210)]
    replications = [simulate(spec, 1) for spec in specs]
    fits = lme4_fits([(s, r.data) for s, r in zip(specs, replications, strict=True)], tight=True)
    if sys.argv[2:]:
        stored = [
            json.dumps({"spec": spec.model_dump(mode="json", exclude_defaults=True)} | theirs)
            for spec, theirs in zip(specs, fits, strict=True)
        ]
        Path(sys.argv[2]).write_text("[\n" + ",\n".join(stored) + "\n]\n")
    by_family = defaultdict(list)
    for spec, replication, theirs in zip(specs, replications, fits, strict=True):
        if "error" in theirs:
            print(f"R failed on {spec.seed}: {theirs['error']}", file=sys.stderr)
            continue
        found = compare(spec, replication, theirs)
        by_family[spec.model.family].append(found)
        if found["gain"] < -1e-3 or max(found["se"], found["df"], 2 * found["shift"]) > 0.02:
            shown = {name: round(float(value), 4) for name, value in found.items()}
            print(spec.seed, spec.model.family, spec.model.formula, shown, file=sys.stderr)

    print(
        "| Family | Data sets | Singular | Flagged | Log-likelihood gain | Estimates within", end=""
    )
    print(" 0.01 SE | SEs and df within 2% | Same decisions |\n|---" + "|--:" * 7 + "|")
    for family, rows in by_family.items():
        own = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        print(
            f"| {family} | {len(rows)} | {own['singular'].sum()} | {own['flagged'].sum()} "
            f"| {own['gain'].min():.4f} to {own['gain'].max():.4f} | {(own['shift'] < 0.01).sum()} "
            f"| {(np.maximum(own['se'], own['df']) < 0.02).sum()} "
            f"| {own['agree'].sum()} of {own['tests'].sum()} |"
        )


if __name__ == "__main__":
    main()
