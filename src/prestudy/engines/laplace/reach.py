"""Signs that a posterior has mass where no draw went, which no check of the weights can see."""

from collections.abc import Mapping

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.laplace.sampler import Sampler
from prestudy.engines.laplace.weighted import Weights, smoother
from prestudy.model.hypotheses import log_prior_density, student_form
from prestudy.model.parameters import sd_names

# A second mode matters unless it is this far below the first, in log.
_NEGLIGIBLE = 7.0
# In the prior's scales.
_CONFLICT = 3.5
# Levels, beyond the fixed effects of the same kind, that a flat prior on their SD needs.
_FEWEST_LEVELS = 6
_INTERVAL = smoother(np.array([0.025, 0.975]), bandwidth=0.6, degree=3)


class ApproximationError(Exception):
    """The approximation cannot vouch for its answer."""


def check_reach(sampler: Sampler, draws: Mapping[str, Floats], weights: Weights) -> None:
    problem, structure = sampler.posterior.problem, sampler.posterior.structure
    for grouping in structure.groupings:
        is_flat = any(problem.priors[name].name == "flat" for name in sd_names(grouping))
        if is_flat and len(grouping.levels) < _FEWEST_LEVELS + structure.n_fixed:
            raise ApproximationError("an SD with a flat prior and few levels may have no bound")

    # If a prior conflicts with the data, either may give way: the effect stays near its prior,
    # and the SDs grow to cover the difference. The fewer the levels, the less that costs.
    counts = [len(grouping.levels) for grouping in structure.groupings]
    fewest = min([*counts, len(problem.response)])
    means = sampler.posterior.terms.origin + sampler.sketch.x[structure.fixed_in_x]
    for name, mean in zip(problem.layout.matrices.fixed.names, means, strict=True):
        if name not in problem.priors or (prior := problem.priors[name]).name == "flat":
            continue
        _, location, scale = student_form(prior)
        if abs(mean - location) < _CONFLICT * scale:
            continue
        error = float(np.ptp(weights.quantiles(draws[name].reshape(1, -1), _INTERVAL))) / 4
        gain = log_prior_density(prior, location) - log_prior_density(prior, mean)
        gain += np.log(scale / error)
        freedom = max(fewest - structure.n_fixed, 1)
        loss = freedom / 2 * np.log1p((mean - location) ** 2 / error**2 / fewest)
        if gain - loss > -_NEGLIGIBLE:
            raise ApproximationError(f"the prior of {name} conflicts with the data")
