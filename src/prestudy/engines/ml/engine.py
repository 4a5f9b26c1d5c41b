"""Fit data sets by maximum likelihood: search each, then work out all their errors at once."""

from collections.abc import Sequence

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.ml.boundary import edge_of, uses_covariances
from prestudy.engines.ml.maximum import Maximum, find_maximum
from prestudy.engines.ml.pilot import for_a_pilot, log_likelihood
from prestudy.engines.ml.sampling import LaplaceSampling, RemlSampling, Sampling
from prestudy.engines.record import STEP, Coefficients, Fit, Problem
from prestudy.engines.structure import Structure
from prestudy.model.outcome import constant_outcome, unbounded_effect

_ENGINE = "ml"


@np.errstate(all="ignore")
def fit_with_ml(problems: Sequence[Problem], seeds: Sequence[int]) -> list[Fit]:
    """The problems are of one model."""
    fits: dict[int, Fit] = {}
    by_shape: dict[object, dict[int, Maximum]] = {}
    for at, problem in enumerate(problems):
        if constant := constant_outcome(problem.layout, problem.response):
            fits[at] = Fit(_ENGINE, "failed", constant)
            continue
        try:
            maximum = find_maximum(problem)
        except np.linalg.LinAlgError:
            fits[at] = _failure(problem)
            continue
        # Where a search ends at a jump, the curvature there gives errors near 0.
        if _may_jump(problem) and not maximum.optimum.converged:
            fits[at] = _failure(problem, maximum.runaway)
        else:
            by_shape.setdefault(maximum.shape, {})[at] = maximum
    for maxima in by_shape.values():
        for (at, maximum), fit in zip(maxima.items(), _fits([*maxima.values()]), strict=True):
            fits[at] = fit
            if maximum.search and fit.coefficients:
                fits[at] = for_a_pilot(fit, _sampling([maximum]), maximum.search, seeds[at])
    return [fits[at] for at in range(len(problems))]


def _sampling(maxima: list[Maximum]) -> Sampling:
    is_normal = maxima[0].problem.layout.model.family.is_normal
    return RemlSampling(maxima) if is_normal else LaplaceSampling(maxima)


def _fits(maxima: list[Maximum]) -> list[Fit]:
    try:
        sampling = _sampling(maxima)
        suspect, values, changes = sampling.suspect.tolist(), _values(sampling), sampling.changes
    except np.linalg.LinAlgError:
        if len(maxima) == 1:
            return [_failure(maxima[0].problem)]
        return [fit for maximum in maxima for fit in _fits([maximum])]
    problem, fits = maxima[0].problem, []
    needs_edge = any(uses_covariances(problem))
    for at, (maximum, singular) in enumerate(zip(maxima, sampling.singular.tolist(), strict=True)):
        reason, edge = _doubt(maximum, suspect[at]), None
        if singular and needs_edge:
            estimates = dict(zip(problem.layout.parameters, values[at, :, 0], strict=True))
            roots = sampling.best_roots[at]
            edge = edge_of(problem, maximum.structure, maximum.boundary, roots, estimates)
        found = (Coefficients(values[at], changes[at]), None, log_likelihood(maximum))
        fits.append(Fit(_ENGINE, "flagged" if reason else "ok", reason, *found, singular, edge))
    return fits


def _values(sampling: Sampling) -> Floats:
    """As in `Coefficients`. An unused category leaves a dimension along which nothing moves."""
    names = sampling.maxima[0].problem.layout.parameters
    moves = STEP * np.eye(sampling.dimensions, len(names))
    values = sampling.values(np.hstack([np.zeros((len(moves), 1)), moves, -moves]))
    return np.stack([values[name] for name in names], axis=1)


def _doubt(maximum: Maximum, is_suspect: bool) -> str:
    unfinished = "" if maximum.optimum.converged else "the optimiser did not converge"
    reason = maximum.runaway or unfinished or maximum.structure.once(_spanned)
    return (_unbounded(maximum.problem) or reason) if reason or is_suspect else ""


def _spanned(structure: Structure) -> str:
    """lme4 fits such a model too, but the SD stays where its search began."""
    fixed = structure.fixed
    for grouping in structure.layout.matrices.groupings:
        if len(grouping.levels) <= fixed.shape[1] and "Intercept" in grouping.columns.names:
            members = np.eye(len(grouping.levels))[grouping.index]
            basis = np.linalg.qr(fixed)[0]
            if np.allclose(basis @ (basis.T @ members), members, atol=1e-6):
                return f"the fixed effects tell every {grouping.name} apart, so its SD is unknown"
    return ""


def _unbounded(problem: Problem) -> str | None:
    return unbounded_effect(problem.layout, problem.response, {})


def _may_jump(problem: Problem) -> bool:
    """Under heavy tails a level's effects can have two modes, and the deviance jump between."""
    return problem.layout.model.family.has_outliers


def _failure(problem: Problem, runaway: str = "") -> Fit:
    reason = "the likelihood has no maximum"
    if _may_jump(problem) and problem.layout.matrices.groupings:
        reason = (
            "the Laplace approximation breaks down: with such heavy tails and so few rows, a "
            "group's effect can have two modes. Use the stan or laplace engine"
        )
    return Fit(_ENGINE, "failed", _unbounded(problem) or runaway or reason)
