"""The fitted model's true values, when another formula generates the data.

Names cannot be trusted for this: `armb` is a mean under `0 + arm`, and a difference under `arm`.
"""

import numpy as np

from prestudy.model.arithmetic import Floats
from prestudy.model.matrices import Grouping
from prestudy.model.model import Layout, cor_names, correlation_matrix, lay_out, sd_names
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.spec import Spec

_ROUNDING = 1e-9


def translate_truth(spec: Spec, values: dict[str, float], streams: Streams) -> dict[str, float]:
    frame = build_rows(spec.design, streams, complete=True).frame
    # A covariate that the fit omits is noise to it, and its chance imbalance is no true effect.
    omitted = spec.design.covariates.keys() - set(spec.fitted.formula.inputs)
    frame = frame.assign(**{name: spec.design.covariates[name].draw.mean() for name in omitted})
    fitted, generating = lay_out(spec.fitted, frame), lay_out(spec.generating, frame)
    truth = values | _fixed_truth(fitted, generating, values)
    for grouping in fitted.matrices.groupings:
        truth |= _group_truth(grouping, generating, values)
    return {name: float(truth[name]) for name in fitted.parameters}


def _fixed_truth(fitted: Layout, generating: Layout, values: dict[str, float]) -> dict[str, float]:
    """The least-squares fit to the true linear predictor: exact if the fitted terms span it."""
    groupings = generating.matrices.groupings
    none = {g.name: np.zeros((len(g.levels), len(g.columns.names))) for g in groupings}
    linear = generating.linear_predictor(values, none) - fitted.matrices.offset
    fixed = fitted.matrices.fixed
    truth = dict(zip(fixed.names, _project(fixed.values, linear[:, None])[:, 0], strict=True))
    if fitted.model.is_ordinal:
        truth |= {name: values[name] - truth["Intercept"] for name in fitted.model.auxiliary_names}
    return truth


def _group_truth(
    grouping: Grouping, generating: Layout, values: dict[str, float]
) -> dict[str, float]:
    """The covariance of those true effects, on the same levels, that the fitted columns span."""
    columns = grouping.columns.values
    covariance = np.zeros((columns.shape[1],) * 2)
    for true in generating.matrices.groupings:
        if grouping.groups_like(true):
            weights = _project(columns, true.columns.values)
            is_spanned = np.isclose(columns @ weights, true.columns.values).all(axis=0)
            scaled = weights * is_spanned * [values[name] for name in sd_names(true)]
            covariance += scaled @ correlation_matrix(true, values) @ scaled.T
    sds = np.sqrt(covariance.diagonal().clip(0))
    truth = dict(zip(sd_names(grouping), map(_tidy, sds), strict=True))
    for (first, second), name in cor_names(grouping).items():
        scale = sds[first] * sds[second]
        truth[name] = _tidy(covariance[first, second] / scale) if scale else np.nan
    return truth


def _project(columns: Floats, targets: Floats) -> Floats:
    """Without rounding error, so that a truth of 0 has no sign and a fixed one stays fixed."""
    weights = np.linalg.lstsq(columns, targets)[0]
    sizes = np.abs(columns).max(axis=0)[:, None] * np.abs(weights)
    return np.vectorize(_tidy)(
        np.where(sizes > _ROUNDING * np.abs(targets).max(axis=0), weights, 0)
    )


def _tidy(value: float) -> float:
    return float(f"{value:.9g}")
