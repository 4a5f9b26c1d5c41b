"""The power that no number of one unit can pass, because the other units' effects remain.

With endless participants, each item's effects are known exactly. What is left is a regression on
those effects, whose standard error has a closed form.
"""

import numpy as np
from scipy import stats

from prestudy.model.distributions import Distribution
from prestudy.model.hypotheses import student_form
from prestudy.model.model import lay_out
from prestudy.model.parameters import sd_names
from prestudy.planning.standard_errors import fixed_covariance
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.goals import DEFAULT_LEVEL, Goal
from prestudy.study.spec import Spec

# Rows that are this many times as precise as the remaining effects stand in for endless ones.
_ENDLESS = 1e6


def ceiling_advice(spec: Spec, unit: str | None, goal: Goal, target: float) -> str | None:
    """None unless even the most hopeful ceiling is below the target. No `unit` means rows."""
    truth = spec.typical_truth
    if spec.truth_formula or isinstance(spec.truth.get(goal.parameter or ""), Distribution):
        return None
    layout = lay_out(spec.fitted, build_rows(spec.design, Streams(spec.seed, 1), True).table)
    grown = spec.design.growing_with(unit)
    fixed = layout.matrices.fixed.names
    remaining = [g for g in layout.matrices.groupings if not grown & set(g.by)]
    if goal.parameter not in fixed or not remaining or _prior_leans(spec, goal.parameter):
        return None
    vanishing = [n for g in layout.matrices.groupings if g not in remaining for n in sd_names(g)]
    values = truth | dict.fromkeys(vanishing, 0.0)
    spread = max(values[name] for grouping in remaining for name in sd_names(grouping))
    if not spread:
        return None
    covariance = fixed_covariance(layout, values, _ENDLESS / spread**2 / len(layout.trials))
    error = np.sqrt(covariance.diagonal()[fixed.index(goal.parameter)])
    freedom = sum(len(grouping.levels) for grouping in remaining) - 1
    ceiling = _most_power(
        goal, truth[goal.parameter], error, freedom, _critical(spec, goal, freedom)
    )
    if ceiling >= target:
        return None
    names = " and ".join(grouping.name for grouping in remaining)
    return (
        f"no number of {unit or 'rows'} can reach it: the variation between the levels of {names} "
        f"holds the probability to at most about {ceiling:.2f}. Add more of {names}"
    )


def _prior_leans(spec: Spec, parameter: str) -> bool:
    """Such a prior can meet a goal that the data cannot."""
    prior = spec.fitted.stated_prior(parameter, "b")
    return spec.fit.is_bayesian and bool(prior and prior.arguments and student_form(prior)[1])


def _critical(spec: Spec, goal: Goal, freedom: int) -> float:
    """Half the interval, in estimated standard errors."""
    probability = (1 + (goal.level or DEFAULT_LEVEL)) / 2
    has_sd_prior = any(key.startswith("sd") for key in spec.model.priors)
    if not has_sd_prior if spec.fit.is_bayesian else spec.fitted.family.is_normal:
        return float(stats.t.ppf(probability, freedom))
    # Wald's interval about an SD that maximum likelihood, or a prior, has shrunk.
    return float(stats.norm.ppf(probability) * np.sqrt(max(freedom - 1, 1) / (freedom + 1)))


def _most_power(goal: Goal, truth: float, error: float, freedom: int, critical: float) -> float:
    """Each condition alone bounds that of them all."""

    def beyond(distance: float) -> float:
        return float(
            np.nan_to_num(stats.nct.sf(critical, freedom, distance / error), nan=distance > 0)
        )

    bounds = [1.0]
    lowest, highest = goal.inside or (goal.above, goal.below)
    bounds += [beyond(truth - lowest)] if lowest is not None else []
    bounds += [beyond(highest - truth)] if highest is not None else []
    if ends := goal.outside or (goal.excludes is not None and (goal.excludes, goal.excludes)):
        bounds.append(beyond(ends[0] - truth) + beyond(truth - ends[1]))
    if goal.width_below:
        ratio = goal.width_below / (2 * critical * error)
        bounds.append(stats.chi2.cdf(freedom * ratio**2, freedom))
    return min(bounds)
