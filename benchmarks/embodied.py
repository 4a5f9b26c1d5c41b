"""The embodied study at 150 participants, beside brms's program as the published analysis ran it.

    python benchmarks/embodied.py

Our time is that of whole replications: simulation, warm-up, sampling, diagnostics and summaries.
bambi fits the model without its correlation, with as many draws as brms.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from peers import Brms, cell_spec, nutpie_timing, seconds_a_fit

from prestudy.engines.setup import set_up
from prestudy.simulation.response import simulate

DATA_SETS = 3
FITS_FOR_EACH = {"stan": 10, "laplace": 300}
EFFECT = "groupembodied"


def main():
    specs = {
        engine: cell_spec("config/config.yaml", f"fit.engine={engine}", subj_n=150, b1=0.4)
        for engine in FITS_FOR_EACH
    }
    for spec in specs.values():
        set_up(spec.fit, spec.fitted.family)
        seconds_a_fit(spec, [1])
    results = {name: [] for name in (*specs, "bambi with nutpie", "brms's program")}
    # In turns, so that a machine whose speed drifts treats all alike.
    for turn in range(DATA_SETS):
        data = simulate(spec, 1 + turn).data
        case = (spec.model.formula, spec.fitted, data)
        for name, peer in (
            ("brms's program", Brms(*case).sample(4, 2000, seed=turn + 1)),
            ("bambi with nutpie", nutpie_timing(*case, 4, 2000)),
        ):
            results[name].append((peer.seconds, peer.tail_ess[0]))
        for engine, count in FITS_FOR_EACH.items():
            seconds, table = seconds_a_fit(
                specs[engine], range(1 + turn * count, 1 + (turn + 1) * count)
            )
            rows = table.to_pandas().query("parameter == @EFFECT")
            results[engine] += [(seconds, ess) for ess in rows["ess_tail"]]

    print("| | Fits | CPU s a fit | Times less | Tail ESS | Tail ESS a CPU second | Ratio |")
    print("|---" + "|--:" * 6 + "|")
    their_cost, their_ess = np.mean(results["brms's program"], axis=0)
    for name, own in results.items():
        cost, ess = np.mean(own, axis=0)
        print(
            f"| {name} | {len(own)} | {cost:.3g} | {their_cost / cost:,.0f} | {ess:,.0f} "
            f"| {ess / cost:,.0f} | {ess / cost / (their_ess / their_cost):.1f} |"
        )


if __name__ == "__main__":
    main()
