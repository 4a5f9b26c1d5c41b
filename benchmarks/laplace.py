"""The laplace engine beside long NUTS runs on the same data, and its speed beside the stan engine.

    python benchmarks/laplace.py [accuracy | hard | speed | scaling]...

The long runs have 4 x 2,500 draws. They take an hour, and are then kept in the user's cache.
A decision is whether the 95% interval of a slope or an estimand lies above 0, below it or across.
"""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from peers import cell_spec, seconds_a_fit

from prestudy.engines.setup import all_needs
from prestudy.runner.replicate import replicate
from prestudy.toolchain.cache import cache_folder

DESIGNS = {
    "embodied": partial(cell_spec, "config/config.yaml", subj_n=150, b1=0.4),
    "quizzes": partial(cell_spec, "benchmarks/studies/quizzes.yaml"),
    "school_trial": partial(cell_spec, "config/examples/school_trial.yaml", schools=40, icc=0.15),
    "reaction_time": partial(cell_spec, "config/examples/reaction_time.yaml", people=48, words=40),
    "counts": partial(cell_spec, "benchmarks/studies/counts.yaml"),
    "overdispersed": partial(cell_spec, "benchmarks/studies/overdispersed.yaml"),
    "likert": partial(cell_spec, "config/examples/likert.yaml", people=120),
}
HARD = {
    name: partial(cell_spec, f"benchmarks/studies/{name}.yaml")
    for name in ("three_groups", "two_binary_rows", "rare_events", "sparse_counts", "zero_sds")
}
# Its power is near a half, so many decisions are close calls.
MORE_DATA_SETS = {"overdispersed": 300}
LONG = "fit={chains: 4, draws: 2500, warmup: 150}"
LAPLACE = "fit.engine=laplace"


def long_run(name, rep):
    file = cache_folder() / "long-runs" / f"{name}-{rep}.json"
    if not file.exists():
        rows = replicate((DESIGNS | HARD)[name](LONG), [rep]).drop_columns("quantiles")
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(rows.to_pylist()))
    return json.loads(file.read_text())


def accuracy(designs, count):
    print("| Design | Family | Handed over | Width, slopes | Width, worst | Shift, slopes", end="")
    print(" | Shift, worst | Same decisions |\n|---|---" + "|--:" * 6 + "|")
    for name, spec_with in designs.items():
        spec, reps = spec_with(LAPLACE), range(1, MORE_DATA_SETS.get(name, count) + 1)
        with ProcessPoolExecutor() as pool:
            rows = [row for own in pool.map(partial(long_run, name), reps) for row in own]
        exact = pd.DataFrame(rows).set_index(["parameter", "rep"])
        fast = replicate(spec, reps).to_pandas().set_index(["parameter", "rep"]).loc[exact.index]
        assert (fast["data_digest"] == exact["data_digest"]).all(), "empty the long-runs cache"
        handed = (fast["engine"] == "stan").mean()
        kept = (fast["engine"] == "laplace") & (exact["status"] != "failed")
        fast, exact = fast[kept], exact[kept]
        errors = pd.DataFrame(
            {
                "width": 100 * np.log((fast.upper - fast.lower) / (exact.upper - exact.lower)),
                "shift": (fast.estimate - exact.estimate) / exact.se,
                "same": ((fast.lower > 0) == (exact.lower > 0))
                & ((fast.upper < 0) == (exact.upper < 0)),
            }
        ).groupby("parameter")
        means, sems = errors.mean(), errors.sem()
        slopes = means.index[~means.index.str.match("Intercept|sd_|cor_|sigma|shape")]
        shown = [
            f"{means.loc[worst, column]:{form}} ± {sems.loc[worst, column]:{form[1:]}}{unit}"
            for column, form, unit in (("width", "+.1f", "%"), ("shift", "+.3f", ""))
            for worst in (
                means.loc[among, column].abs().idxmax() for among in (slopes, means.index)
            )
        ]
        print(
            f"| {name} | {spec.model.family} | {handed:.0%} | {' | '.join(shown)} "
            f"| {means.loc[slopes, 'same'].min():.0%} |",
            flush=True,
        )


def speed():
    print("| Design | laplace, ms | stan, ms | Ratio |\n|---|--:|--:|--:|")
    for name, spec_with in DESIGNS.items():
        fast, exact = spec_with(LAPLACE), spec_with()
        seconds_a_fit(fast, [1]), seconds_a_fit(exact, [1])
        turns = [
            (seconds_a_fit(fast, range(at, at + 100))[0], seconds_a_fit(exact, [at, at + 1])[0])
            for at in (1001, 1101, 1201)
        ]
        ours, theirs = 1000 * np.mean(turns, axis=0)
        print(f"| {name} | {ours:.1f} | {theirs:,.0f} | {theirs / ours:.0f} |", flush=True)


def scaling():
    import tracemalloc

    print(
        "| Engine | Design | ms | MB | At ten times the participants: ms | MB |\n|---|---"
        + "|--:" * 4
        + "|"
    )
    cases = {
        "config/config.yaml": ("subj_n", 150),
        "config/examples/school_trial.yaml": ("schools", 40),
    }
    cases["config/examples/reaction_time.yaml"] = ("people", 48)
    for engine in ("ml", "laplace"):
        for path, (axis, size) in cases.items():
            figures = []
            for times in (1, 10):
                spec = cell_spec(path, f"fit.engine={engine}", f"grid.{axis}=[{times * size}]")
                seconds_a_fit(spec, [1])
                seconds = seconds_a_fit(spec, range(1, 21))[0]
                tracemalloc.start()
                replicate(spec, [1])
                figures += [1000 * seconds, tracemalloc.get_traced_memory()[1] / 1e6]
                tracemalloc.stop()
            print(f"| {engine} | {path} |" + "".join(f" {x:.1f} |" for x in figures), flush=True)


PARTS = {
    "accuracy": partial(accuracy, DESIGNS, 100),
    "hard": partial(accuracy, HARD, 30),
    "speed": speed,
    "scaling": scaling,
}

if __name__ == "__main__":
    all_needs().set_up()
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print()
