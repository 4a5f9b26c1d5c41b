"""Fit one data set by maximum likelihood, with Wald or Satterthwaite intervals."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtr, stdtrit

from prestudy.engines.core.deviance import draw_effects
from prestudy.engines.ml.sampling import LaplaceSampling, RemlSampling
from prestudy.engines.ml.search import laplace_search, reml_search
from prestudy.engines.record import (
    NAMED_QUANTILES,
    PROBABILITIES,
    STORED_EFFECTS,
    Estimates,
    Fit,
    Problem,
)
from prestudy.engines.terms import make_terms
from prestudy.model.arithmetic import Floats
from prestudy.model.estimands import free_names
from prestudy.model.model import FIXED_CLASSES
from prestudy.model.outcome import constant_outcome, unbounded_effect

_ENGINE = "ml"
# For the delta method, in standard errors.
_DIFFERENCE = 1e-3
# Under separation the optimiser stops where some linear predictor's standard error is in the
# hundreds, so a fit that stays below this needs no search for one.
_SUSPECT_ERROR = 5.0
# Residuals this much smaller than the group effects are rounding error.
_NO_NOISE = 1e-6
_MOST_DRAWS = 4000

_Sampling = RemlSampling | LaplaceSampling


def fit_with_ml(problem: Problem, seed: int) -> Fit:
    if constant := constant_outcome(problem.layout, problem.response):
        return Fit(_ENGINE, "failed", constant)
    try:
        with np.errstate(all="ignore"):
            return _fit(problem, seed)
    except np.linalg.LinAlgError:
        return _failure(problem)


def _fit(problem: Problem, seed: int) -> Fit:
    sampling = _estimate(problem)
    if sampling is None:
        return _failure(problem)
    search, optimum = sampling.search, sampling.optimum
    singular = search.covariances.is_singular(optimum.beyond)
    reason = "" if optimum.converged else "the optimiser did not converge"
    if reason or _is_suspect(sampling):
        reason = _unbounded(problem) or reason
    estimates = _wald(problem, sampling, singular)
    fit = Fit(_ENGINE, "flagged" if reason else "ok", reason, estimates, singular=singular)
    return _for_a_pilot(problem, sampling, fit, seed) if problem.keep_effects else fit


def _estimate(problem: Problem) -> _Sampling | None:
    layout, response, used = problem.layout, problem.response, np.zeros(0, dtype=bool)
    if layout.model.family.is_normal:
        reml = reml_search(make_terms(layout, response, 0), condense=not problem.keep_effects)
        optimum = reml.run()
        size = np.abs(layout.model.family.on_link_scale(response)).max()
        noise = max(
            _NO_NOISE**2 * reml.terms.likelihood.squares / len(response), (1e-12 * size) ** 2
        )
        is_noisy = optimum.at.deviance.fixed_vector[0] > noise
        return RemlSampling(reml, optimum) if is_noisy else None
    if layout.model.is_ordinal:
        category = response.astype(np.int64) - 1
        used = np.bincount(category, minlength=layout.model.categories) > 0
        response = np.cumsum(used)[category].astype(float)
    laplace = laplace_search(make_terms(layout, response, int(used.sum())))
    return LaplaceSampling(laplace, laplace.run(), used)


def _is_suspect(sampling: _Sampling) -> bool:
    search, at = sampling.search, sampling.optimum.at
    terms = search.terms
    if isinstance(sampling, RemlSampling):
        return False
    own = slice(search.free.start, terms.structure.n_fixed)
    variances = np.linalg.inv(at.deviance.fixed_matrix[search.free, search.free]).diagonal()
    ranges = np.abs(terms.structure.fixed[:, own]).max(axis=0)
    return not (variances[: len(ranges)] * ranges**2 < _SUSPECT_ERROR**2).all()


def _unbounded(problem: Problem) -> str | None:
    return unbounded_effect(problem.layout, problem.response, {})


def _failure(problem: Problem) -> Fit:
    return Fit(_ENGINE, "failed", _unbounded(problem) or "the likelihood has no maximum")


def _wald(problem: Problem, sampling: _Sampling, singular: bool) -> Estimates:
    size = sampling.dimensions
    moves = _DIFFERENCE * np.eye(size)
    named = problem.with_estimands(sampling.values(np.hstack([np.zeros((size, 1)), moves, -moves])))
    values = np.array(list(named.values()))
    estimate = np.where(np.isfinite(values[:, 0]), values[:, 0], np.nan)
    slopes = (values[:, 1 : size + 1] - values[:, size + 1 :]) / (2 * _DIFFERENCE)
    tested = np.array(_has_interval(problem, singular)) & np.isfinite(slopes).all(axis=1)

    se, df, p = np.full((3, len(values)), np.nan)
    se[tested] = np.sqrt(np.square(slopes[tested]).sum(axis=1))
    df[tested] = sampling.freedoms(slopes[tested])
    p[tested] = 2 * stdtr(df[tested], -np.abs(estimate / se)[tested])
    middle = NAMED_QUANTILES["median"]
    below = np.full((len(values), middle), np.nan)
    below[tested] = se[tested, None] * stdtrit(df[tested, None], PROBABILITIES[:middle])
    quantiles = estimate[:, None] + np.hstack([below, np.zeros((len(values), 1)), -below[:, ::-1]])
    df[np.isinf(df)] = np.nan
    return Estimates({"estimate": estimate, "se": se, "df": df, "p": p}, quantiles)


def _has_interval(problem: Problem, singular: bool) -> list[bool]:
    """As in lme4, only fixed effects do. So do estimands, unless of a covariance at its edge."""
    kinds = problem.layout.parameters
    return [kind in FIXED_CLASSES for kind in kinds.values()] + [
        not (singular and any(kinds.get(name) in ("sd", "cor") for name in free_names(e.text)))
        for e in problem.estimands.values()
    ]


def _for_a_pilot(problem: Problem, sampling: _Sampling, fit: Fit, seed: int) -> Fit:
    """Fixed effects vary as estimated, and group effects as lme4's `ranef()` says, in mirrored
    pairs. All else stays at its estimate."""
    structure, at = sampling.search.terms.structure, sampling.optimum.at
    generator = np.random.default_rng(seed)
    pairs = int(np.clip(STORED_EFFECTS // len(at.x), 400, _MOST_DRAWS)) // 2
    normals = generator.standard_normal((sampling.dimensions, pairs))
    varied = sampling.values(np.hstack([normals, -normals]))
    held = sampling.values(np.zeros((sampling.dimensions, 2 * pairs)))
    kinds = problem.layout.parameters
    values = {n: (varied if kind in FIXED_CLASSES else held)[n] for n, kind in kinds.items()}

    deviations: Floats = generator.standard_normal((pairs, len(at.x)))
    deviations[:, structure.tiers.firsts[-1] :] = 0
    covariances = sampling.search.covariances
    roots = covariances.roots(sampling.optimum.beyond[: len(covariances.start)])
    # The search left the information at the optimum in its workspace.
    draw_effects(structure.tiers, sampling.search.criterion.work, roots, deviations)
    return replace(
        fit,
        draws={name: draws[None] for name, draws in problem.with_estimands(values).items()},
        effects=structure.arrangement.effects(
            at.x + sampling.sigma * np.vstack([deviations, -deviations])
        ),
        log_likelihood=sampling.log_likelihood(problem),
    )
