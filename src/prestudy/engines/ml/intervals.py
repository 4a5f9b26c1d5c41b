"""Wald and Satterthwaite intervals and tests, by the delta method."""

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate, chebval
from scipy.special import stdtr, stdtrit

from prestudy.engines.ml.sampling import Sampling
from prestudy.engines.record import NAMED_QUANTILES, PROBABILITIES, Estimates, Problem
from prestudy.model.arithmetic import Floats
from prestudy.model.estimands import free_names
from prestudy.model.model import FIXED_CLASSES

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
    slopes = (values[..., 1 : size + 1] - values[..., size + 1 :]) / (2 * _DIFFERENCE)
    offered = np.array([_has_interval(problem, singular) for singular in (False, True)])
    tested = offered[sampling.singular.astype(int)] & np.isfinite(slopes).all(axis=-1)

    se = np.where(tested, np.sqrt(np.square(slopes).sum(axis=-1)), np.nan)
    df = np.where(tested, sampling.freedoms(slopes), np.nan)
    p = 2 * stdtr(df, -np.abs(estimate / se))
    below = np.full((*se.shape, len(_BELOW_MEDIAN)), np.nan)
    below[tested] = se[tested][:, None] * t_quantiles(df[tested])
    around = np.concatenate([below, np.zeros((*se.shape, 1)), -below[..., ::-1]], axis=-1)
    df[np.isinf(df)] = np.nan
    return [
        Estimates(dict(zip(("estimate", "se", "df", "p"), numbers, strict=True)), quantiles)
        for *numbers, quantiles in zip(
            estimate, se, df, p, estimate[..., None] + around, strict=True
        )
    ]


def t_quantiles(df: Floats) -> Floats:
    """For each of the degrees of freedom, those that are stored and lie below the median."""
    distinct, places = np.unique(df, return_inverse=True)
    quantiles = chebval(2 * _LEAST_TABULATED / distinct - 1, _T_POLYNOMIALS).T
    few = ~(distinct >= _LEAST_TABULATED)
    quantiles[few] = stdtrit(distinct[few, None], _BELOW_MEDIAN)
    return quantiles[places]


def _has_interval(problem: Problem, singular: bool) -> list[bool]:
    """As in lme4, only fixed effects do. So do estimands, unless of a covariance at its edge."""
    kinds = problem.layout.parameters
    return [kind in FIXED_CLASSES for kind in kinds.values()] + [
        not (singular and any(kinds.get(name) in ("sd", "cor") for name in free_names(e.text)))
        for e in problem.estimands.values()
    ]
