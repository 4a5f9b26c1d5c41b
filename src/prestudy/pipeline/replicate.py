"""A cell's replications: simulate, fit, summarise."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from prestudy.engines.fitting import fit_problems
from prestudy.engines.record import Fit, Problem
from prestudy.errors import InputError
from prestudy.model.identification import check_fixed_effects
from prestudy.model.model import read_response
from prestudy.model.priors import resolve_priors
from prestudy.model.stacking import layout_of_set
from prestudy.simulation.response import Replication, Simulator
from prestudy.simulation.streams import Streams
from prestudy.store.estimates import DataDigests, Outcome, tabulate
from prestudy.study.evidence import AnySpec
from prestudy.study.spec import Spec

# Of the fixed effects' matrices. Larger batches would leave the processor's cache.
_BATCH_ENTRIES, _LARGEST_BATCH = 200_000, 100
# The replications of a design without drawn parts share one layout.
_check_fixed_effects = lru_cache(maxsize=1)(check_fixed_effects)


def replicate(spec: AnySpec, reps: Sequence[int], tick: Callable[[int], object] = str) -> pa.Table:
    """The rows of a block. `tick` is told how many more replications are done."""
    if isinstance(spec, Spec):
        return _fit_each(spec, reps, tick)
    from prestudy.bayes.trajectories import simulate_trajectories

    table = simulate_trajectories(spec, np.array(reps))
    tick(len(reps))
    return table


def _fit_each(spec: Spec, reps: Sequence[int], tick: Callable[[int], object]) -> pa.Table:
    batches, outcomes = _Batches(spec), list[Outcome]()
    while batch := reps[len(outcomes) : len(outcomes) + batches.size]:
        for outcome in batches.run(batch):
            outcomes.append(outcome)
            tick(1)
    return tabulate(batches.names, outcomes)


class _Batches:
    """Replications that share NumPy's calls. No result depends on what else is in its batch."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.names = spec, [*spec.parameters, *spec.estimands]
        self._simulator, self._digests = Simulator(spec), DataDigests()
        # Until a data set shows how large they are.
        self.size = 1

    def run(self, reps: Sequence[int]) -> Iterator[Outcome]:
        """Data that cannot be fitted give failed rows."""
        spec, digests, truths, problems = self.spec, list[str](), [], []
        try:
            for stack in self._simulator.simulate(reps):
                own = self._digests(stack.table)
                digests += own
                truths += [[stack.truth[name] for name in self.names]] * len(own)
                problems += _pose(spec, stack)
        except InputError as error:
            if len(reps) > 1:
                yield from (outcome for rep in reps for outcome in self.run([rep]))
            else:
                truth = truths[0] if truths else [float("nan")] * len(self.names)
                fit = Fit(spec.fit.engine, "failed", error.problem)
                yield Outcome(reps[0], "".join(digests), truth, fit)
            return
        entries = problems[0].layout.matrices.fixed.values.size
        self.size = int(np.clip(_BATCH_ENTRIES // entries, 1, _LARGEST_BATCH))
        seeds = [Streams(spec.seed, rep).seed_for("fit") for rep in reps]
        fits = (fit.without_draws() for fit in fit_problems(problems, spec.fit, seeds))
        yield from map(Outcome, reps, digests, truths, fits)


def _pose(spec: Spec, stack: Replication) -> list[Problem]:
    problems, estimands = [], spec.fitted_estimands
    for at, response in enumerate(read_response(stack.layout, stack.table)):
        layout = layout_of_set(stack.layout, at)
        priors = resolve_priors(layout, response) if spec.fit.is_bayesian else {}
        problems.append(Problem(layout, response, priors, estimands))
    # Lost rows can confound a sound design. Proper priors still give a posterior then.
    if not priors or any(prior.name == "flat" for prior in priors.values()):
        _check_fixed_effects(stack.layout)
    return problems
