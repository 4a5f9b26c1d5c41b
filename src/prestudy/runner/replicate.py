"""A cell's replications: simulate, fit, summarise."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from prestudy.engines.prepared import Designs
from prestudy.engines.record import Problem
from prestudy.errors import InputError
from prestudy.inference.estimates import Result
from prestudy.inference.fitting import Fitter
from prestudy.model.batches import layout_of_set
from prestudy.model.identification import check_fixed_effects, check_lme4_accepts
from prestudy.model.model import Layout, read_response
from prestudy.model.priors import resolve_priors
from prestudy.simulation.response import Replication, Simulator
from prestudy.simulation.streams import Streams
from prestudy.store.covariance import with_covariance, with_derived_estimands
from prestudy.store.estimates import DataDigests, Outcome, tabulate
from prestudy.study.evidence import AnySpec
from prestudy.study.spec import Spec

# Batches grow to this length. That also bounds their memory, which takes time to fill.
_BATCH_SECONDS, _MOST_GROWTH, _LARGEST_BATCH = 0.05, 8, 200


def replicate(spec: AnySpec, reps: Sequence[int], tick: Callable[[int], object] = str) -> pa.Table:
    """The rows of a block. `tick` is told how many more replications are done."""
    if spec.fit is not None:
        return _fit_each(spec, reps, tick)
    from prestudy.inference.bayes.trajectories import simulate_trajectories

    table = simulate_trajectories(spec, np.array(reps))
    tick(len(reps))
    return table


def _fit_each(spec: Spec, reps: Sequence[int], tick: Callable[[int], object]) -> pa.Table:
    """In batches that share NumPy's calls. No result depends on what else is in its batch."""
    job, tables, done, size = Replicator(spec), [], 0, 1
    while batch := reps[done : done + size]:
        start = time.perf_counter()
        tables.append(job.rows(batch))
        growth = min(_BATCH_SECONDS / (time.perf_counter() - start), _MOST_GROWTH)
        done, size = done + len(batch), min(math.ceil(growth * size), _LARGEST_BATCH)
        tick(len(batch))
    return with_derived_estimands(pa.concat_tables(tables).combine_chunks(), spec)


class Replicator:
    """What all batches of one cell share."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._kinds, derived = spec, spec.parameters, spec.derived_estimands
        self._simulator, self._digests, self._fit = Simulator(spec), DataDigests(), Fitter(spec.fit)
        self._estimands = {n: e for n, e in spec.fitted_estimands.items() if n not in derived}
        self._names = [*self._kinds, *self._estimands]
        self._stores_covariance = spec.stores_covariance
        self._designs = Designs()
        self._identified: Layout | None = None

    def rows(self, reps: Sequence[int]) -> pa.Table:
        outcomes = self._outcomes(reps)
        table = tabulate(self._names, outcomes)
        if self._stores_covariance:
            return with_covariance(table, self._kinds, [outcome.fit for outcome in outcomes])
        return table

    def _outcomes(self, reps: Sequence[int]) -> list[Outcome]:
        """Data that cannot be fitted give failed rows."""
        simulated: list[tuple[str, list[float]]] = []
        problems: list[Problem] = []
        try:
            for data_sets in self._simulator.simulate(reps):
                truth = [data_sets.truth[name] for name in self._names]
                simulated += [(digest, truth) for digest in self._digests(data_sets.table)]
                problems += self.pose(data_sets)
        except InputError as error:
            if len(reps) > 1:
                return [outcome for rep in reps for outcome in self._outcomes([rep])]
            simulated = simulated or [("", [math.nan] * len(self._names))]
            fits = [Result(self._spec.fit.engine, "failed", error.problem)]
        else:
            seeds = [Streams(self._spec.seed, rep).seed_for("fit") for rep in reps]
            fits = self._fit(problems, seeds)
        return [
            Outcome(rep, digest, truth, fit)
            for rep, (digest, truth), fit in zip(reps, simulated, fits, strict=True)
        ]

    def pose(self, data_sets: Replication) -> list[Problem]:
        problems, is_bayesian = [], self._spec.fit.is_bayesian
        for at, response in enumerate(read_response(data_sets.layout, data_sets.table)):
            layout = layout_of_set(data_sets.layout, at)
            priors = resolve_priors(layout, response) if is_bayesian else {}
            problems.append(
                Problem(layout, response, priors, self._estimands, False, self._designs)
            )
        # Lost rows can confound a sound design. Proper priors still give a posterior then.
        is_flat = not is_bayesian or any(p.name == "flat" for p in problems[0].priors.values())
        if is_flat and data_sets.layout is not self._identified:
            check_fixed_effects(data_sets.layout)
            self._identified = data_sets.layout
        if not is_bayesian:
            check_lme4_accepts(data_sets.layout)
        return problems
