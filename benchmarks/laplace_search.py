"""Search random designs for any in which the laplace engine is wrong and does not hand over.

    python benchmarks/laplace_search.py [FIRST LAST]

Design number n is always the same design, with one data set. `laplace` fits it with several seeds,
which averages out its Monte Carlo error, and a long NUTS run is the yardstick. Those runs are kept
in the user's cache. Most designs are far harder than a usual study.
"""

import json
import math
import os
import sys
import tempfile
from dataclasses import replace
from itertools import combinations
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
import yaml
from arviz_stats.base import array_stats

from prestudy.engines.laplace.engine import fit_with_laplace
from prestudy.engines.setup import all_needs
from prestudy.engines.stan import engine as stan
from prestudy.engines.stan.system import System
from prestudy.files import digest
from prestudy.inference.posterior import summarize_posterior
from prestudy.runner.replicate import Replicator
from prestudy.simulation.response import Simulator
from prestudy.study.spec import FitSettings
from prestudy.study.study import read_study
from prestudy.toolchain.cmdstan import cache_folder

DESIGNS, SEEDS, MOST_ROWS = 200, 4, 640
LONG = FitSettings(chains=4, draws=2500, warmup=150)
MOST_DIVERGENCES = 5
# A difference is listed if it passes its limit by this many standard errors.
WIDTH_LIMIT, SHIFT_LIMIT, ERRORS = 1.0, 0.02, 3

# Each family's other values, with common and with rare events.
FAMILIES = {
    "bernoulli": ({"Intercept": 0.3}, {"Intercept": -2.5}),
    "binomial": ({"Intercept": 0.3}, {"Intercept": -3.5}),
    "poisson": ({"Intercept": 1.5}, {"Intercept": -2}),
    "negbinomial": ({"Intercept": 1.5, "shape": 4}, {"Intercept": -1, "shape": 0.7}),
    "cumulative": tuple(
        {f"Intercept[{at}]": threshold for at, threshold in enumerate(thresholds, 1)}
        for thresholds in ((-1.5, 0, 1.5), (1.5, 2.5))
    ),
    "gaussian": ({"Intercept": 0, "sigma": 1},) * 2,
    "lognormal": ({"Intercept": 0, "sigma": 0.4},) * 2,
}
FAMILY_SHARES = (0.34, 0.12, 0.16, 0.14, 0.14, 0.06, 0.04)
# The group terms, and the fewest rows that a unit can have.
STRUCTURES = {
    "intercepts": ({"id": ["Intercept"]}, 2),
    "one slope": ({"id": ["Intercept", "timepost"]}, 4),
    "two slopes": ({"id": ["Intercept", "timepost", "x"]}, 8),
    "three slopes": ({"id": ["Intercept", "timepost", "x", "z"]}, 8),
    "crossed": ({"id": ["Intercept"], "item": ["Intercept"]}, 4),
    "nested": ({"site": ["Intercept"], "id": ["Intercept"]}, 2),
    "no groups": ({}, 2),
}
STRUCTURE_SHARES = (0.3, 0.17, 0.06, 0.06, 0.18, 0.18, 0.05)


