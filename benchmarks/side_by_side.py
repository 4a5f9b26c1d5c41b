"""Every engine, family, shape and size beside the fastest peer that does the same work.

    python benchmarks/side_by_side.py [FAMILY]...

Each entry is for the small, the usual and ten times the usual size of a study in `designs.py`.
Ours is the CPU time of whole replications, from simulation to summary; compiling counts for no one.

`stan` and `laplace` are compared by the slopes' least tail ESS a CPU second, with the better of
brms's program (b) and bambi with nutpie (n). At ten times the size, only the better at the usual
size runs. `ml` is compared by CPU time with the faster of MCPower (m) and lme4 or its kin (l).
"""

import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"

import designs
import numpy as np
import peers

from prestudy.engines.setup import all_needs
from prestudy.simulation.response import simulate

FITS = {"stan": 2, "laplace": 20}
# `ml` and MCPower both run as many replications as make this many rows.
ROWS = 400_000
SAMPLERS = {
    "b": lambda *case: peers.Brms(*case).sample(1, 1000, seed=1),
    "n": lambda *case: peers.nutpie_timing(*case, 1, 2000),
}


def ours(spec, count):
    """Seconds a fit, and the tail ESS."""
    # The first pays for the imports.
    peers.seconds_a_fit(spec, [1])
    seconds, table = peers.seconds_a_fit(spec, range(1, count + 1))
    slopes = table.to_pandas().query("parameter in ('xb', 'z')")
    return seconds, slopes.groupby("rep")["ess_tail"].min().mean()


def frequentist_peers(spec, data, mcpower):
    # The first fit loads R's libraries.
    fits = peers.lme4_fits([(spec, data)] * 2, tight=False)
    seconds = {"l": max(fits[1].get("seconds", np.inf), 0.001)}
    if mcpower:
        seconds["m"] = peers.mcpower_seconds(mcpower | {"count": ROWS // len(data)})
    return seconds


def measure(family, shape):
    """A row of the table."""
    entries, samplers = [], SAMPLERS
    for size in designs.SIZES:
        specs = {engine: designs.spec(family, shape, size, engine) for engine in (*FITS, "ml")}
        spec, data = specs["stan"], simulate(specs["stan"], 1).data
        rates = {
            name: sample(spec.model.formula, spec.fitted, data).ess_a_second
            for name, sample in samplers.items()
        }
        times = frequentist_peers(spec, data, designs.for_mcpower(family, shape, size))
        best, fastest = max(rates, key=rates.get), min(times, key=times.get)
        samplers = {best: SAMPLERS[best]} if size == "usual" else samplers
        counts = [*FITS.values(), ROWS // len(data)]
        (stan, stan_ess), (laplace, laplace_ess), (ml, _) = map(ours, specs.values(), counts)
        entries.append(
            [
                short(stan),
                short(stan_ess / stan / rates[best]) + best,
                short(1000 * laplace),
                short(laplace_ess / laplace / rates[best]),
                short(1000 * ml),
                short(times[fastest] / ml) + fastest,
            ]
        )
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    columns = (" · ".join(own) for own in zip(*entries, strict=True))
    return f"| {family} | {shape} | {' | '.join(columns)} | {megabytes:.0f} |"


def short(number):
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"


def main():
    all_needs().set_up()
    peers.rscript(), peers.peer_python()
    print("| Family | Shape | stan, s | Ratio | laplace, ms | Ratio | ml, ms | Ratio | Peak MB |")
    print("|---|---" + "|--:" * 7 + "|")
    rows = list(product(sys.argv[1:] or designs.FAMILIES, designs.SHAPES))
    # A new process for each row, so that its memory is its own.
    with ProcessPoolExecutor(max_tasks_per_child=1) as pool:
        for row in pool.map(measure, *zip(*rows, strict=True)):
            print(row, flush=True)


if __name__ == "__main__":
    main()
