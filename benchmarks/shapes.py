"""Tail ESS per CPU second beside brms's program, for many shapes of model.

    python benchmarks/shapes.py [NAME]...

The cases are the reference data sets in ../shared (where present), the middle cell of each example,
and benchmarks/studies. The ESS is the smallest among the slopes. brms runs with its defaults,
but only one chain above 10,000 rows.
"""

import json
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from peers import Brms, cpu_seconds

from prestudy.engines.fitting import fit_problem
from prestudy.engines.record import Problem
from prestudy.model.distributions import parse_distribution
from prestudy.model.families import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out, read_response
from prestudy.model.priors import resolve_priors
from prestudy.pilot import read_pilot
from prestudy.pipeline.setup import set_up
from prestudy.simulation.response import simulate
from prestudy.study.spec import FitSettings
from prestudy.study.study import read_study

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = ROOT.parent / "shared" / "reference"
SEEDS = (1, 2, 3)


def reference_case(path):
    case = json.loads(path.read_text())
    formula, family = parse_formula(case["formula"]), FAMILIES[case["family"]]
    pilot = read_pilot(REFERENCE / "data" / case["data"], formula, family)
    priors = {key: parse_distribution(text) for key, text in case["priors"].items()}
    return case["formula"], Model(formula, family, priors, {}, pilot.categories), pilot.data


def study_case(path):
    cells = read_study(path).cells
    spec = cells[len(cells) // 2].spec
    return spec.model.formula, spec.fitted, simulate(spec, 1).data


def cases():
    studies = [*ROOT.glob("config/examples/*.yaml"), *ROOT.glob("benchmarks/studies/*.yaml")]
    studies = [path for path in studies if not read_study(path).cells[0].monitoring]
    listed = [(path, reference_case) for path in REFERENCE.glob("brms/*.json")]
    listed += [(path, study_case) for path in studies]
    return [(path.stem, *read(path)) for path, read in sorted(listed) if is_wanted(path.stem)]


def is_wanted(name):
    return name in sys.argv[1:] or not sys.argv[1:]


def ours(model, data, seed):
    start = cpu_seconds()
    layout = lay_out(model, data)
    response = read_response(layout, data)
    problem = Problem(layout, response, resolve_priors(layout, response))
    fit = fit_problem(problem, FitSettings(), seed)
    seconds = cpu_seconds() - start
    slopes = [kind == "b" for kind in layout.parameters.values()]
    return seconds, fit.estimates.numbers["ess_tail"][slopes].min(), fit.attempts - 1


def main():
    set_up(FitSettings())
    # Pays for the imports.
    ours(*study_case(ROOT / "benchmarks/studies/no_groups.yaml")[1:], seed=1)
    print(
        "| Case | Rows | CPU s | Tail ESS | Retries | brms: CPU s | Tail ESS | Divergent | Ratio |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for name, formula, model, data in cases():
        chains = 1 if len(data) > 10_000 else 4
        peer_seconds, peer_ess, divergences = Brms(formula, model, data).sample(
            chains, 1000, seed=1
        )
        peer_ess = min(peer_ess)
        seconds, ess, retries = np.mean([ours(model, data, 10 * s) for s in SEEDS], axis=0)
        ratios.append(ess / seconds / (peer_ess / peer_seconds))
        print(
            f"| {name} | {len(data):,} | {seconds:.2f} | {ess:,.0f} | {retries:.0%} "
            f"| {peer_seconds:.1f} | {peer_ess:,.0f} | {divergences} | {ratios[-1]:.1f} |",
            flush=True,
        )
    print(f"\nMedian ratio {np.median(ratios):.1f}, lowest {min(ratios):.1f}")


if __name__ == "__main__":
    main()
