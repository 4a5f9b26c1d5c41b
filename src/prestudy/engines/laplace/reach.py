"""Signs that a posterior has mass where no draw went, which no check of the weights can see."""

import numpy as np

from prestudy.engines.core.records import NEGBINOMIAL, POISSON
from prestudy.engines.laplace.sampler import Sample, Sampler
from prestudy.engines.laplace.weighted import smoother
from prestudy.engines.record import NAMED_QUANTILES, Estimates
from prestudy.model.arithmetic import Floats
from prestudy.model.hypotheses import log_prior_density, student_form
from prestudy.model.model import sd_names

# A second mode matters unless it is this far below the first, in log.
_NEGLIGIBLE = 7.0
# In the prior's scales.
_CONFLICT = 3.5
# Levels, beyond the fixed effects of the same kind, that a flat prior on their SD needs.
_FEWEST_LEVELS = 6
# The variance of an effect's open tail over its Gaussian's, where its SD's interval ends.
_MOST_EXCESS = 5.0
_UPPER_END = smoother(np.array([0.975]), bandwidth=0.6, degree=3)


class ApproximationError(Exception):
    """The approximation cannot vouch for its answer."""


def check_reach(sampler: Sampler, estimates: Estimates) -> None:
    problem, structure = sampler.posterior.problem, sampler.posterior.structure
    for grouping in structure.groupings:
        is_flat = any(problem.priors[name].name == "flat" for name in sd_names(grouping))
        if is_flat and len(grouping.levels) < _FEWEST_LEVELS + structure.n_fixed:
            raise ApproximationError("an SD with a flat prior and few levels may have no bound")

    # If a prior conflicts with the data, either may give way: the effect stays near its prior,
    # and the SDs grow to cover the difference. The fewer the levels, the less that costs.
    counts = [len(grouping.levels) for grouping in structure.groupings]
    fewest = min([*counts, len(problem.response)])
    means = (
        sampler.posterior.terms.origin
        + sampler.sketch.x[-1 - structure.n_cuts - structure.n_fixed :][: structure.n_fixed]
    )
    for name, mean in zip(problem.layout.matrices.fixed.names, means, strict=True):
        if name not in problem.priors or (prior := problem.priors[name]).name == "flat":
            continue
        _, location, scale = student_form(prior)
        if abs(mean - location) < _CONFLICT * scale:
            continue
        row = problem.names.index(name)
        width = np.ptp(
            estimates.quantiles[row, [NAMED_QUANTILES["lower"], NAMED_QUANTILES["upper"]]]
        )
        error = float(width) / 4
        gain = log_prior_density(prior, location) - log_prior_density(prior, mean)
        gain += np.log(scale / error)
        loss = (
            max(fewest - structure.n_fixed, 1)
            / 2
            * np.log1p((mean - location) ** 2 / error**2 / fewest)
        )
        if gain - loss > -_NEGLIGIBLE:
            raise ApproximationError(f"the prior of {name} conflicts with the data")


def check_open_effects(sampler: Sampler, sample: Sample) -> None:
    """If a level has no events, or only events, nothing but its SD bounds its effect on one side.

    Quadrature can follow such a tail. The Gaussian that the other groupings are drawn from cannot.
    """
    if not sampler.drawn_effects:
        return
    terms = sampler.posterior.terms
    tiers, entries, likelihood = terms.tiers, terms.entries, terms.likelihood
    drawn = slice(entries.bounds[1], entries.bounds[-1])
    values, unknowns = entries.values[:, drawn], entries.unknowns[:, drawn].ravel()

    def by_effect(per_entry: np.ndarray) -> Floats:
        return np.bincount(unknowns, per_entry.ravel())

    # Whether each term stops its linear predictor from falling, and from rising, without end.
    is_count = likelihood.kind in (POISSON, NEGBINOMIAL)
    floors = (likelihood.linear > 0)[:, None]
    ceilings = (is_count | (likelihood.linear < likelihood.count))[:, None]
    is_open = by_effect((values > 0) & floors | (values < 0) & ceilings) == 0
    is_open |= by_effect((values > 0) & ceilings | (values < 0) & floors) == 0
    if not is_open[unknowns].any():
        return

    variances = np.square(sample.weighed.roots).sum(axis=3)
    ends = sample.weights.quantiles(variances.reshape(len(variances), -1).T, _UPPER_END)
    positions = entries.positions[:, drawn].ravel()
    places = tiers.grouping[positions], positions - tiers.block[positions]
    information = is_open * by_effect(sampler.sketch.curvatures[:, None] * values**2)
    ratios = 1 + information[unknowns] * ends.reshape(variances.shape[1:])[places]
    if ratios.max() > _MOST_EXCESS:
        raise ApproximationError("a level has no events, or only events, and its SD may be large")
