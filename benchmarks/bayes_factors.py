"""CPU time of a Bayes factor design for each study and look, beside R's BayesFactor once a look.

    python benchmarks/bayes_factors.py

Our time is that of each example's cells at 10,000 studies, with simulation and all set-up.
BayesFactor's is that of the Bayes factor alone. It has no A/B test on the log odds ratio.
"""

import os
import subprocess

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from peers import HERE, PROGRAMS, rscript, seconds_a_fit

from prestudy.engines.setup import all_needs
from prestudy.study.study import read_study

STUDIES = 10_000
TESTS = ("t_between", "t_paired", "correlation", "ab")


def seconds_a_look(test):
    specs = [c.spec for c in read_study(HERE.parent / f"config/examples/bf_{test}.yaml").cells]
    seconds = sum(seconds_a_fit(spec, range(1, STUDIES + 1))[0] for spec in specs)
    return seconds / sum(len(spec.looks) for spec in specs)


def peer_seconds_a_look(test):
    if test == "ab":
        return None
    command = [rscript(), PROGRAMS / "bayes_factor_looks.R", test]
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


def main():
    all_needs().set_up()
    print("| Test | prestudy, µs | BayesFactor, µs | Ratio |\n|---|--:|--:|--:|")
    for test in TESTS:
        ours, theirs = seconds_a_look(test), peer_seconds_a_look(test)
        peer = f"{1e6 * theirs:,.0f} | {theirs / ours:,.0f}" if theirs else " | "
        print(f"| {test} | {1e6 * ours:.2f} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