def design(number):
    """Its traits, and its study file."""
    generator = np.random.default_rng([1, number])

    def one_of(options, shares=None):
        return list(options)[generator.choice(len(options), p=shares)]

    family, structure = one_of(FAMILIES, FAMILY_SHARES), one_of(STRUCTURES, STRUCTURE_SHARES)
    groups, fewest = STRUCTURES[structure]
    rows = fewest * one_of((1, 1, 2, 6))
    units = one_of([n for n in (6, 12, 30, 60, 150) if n * rows <= MOST_ROWS])
    sd = one_of((0.2, 1, 2, 3)) * (0.6 if family in ("poisson", "negbinomial") else 1)
    is_rare, has_priors = one_of((False, True)), one_of((False, False, True))

    plan = {"units": {"id": {"n": units}}, "repeats": rows // 2}
    if structure == "crossed":
        plan = {"units": {"id": {"n": units}, "item": {"n": rows}}}
    if structure == "nested":
        size = one_of((2, 3) if units < 30 else (2, 3, 10))
        plan["units"] = {"site": {"n": units // size}, "id": {"n": size, "in": "site"}}
    time = {"levels": ["pre", "post"]} | ({"between": "item"} if structure == "crossed" else {})
    covariates = [name for name in "xz" if name in groups.get("id", ())] or one_of(([], ["x"]))
    plan["factors"] = {"time": time}
    plan["covariates"] = {name: {"draw": "normal(0, 1)", "per": "row"} for name in covariates}
    plan |= {"trials": 4} if family == "binomial" else {}

    truth = FAMILIES[family][is_rare] | {"timepost": 0.5} | dict.fromkeys(covariates, 0.3)
    terms = ["time", *covariates]
    for group, effects in groups.items():
        slopes = [name.removesuffix("post") for name in effects[1:]]
        terms.append(f"({' + '.join(['1', *slopes])} | {group})")
        for name in effects:
            is_main = (group, name) == ("id", "Intercept")
            truth[f"sd_{group}__{name}"] = sd * (1 if is_main else one_of((0.3, 1)))
        truth |= {f"cor_{group}__{a}__{b}": 0.2 for a, b in combinations(effects, 2)}
    response = "y | trials(trials)" if family == "binomial" else "y"
    model = {"formula": f"{response} ~ {' + '.join(terms)}", "family": family}
    if has_priors:
        model["priors"] = {"b": "normal(0, 1.5)"} | ({"sd": "exponential(1)"} if groups else {})
    traits = {"family": family, "structure": structure, "units": units, "rows": rows}
    traits |= {"sd": round(sd, 2), "rare": is_rare, "priors": has_priors}
    return traits, {"seed": number, "design": plan, "model": model, "truth": truth}


def pose(study):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "study.yaml"
        path.write_text(yaml.safe_dump(study, sort_keys=False))
        spec = read_study(path).cells[0].spec
    (batch,) = Simulator(spec).simulate([1])
    return Replicator(spec).pose(batch)[0]


def long_run(study, problem):
    """For each parameter: the median and the 95% interval's width, with their errors."""
    file = cache_folder() / "long-runs" / f"{digest([study, problem.response.tolist()])}.json"
    if not file.exists():
        # One attempt with bounded paths: the engine's retry can take minutes.
        approximation, data = stan._prepare(System(problem), scan=True)
        run = stan._usual_run(LONG, approximation)
        run = replace(run, max_depth=min(run.max_depth, 5), adapt_delta=0.85)
        fit, found = stan._attempt(approximation, data, run, 1), {}
        has_mixed = fit.posterior and (fit.posterior.diagnostics["rhat"] < 1.01).all()
        status = "ok" if has_mixed and fit.divergences <= MOST_DIVERGENCES else "doubtful"
        for name, draws in fit.draws.items():
            lower, median, upper = np.quantile(draws, [0.025, 0.5, 0.975])
            errors = [
                float(array_stats.mcse(draws, method="quantile", prob=p))
                for p in (0.025, 0.5, 0.975)
            ]
            found[name] = [median, errors[1], upper - lower, math.hypot(errors[0], errors[2])]
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"status": status, "found": found}))
    return json.loads(file.read_text())


def compare(number):
    """A row for each parameter: the error of the width in %, and of the median in SDs."""
    traits, study = design(number)
    problem, fits = pose(study), []
    for seed in range(SEEDS):
        if estimates := summarize_posterior(problem, fit_with_laplace(problem, seed)).estimates:
            fits.append(estimates.columns)
    shared = {"design": number, **traits, "handed": 1 - len(fits) / SEEDS}
    if not fits or (exact := long_run(study, problem))["status"] != "ok":
        return [shared]
    rows = []
    for at, name in enumerate(problem.names):
        median, median_error, width, width_error = exact["found"][name]
        widths = 100 * np.log([(own["upper"] - own["lower"])[at] / width for own in fits])
        shifts = np.array([own["median"][at] - median for own in fits]) * 3.92 / width
        # So few fits may agree by chance, so each is taken to be at least this noisy.
        noise = max(widths.std(), 2) / len(fits) ** 0.5, max(shifts.std(), 0.02) / len(fits) ** 0.5
        rows.append(
            shared
            | {"parameter": name, "width": widths.mean(), "shift": shifts.mean()}
            | {"width_error": math.hypot(noise[0], 100 * width_error / width)}
            | {"shift_error": math.hypot(noise[1], 3.92 * median_error / width)}
        )
    return rows


def report(table):
    kinds = {"Width, fixed effects": r"Intercept|time|[xz]$", "Width, SDs": "sd_"}
    print(f"| Designs | Number | Compared | Handed over | {' | '.join(kinds)} |")
    print("|---" + "|--:" * 5 + "|")
    regions = {"all": table, **dict(list(table.groupby("family")))}
    regions |= dict(list(table.groupby("structure")))
    for query in ("rows == 2", "rows >= 12", "units <= 12", "sd < 0.5", "sd > 1.5", "rare"):
        regions[f"`{query}`"] = table.query(query)
    for name, own in regions.items():
        compared = own.dropna(subset="parameter")
        widths = [
            compared[compared["parameter"].str.match(kind)].groupby("design")["width"].mean()
            for kind in kinds.values()
        ]
        shown = [f"{w.mean():+.1f} ± {w.sem():.1f}%" if len(w) > 1 else "" for w in widths]
        handed = own.groupby("design")["handed"].first()
        counts = f"{len(handed)} | {compared['design'].nunique()} | {handed.mean():.0%}"
        print(f"| {name} | {counts} | {' | '.join(shown)} |")
    is_off = table["width"].abs() > WIDTH_LIMIT + ERRORS * table["width_error"]
    is_off |= table["shift"].abs() > SHIFT_LIMIT + ERRORS * table["shift_error"]
    print(f"\n{is_off.sum()} of {table['width'].count()} parameters are clearly off")
    if is_off.any():
        print(table[is_off].round(2).to_string(index=False))


if __name__ == "__main__":
    all_needs().set_up()
    first, last = map(int, sys.argv[1:] or (1, DESIGNS))
    report(pd.DataFrame([row for number in range(first, last + 1) for row in compare(number)]))
