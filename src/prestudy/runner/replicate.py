"""A cell's replications: simulate, fit, summarise."""

import math
import time
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from prestudy.engines.fitting import fit_problems
from prestudy.engines.record import Fit, Problem
from prestudy.errors import InputError
from prestudy.model.identification import check_fixed_effects, check_lme4_accepts
from prestudy.model.model import read_response
from prestudy.model.priors import resolve_priors
from prestudy.model.stacking import layout_of_set
from prestudy.simulation.response import Replication, Simulator
from prestudy.simulation.streams import Streams
from prestudy.store.estimates import DataDigests, Outcome, tabulate
from prestudy.study.evidence import AnySpec
from prestudy.study.spec import Spec

# Batches grow to this length. That also bounds their memory, which takes time to fill.
_BATCH_SECONDS, _MOST_GROWTH, _LARGEST_BATCH = 0.05, 8, 200
# The replications of a design without drawn parts share one layout.
_check_fixed_effects = lru_cache(maxsize=1)(check_fixed_effects)


def replicate(spec: AnySpec, reps: Sequence[int], tick: Callable[[int], object] = str) -> pa.Table:
    """The rows of a block. `tick` is told how many more replications are done."""
    if isinstance(spec, Spec):
        return _fit_each(spec, reps, tick)
    from prestudy.inference.bayes.trajectories import simulate_trajectories

    table = simulate_trajectories(spec, np.array(reps))
    tick(len(reps))
    return table


def _fit_each(spec: Spec, reps: Sequence[int], tick: Callable[[int], object]) -> pa.Table:
    """In batches that share NumPy's calls. No result depends on what else is in its batch."""
    simulator, digests, size = Simulator(spec), DataDigests(), 1
    outcomes: list[Outcome] = []
    while batch := reps[len(outcomes) : len(outcomes) + size]:
        start = time.perf_counter()
        outcomes += _fit_batch(simulator, digests, batch)
        growth = min(_BATCH_SECONDS / (time.perf_counter() - start), _MOST_GROWTH)
        size = min(math.ceil(growth * size), _LARGEST_BATCH)
        tick(len(batch))
    return tabulate(_names(spec), outcomes)


def _fit_batch(simulator: Simulator, digests: DataDigests, reps: Sequence[int]) -> list[Outcome]:
    """Data that cannot be fitted give failed rows."""
    spec, names = simulator.spec, _names(simulator.spec)
    simulated: list[tuple[str, list[float]]] = []
    problems: list[Problem] = []
    try:
        for stack in simulator.simulate(reps):
            truth = [stack.truth[name] for name in names]
            simulated += [(digest, truth) for digest in digests(stack.table)]
            problems += _pose(spec, stack)
    except InputError as error:
        if len(reps) > 1:
            return [outcome for rep in reps for outcome in _fit_batch(simulator, digests, [rep])]
        simulated = simulated or [("", [math.nan] * len(names))]
        fits = [Fit(spec.fit.engine, "failed", error.problem)]
    else:
        seeds = [Streams(spec.seed, rep).seed_for("fit") for rep in reps]
        fits = fit_problems(problems, spec.fit, seeds)
    return [
        Outcome(rep, digest, truth, fit.without_draws())
        for rep, (digest, truth), fit in zip(reps, simulated, fits, strict=True)
    ]


def _pose(spec: Spec, stack: Replication) -> list[Problem]:
    problems = []
    for at, response in enumerate(read_response(stack.layout, stack.table)):
        layout = layout_of_set(stack.layout, at)
        priors = resolve_priors(layout, response) if spec.fit.is_bayesian else {}
        problems.append(Problem(layout, response, priors, spec.fitted_estimands))
    # Lost rows can confound a sound design. Proper priors still give a posterior then.
    if not spec.fit.is_bayesian or any(p.name == "flat" for p in problems[0].priors.values()):
        _check_fixed_effects(stack.layout)
    if not spec.fit.is_bayesian:
        check_lme4_accepts(stack.layout)
    return problems


def _names(spec: Spec) -> list[str]:
    return [*spec.parameters, *spec.estimands]
