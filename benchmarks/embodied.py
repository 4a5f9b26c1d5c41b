"""The embodied study at 150 participants, beside brms's program as the published analysis ran it.

    python benchmarks/embodied.py

Our time is that of whole replications: simulation, warm-up, sampling, diagnostics and summaries.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from peers import HERE, Brms, cpu_seconds

import prestudy
from prestudy.pipeline.replicate import replicate
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import ensure_program

DATA_SETS = 3
OURS_FOR_EACH = 10
EFFECT = "groupembodied"


def main():
    program = ensure_program(choose_cmdstan())
    study = prestudy.load(HERE.parent / "config" / "config.yaml")
    cell = study.cell({"subj_n": 150, "b1": 0.4})
    replicate(cell.spec, 1, program)
    ours, theirs = [], []
    # In turns, so that a machine whose speed drifts treats both alike.
    for turn in range(DATA_SETS):
        reps = range(1 + turn * OURS_FOR_EACH, 1 + (turn + 1) * OURS_FOR_EACH)
        data = prestudy.simulate(study, cell.coordinates, reps[0])
        peer = Brms(cell.spec.model.formula, cell.spec.fitted, data).sample(4, 2000, seed=turn + 1)
        theirs.append((peer.seconds, peer.tail_ess[0]))
        for rep in reps:
            start = cpu_seconds()
            rows = {row["parameter"]: row for row in replicate(cell.spec, rep, program)}
            ours.append((cpu_seconds() - start, rows[EFFECT]["ess_tail"]))

    print(
        "| | Fits | CPU s a fit | Median tail ESS | Tail ESS a CPU second |\n|---|--:|--:|--:|--:|"
    )
    summaries = []
    for name, results in (("prestudy", ours), ("brms's program", theirs)):
        seconds, ess = np.transpose(results)
        summaries.append((seconds.mean(), ess.sum() / seconds.sum()))
        print(
            f"| {name} | {len(ess)} | {seconds.mean():.2f} | {np.median(ess):,.0f} "
            f"| {summaries[-1][1]:,.0f} |"
        )
    (our_cost, our_rate), (their_cost, their_rate) = summaries
    print(
        f"\n{their_cost / our_cost:.0f} times less CPU a fit, "
        f"{our_rate / their_rate:.1f} times the ESS a second"
    )


if __name__ == "__main__":
    main()
