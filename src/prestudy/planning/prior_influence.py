"""Whether a prior, and not the data alone, decides how often a goal is met."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from prestudy.arrays import Floats
from prestudy.errors import InputError
from prestudy.model.distributions import DRAWABLE, Distribution
from prestudy.model.model import Layout, read_response
from prestudy.model.parameters import SD
from prestudy.model.priors import resolve_priors
from prestudy.planning import monte_carlo
from prestudy.planning.estimates import CellEstimates
from prestudy.simulation.response import simulate
from prestudy.study.goals import ON_INTERVAL, Goal, leaves
from prestudy.study.spec import Spec

COLUMNS = ("prior_conflict", "prior_dominates")

# A truth is far out if the prior has less than this share beyond it.
_TAIL = 0.01
# Pulls on the estimates, in their SDs: one that shows, and one that moves a size by about a fifth.
_CLEAR_PULL, _LARGE_PULL = 0.5, 0.75
# So does a prior that supplies this share of a posterior's precision.
_LARGE_SHARE = 0.25
# The share by which an SD must be off for standard errors to be.
_SPREAD_ERROR = 0.05
# A parameter without a prior of the user's stands for one of this many posterior SDs.
_VAGUE = 3
_DRAWS = 2000


def prior_columns(
    spec: Spec, cell: CellEstimates, goals: Mapping[str, Goal], exact: Collection[str]
) -> dict[str, dict[str, Any]]:
    """For each goal: a parameter whose truth is far out in its prior's tail, to the harm of the
    goal's; and one of the goal's own that owes much of its posterior to the user's priors.

    `exact` are the parameters whose truth is known to be what the model estimates.
    """
    if not (goals and spec.fit.is_bayesian) or (~cell.failed).sum() < 2:
        return {name: dict.fromkeys(COLUMNS, "") for name in goals}
    conflicts = _conflicts(spec, cell)
    are_spreads_off = bool(conflicts) and _are_spreads_off(spec, cell)
    columns = {}
    for name in goals:
        parts = [goals[leaf] for leaf in leaves(goals, name)]
        tested = [str(goal.parameter) for goal in parts]
        is_harmed = are_spreads_off or any(
            _is_pulled(_errors(cell, p), _CLEAR_PULL) for p in tested
        )
        # A Bayes factor's prior is the hypothesis that it tests.
        by_interval = (str(g.parameter) for g in parts if g.conditions.keys() & set(ON_INTERVAL))
        dominated = (p for p in by_interval if _is_dominated(spec, cell, p, p in exact))
        conflict = min(conflicts, key=lambda p: p not in tested) if conflicts and is_harmed else ""
        columns[name] = dict(zip(COLUMNS, (conflict, next(dominated, "")), strict=True))
    return columns


def _conflicts(spec: Spec, cell: CellEstimates) -> list[str]:
    # brms's default priors depend on the data, though little. Those of one data set stand for all.
    try:
        first = simulate(spec, int(cell.by_replication("rep")[~cell.failed][0]))
        priors = resolve_priors(first.layout, read_response(first.layout, first.table))
    except InputError:
        return []
    found = []
    for name in (name for name, prior in priors.items() if prior.name in DRAWABLE):
        truth, median = (_as_prior_sees(first.layout, cell, name, c) for c in ("truth", "median"))
        if _is_pulled(median - truth, _CLEAR_PULL):
            side = _tail_side(priors[name], float(np.nanmedian(truth)))
            found += [name] * bool(side * np.nanmean(median - truth) < 0)
    return found


def _errors(cell: CellEstimates, name: str) -> Floats:
    return cell.values("median", name) - cell.values("truth", name)


def _is_pulled(errors: Floats, least: float, unit: float | None = None) -> bool:
    """Whether the mean error is clearly that many units, by default of the errors' own SD."""
    errors = errors[~np.isnan(errors)]
    if len(errors) < 2:
        return False
    bias, error = monte_carlo.mean(errors)
    return abs(bias) > least * (errors.std() if unit is None else unit) + 2 * error


def _are_spreads_off(spec: Spec, cell: CellEstimates) -> bool:
    family = spec.fitted.family
    # Beside a scale, a family's other parameters only shape the tails.
    spreads = family.parameters[:1] if family.has_scale else family.parameters
    kinds = [kind.name for kind in (SD, *spreads)]
    names = (name for name, kind in spec.parameters.items() if kind in kinds)
    truths = {name: float(cell.values("truth", name)[~cell.failed].mean()) for name in names}
    return any(
        _is_pulled(_errors(cell, name), _CLEAR_PULL)
        and _is_pulled(_errors(cell, name), _SPREAD_ERROR, truth)
        for name, truth in truths.items()
        if truth > 0
    )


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


def _is_dominated(spec: Spec, cell: CellEstimates, name: str, is_exact: bool) -> bool:
    """Whether the slopes' stated priors narrow or pull this slope's or estimand's posterior."""
    kinds = spec.parameters if spec.model.priors else {}
    stated = {slope: spec.fitted.stated_prior(slope, "b") for slope in kinds if kinds[slope] == "b"}
    priors = {slope: prior for slope, prior in stated.items() if prior and prior.name in DRAWABLE}
    if not priors or not (name in priors or name in spec.estimands):
        return False
    generator = np.random.default_rng(0)
    draws: dict[str, Floats] = {}
    for parameter in kinds:
        centre = np.nanmedian(cell.values("median", parameter))
        normals = generator.normal(size=_DRAWS)
        draws[parameter] = centre + _VAGUE * _posterior_sd(cell, parameter) * normals
    draws |= {slope: prior.quantile(generator.random(_DRAWS)) for slope, prior in priors.items()}
    values = spec.fitted_estimands[name](draws) if name in spec.estimands else draws[name]
    # Of its middle two thirds, which a prior without a variance has too.
    prior_sd = np.ptp(np.nanquantile(values, [0.1587, 0.8413])) / 2
    sd = _posterior_sd(cell, name)
    return bool((sd / prior_sd) ** 2 > _LARGE_SHARE) or (
        is_exact and _is_pulled(_errors(cell, name), _LARGE_PULL, sd)
    )


def _posterior_sd(cell: CellEstimates, name: str) -> float:
    """A typical one, from the intervals, which heavy tails do not upset."""
    widths = cell.values("upper", name) - cell.values("lower", name)
    return float(np.nanmedian(widths)) / (2 * monte_carlo.Z_95)
