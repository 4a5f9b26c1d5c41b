"""A cell's replications: simulate, fit, summarise."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from prestudy.engines.fitting import fit_problem
from prestudy.engines.record import Fit, Problem
from prestudy.errors import InputError
from prestudy.model.identification import check_fixed_effects
from prestudy.model.model import read_response
from prestudy.model.priors import resolve_priors
from prestudy.simulation.response import Simulator
from prestudy.simulation.streams import Streams
from prestudy.store.estimates import DataDigests, Outcome, tabulate
from prestudy.study.evidence import AnySpec
from prestudy.study.spec import Spec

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
    """Data that cannot be fitted give failed rows."""
    names = [*spec.parameters, *spec.estimands]
    simulator, digests, outcomes = Simulator(spec), DataDigests(), []
    for rep in reps:
        truth, digest = [float("nan")] * len(names), ""
        try:
            replication = simulator.simulate(rep)
            truth, digest = [replication.truth[name] for name in names], digests(replication.table)
            layout = replication.layout
            response = read_response(layout, replication.table)
            priors = resolve_priors(layout, response) if spec.fit.is_bayesian else {}
            # Lost rows can confound a sound design. Proper priors still give a posterior then.
            if not priors or any(prior.name == "flat" for prior in priors.values()):
                _check_fixed_effects(layout)
        except InputError as error:
            fit = Fit(spec.fit.engine, "failed", error.problem)
        else:
            problem = Problem(layout, response, priors, spec.fitted_estimands)
            fit = fit_problem(problem, spec.fit, Streams(spec.seed, rep).seed_for("fit"))
        outcomes.append(Outcome(rep, digest, truth, fit.without_draws()))
        tick(1)
    return tabulate(names, outcomes)
