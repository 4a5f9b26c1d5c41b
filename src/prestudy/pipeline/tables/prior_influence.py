"""Whether a prior, and not the data, decides how often a goal is met."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from prestudy.errors import InputError
from prestudy.model.arithmetic import Floats
from prestudy.model.distributions import DRAWABLE, Distribution
from prestudy.model.model import Layout, read_response
from prestudy.model.priors import resolve_priors
from prestudy.simulation.response import simulate
from prestudy.study.goals import DEFAULT_LEVEL, Goal, leaves
from prestudy.study.spec import Spec
from prestudy.study.truth import parameter_range
from prestudy.summaries import monte_carlo
from prestudy.summaries.estimates import CellEstimates
from prestudy.summaries.power import interval_meets

COLUMNS = ("prior_conflict", "prior_meets_goal")

# A truth is far out if the prior has less than this share beyond it.
_TAIL = 0.01
# The pull on the estimates that matters, in their own SDs.
_PULL = 0.5


def prior_columns(
    spec: Spec, cell: CellEstimates, goals: Mapping[str, Goal]
) -> dict[str, dict[str, Any]]:
    """For each goal: a parameter whose prior pulls its estimates away from a truth far out in
    its tail, and one whose prior meets the goal without any data."""
    conflict = _conflict(spec, cell) if goals and spec.fit.is_bayesian else ""
    columns = {}
    for name in goals:
        own = (goals[leaf] for leaf in leaves(goals, name))
        decided = (goal.parameter for goal in own if _meets_without_data(spec, goal))
        columns[name] = dict(zip(COLUMNS, (conflict, next(decided, "")), strict=True))
    return columns


def _conflict(spec: Spec, cell: CellEstimates) -> str:
    if cell.failed.all():
        return ""
    # brms's default priors depend on the data, though little. Those of one data set stand for all.
    try:
        first = simulate(spec, int(cell.by_replication("rep")[~cell.failed][0]))
        priors = resolve_priors(first.layout, read_response(first.layout, first.table))
    except InputError:
        return ""
    for name, prior in priors.items():
        if prior.name not in DRAWABLE:
            continue
        truth, median = (_as_prior_sees(first.layout, cell, name, c) for c in ("truth", "median"))
        errors = (median - truth)[~np.isnan(median - truth)]
        if len(errors) < 2:
            continue
        bias, error = monte_carlo.mean(errors)
        if abs(bias) > max(_PULL * errors.std(), 3 * error):
            side = _tail_side(prior, float(np.nanmedian(truth)))
            if side * bias < 0:
                return name
    return ""


def _as_prior_sees(layout: Layout, cell: CellEstimates, name: str, column: str) -> Floats:
    """The prior of an intercept or a threshold is for centred predictors."""
    values = cell.values(column, name)
    if layout.parameters[name] != "Intercept":
        return values
    means = zip(layout.matrices.fixed.names[1:], layout.column_means[1:], strict=True)
    shift = sum(mean * cell.values(column, slope) for slope, mean in means)
    return values - shift if layout.model.is_ordinal else values + shift


def _tail_side(prior: Distribution, truth: float) -> int:
    """1 if the truth is far above the prior's bulk, -1 if far below, else 0."""
    below = prior.mass(-np.inf, truth)
    # An exponential prior has little mass below a small SD, but is at its highest there.
    return int(below > 1 - _TAIL) - int(below < _TAIL and prior.name != "exponential")


def _meets_without_data(spec: Spec, goal: Goal) -> bool:
    name = str(goal.parameter)
    if not spec.model.priors or spec.parameters.get(name) != "b":
        return False
    prior = spec.fitted.stated_prior(name, "b")
    if prior is None or prior.name not in DRAWABLE:
        return False
    level = goal.level or DEFAULT_LEVEL
    ends = prior.quantile(np.array([1 - level, 1 + level]) / 2, *parameter_range("b"))
    holds = interval_meets(goal, *ends)
    return bool(holds) and all(holds)
