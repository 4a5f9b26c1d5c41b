"""Wald and Satterthwaite intervals and tests, by the delta method."""

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate, chebval
from scipy.special import stdtr, stdtrit

from prestudy.arrays import Floats
from prestudy.engines.ml.boundary import slopes_at_boundary, uses_covariances
from prestudy.engines.ml.sampling import Sampling
from prestudy.engines.record import NAMED_QUANTILES, PROBABILITIES, Estimates
from prestudy.model.estimands import Estimand
from prestudy.model.parameters import FIXED_CLASSES

# In standard errors.
_DIFFERENCE = 1e-3
_BELOW_MEDIAN = PROBABILITIES[: NAMED_QUANTILES["median"]]
# SciPy's quantiles of t would take as long as a small fit. From these degrees of freedom on, a
# polynomial in their inverse gives at least 10 digits.
_LEAST_TABULATED = 4
_T_POLYNOMIALS = chebinterpolate(
    lambda x: stdtrit(2 * _LEAST_TABULATED / (x[:, None] + 1), _BELOW_MEDIAN), 12
)


def wald(sampling: Sampling) -> list[Estimates]:
    problem, size = sampling.maxima[0].problem, sampling.dimensions
    moves = _DIFFERENCE * np.eye(size)
    named = problem.with_estimands(sampling.values(np.hstack([np.zeros((size, 1)), moves, -moves])))
    values = np.stack(list(named.values()), axis=1)
    estimate = np.where(np.isfinite(values[..., 0]), values[..., 0], np.nan)
    slopes = _central_slopes(values)
    if sampling.singular.any() and any(uses_covariances(problem)):
        slopes = _with_boundaries(sampling, named, slopes)
    # As in lme4, only fixed effects have intervals. So do estimands.
    kinds = problem.layout.parameters
    offered = np.array([name not in kinds or kinds[name] in FIXED_CLASSES for name in named])
    tested = offered & np.isfinite(slopes).all(axis=-1) & slopes.any(axis=-1)

    se = np.where(tested, np.sqrt(np.square(slopes).sum(axis=-1)), np.nan)
    df = np.where(tested, sampling.freedoms(slopes), np.nan)
    p = 2 * stdtr(df, -np.abs(estimate / se))
    below = np.full((*se.shape, len(_BELOW_MEDIAN)), np.nan)
    below[tested] = se[tested][:, None] * t_quantiles(df[tested])
    around = np.concatenate([below, np.zeros((*se.shape, 1)), -below[..., ::-1]], axis=-1)
    ends = estimate[..., None] + around
    for at, name in enumerate(named):
        if (estimand := problem.estimands.get(name)) and estimand.inverse_link:
            centre = estimand.on_link_scale({own: named[own][:, :1] for own in kinds})
            ends[:, at] = _transformed(estimand, centre, around[:, at])
    df[np.isinf(df)] = np.nan
    return [
        Estimates(dict(zip(("estimate", "se", "df", "p"), numbers, strict=True)), quantiles)
        for *numbers, quantiles in zip(estimate, se, df, p, ends, strict=True)
    ]


def _transformed(estimand: Estimand, centre: Floats, around: Floats) -> Floats:
    """An odds ratio's interval is that of its log, transformed, as R's users get it."""
    step = 1e-5
    rise = estimand.from_link_scale(centre + step) - estimand.from_link_scale(centre - step)
    return estimand.from_link_scale(centre + around * 2 * step / rise)


def t_quantiles(df: Floats) -> Floats:
    """For each of the degrees of freedom, those that are stored and lie below the median."""
    distinct, places = np.unique(df, return_inverse=True)
    quantiles = chebval(2 * _LEAST_TABULATED / distinct - 1, _T_POLYNOMIALS).T
    few = ~(distinct >= _LEAST_TABULATED)
    quantiles[few] = stdtrit(distinct[few, None], _BELOW_MEDIAN)
    return quantiles[places]


def _central_slopes(values: Floats) -> Floats:
    """From values at the estimate, a step up each dimension, and a step down each."""
    up, down = np.split(values[..., 1:], 2, axis=-1)
    return (up - down) / (2 * _DIFFERENCE)


def _with_boundaries(sampling: Sampling, named: dict[str, Floats], slopes: Floats) -> Floats:
    """In singular fits, estimands get their variances' errors from dimensions of their own."""
    problem = sampling.maxima[0].problem
    kinds, chosen = problem.layout.parameters, np.flatnonzero(uses_covariances(problem))
    held = {
        name: named[name][:, :1] if kind in ("sd", "cor", "sigma") else named[name]
        for name, kind in kinds.items()
    }
    held = dict(zip(held, np.broadcast_arrays(*held.values()), strict=True))
    others = _central_slopes(np.stack([*problem.with_estimands(held).values()], axis=1))
    of_variances = np.zeros((*slopes.shape[:-1], sampling.covariances.count + ("sigma" in kinds)))
    rows = len(kinds) + chosen
    for at in np.flatnonzero(sampling.singular).tolist():
        maximum, estimates = sampling.maxima[at], {name: named[name][at, 0] for name in kinds}
        slopes[at, rows], of_variances[at, rows] = others[at, rows], np.nan
        if maximum.boundary:
            place = (maximum.structure, maximum.boundary, sampling.best_roots[at], estimates)
            of_variances[at, rows] = slopes_at_boundary(problem, *place)[chosen]
    return np.concatenate([slopes, of_variances], axis=-1)
