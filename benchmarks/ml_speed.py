"""CPU time of one replication, simulation included: the ml engine, MCPower and lme4.

    python benchmarks/ml_speed.py

MCPower simulates designs of the same shape and size on its own effect scales, with its defaults.
lme4's time is that of the fit and its summary alone, with its default settings.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"

import numpy as np
from peers import cell_spec, lme4_fits, mcpower_seconds, seconds_a_fit

from prestudy.engines.setup import all_needs
from prestudy.simulation.response import simulate


def slopes(icc, levels, variance, correlation):
    varying = {"random_slopes": ["x"], "slope_variance": variance}
    return {"ICC": icc, "n_clusters": levels, **varying, "slope_intercept_corr": correlation}


FACES = {"formula": "y ~ x + (1 + x | subj) + (1 | item)", "rows": 5000}
CASES = {
    "Embodied, 150 × 8, Bernoulli": (
        cell_spec("config/config.yaml", "fit.engine=ml", subj_n=150, b1=0.4),
        {"formula": "y ~ x + z + (1 + x | item) + (1 | pid)", "family": "logit", "rows": 1200}
        | {"effects": "x=0.4, z=0.31", "count": 40}
        | {
            "clusters": {
                "item": slopes(0.32, 8, 0.036, -0.11),
                "pid": {"ICC": 0.24, "n_clusters": 150},
            }
        },
    ),
    "Faces, 100 × 50, Gaussian": (
        cell_spec("config/examples/faces_speed.yaml", effect=50),
        FACES
        | {"family": "lme", "effects": "x=0.25", "count": 600}
        | {
            "clusters": {
                "subj": slopes(0.2, 100, 0.04, 0.2),
                "item": {"ICC": 0.14, "n_clusters": 50},
            }
        },
    ),
    "Faces, 100 × 50, Bernoulli": (
        cell_spec("config/examples/faces_accuracy.yaml"),
        FACES
        | {"family": "logit", "effects": "x=-0.811", "count": 30}
        | {
            "clusters": {
                "subj": slopes(0.23, 100, 1.0, 0.5),
                "item": {"ICC": 0.23, "n_clusters": 50},
            }
        },
    ),
}
TURNS = 3


def main():
    all_needs().set_up()
    print(
        "| Design | prestudy, ms | MCPower, ms | Ratio | lme4, ms | Ratio |\n|---"
        + "|--:" * 5
        + "|"
    )
    for label, (spec, given) in CASES.items():
        seconds_a_fit(spec, [1])
        ours, theirs, count = [], [], 2 * given["count"]
        # In turns, so that a machine whose speed drifts treats both alike.
        for turn in range(TURNS):
            ours.append(seconds_a_fit(spec, range(1 + turn * count, 1 + (turn + 1) * count))[0])
            theirs.append(mcpower_seconds(given))
        fits = lme4_fits([(spec, simulate(spec, rep).data) for rep in range(1, 8)], tight=False)
        # The first also loads R's libraries.
        own, mcpower, lme4 = 1000 * np.array(
            [*map(np.mean, (ours, theirs, [f["seconds"] for f in fits[1:]]))]
        )
        print(
            f"| {label} | {own:.1f} | {mcpower:.1f} | {mcpower / own:.1f} "
            f"| {lme4:,.0f} | {lme4 / own:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
