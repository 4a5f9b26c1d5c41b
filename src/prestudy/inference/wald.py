"""Wald and Satterthwaite intervals and tests, by the delta method.

They are worked out for many fits at once, which are along the first axis of every array.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate, chebval
from scipy.special import stdtr, stdtrit

from prestudy.arrays import Floats
from prestudy.engines.record import EDGE_STEPS, Coefficients, Edge, Fit, Problem
from prestudy.inference.estimates import NAMED_QUANTILES, PROBABILITIES, Estimates, Result
from prestudy.model.estimands import Estimand
from prestudy.model.parameters import FIXED_CLASSES

# Between the two steps from an edge, a root's slope falls by half.
_MOST_BENDING = 0.25
_BELOW_MEDIAN = PROBABILITIES[: NAMED_QUANTILES["median"]]
# SciPy's quantiles of t would take as long as a small fit. From these degrees of freedom on, a
# polynomial in their inverse gives at least 10 digits.
_LEAST_TABULATED = 4
_T_POLYNOMIALS = chebinterpolate(
    lambda x: stdtrit(2 * _LEAST_TABULATED / (x[:, None] + 1), _BELOW_MEDIAN), 12
)


def summarize_coefficients(problems: Sequence[Problem], fits: Sequence[Fit]) -> list[Result]:
    """The problems are of one model."""
    sound = [fit for fit in fits if fit.coefficients]
    if not sound:
        return [Result.of(problems[0], fit, None) for fit in fits]
    problem, edges = problems[0], {at: fit.edge for at, fit in enumerate(sound) if fit.edge}
    parts = zip(*(fit.coefficients for fit in fits if fit.coefficients), strict=True)
    coefficients, kinds = Coefficients._make(map(np.array, parts)), problem.layout.parameters
    found = wald(coefficients, kinds, problem.estimands, problem.names, edges)
    estimates = (
        Estimates(dict(zip(found.numbers, numbers, strict=True)), quantiles)
        for *numbers, quantiles in zip(*found.numbers.values(), found.quantiles, strict=True)
    )
    return [Result.of(problem, fit, next(estimates) if fit.coefficients else None) for fit in fits]


@np.errstate(all="ignore")
def wald(
    coefficients: Coefficients,
    kinds: Mapping[str, str],
    estimands: Mapping[str, Estimand],
    names: Sequence[str],
    edges: Mapping[int, Edge],
) -> Estimates:
    """Of `names`: any of the parameters, then the estimands. `edges` are by the fit's place."""
    parameters = dict(zip(kinds, coefficients.values.swapaxes(0, 1), strict=True))
    named = parameters | {name: estimand(parameters) for name, estimand in estimands.items()}
    values = np.stack([named[name] for name in names], axis=1)
    estimate = np.where(np.isfinite(values[..., 0]), values[..., 0], np.nan)
    slopes, at_edge = coefficients._replace(values=values).root, np.zeros(estimate.shape)
    if edges:
        # The variances' errors come from the edge, so along the dimensions they are held.
        is_reml = coefficients.changes.size > 0
        variances = ("sd", "cor", "sigma") if is_reml else ("sd", "cor")
        held = {
            name: np.broadcast_to(value[:, :1], value.shape) if kinds[name] in variances else value
            for name, value in parameters.items()
        }
        for row, estimand in enumerate(estimands.values(), -len(estimands)):
            others = coefficients._replace(values=estimand(held)).root
            for at, edge in edges.items():
                if edge.is_needed[row]:
                    slopes[at, row], at_edge[at, row] = others[at], _variance(estimand, kinds, edge)
    variance = np.square(slopes).sum(axis=-1) + at_edge
    # As in lme4, only fixed effects have intervals. So do estimands.
    offered = np.array([kinds.get(name, "b") in FIXED_CLASSES for name in names])
    tested = offered & np.isfinite(slopes).all(axis=-1) & (variance > 0)

    se = np.where(tested, np.sqrt(variance), np.nan)
    df = np.where(tested, satterthwaite(slopes / se[..., None], coefficients.changes), np.nan)
    p = 2 * stdtr(df, -np.abs(estimate / se))
    below = np.full((*se.shape, len(_BELOW_MEDIAN)), np.nan)
    below[tested] = se[tested][:, None] * t_quantiles(df[tested])
    around = np.concatenate([below, np.zeros((*se.shape, 1)), -below[..., ::-1]], axis=-1)
    ends = estimate[..., None] + around
    for row, estimand in enumerate(estimands.values(), -len(estimands)):
        if estimand.inverse_link:
            centre = estimand.on_link_scale({name: parameters[name][:, :1] for name in kinds})
            ends[:, row] = _transformed(estimand, centre, around[:, row])
    df[np.isinf(df)] = np.nan
    return Estimates({"estimate": estimate, "se": se, "df": df, "p": p}, ends)


def satterthwaite(slopes: Floats, changes: Floats) -> Floats:
    """The degrees of freedom, which are infinite for a z test.

    `slopes` is (fits, contrasts, dimensions): each contrast times `root`, over its standard error.
    """
    fixed = slopes[:, None, :, : changes.shape[-1]]
    return 2 / np.square(((fixed @ changes) * fixed).sum(axis=-1)).sum(axis=1)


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


def _variance(estimand: Estimand, kinds: Mapping[str, str], edge: Edge) -> float:
    """From a singular fit's variances. NaN if it is not smooth in them, as an SD of 0 is not."""
    found = estimand(dict(zip(kinds, edge.values, strict=True)))
    near, far = (
        (found[1:] - found[0]).reshape(len(EDGE_STEPS), -1) / EDGE_STEPS[:, None] @ edge.root
    )
    is_smooth = np.linalg.norm(near - far) <= _MOST_BENDING * np.linalg.norm(near)
    return float(near @ near) if is_smooth else np.nan
