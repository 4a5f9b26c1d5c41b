"""The likelihoods that R reports, from dense matrices and SciPy, with no code of an engine."""

import numpy as np
from scipy import stats
from scipy.special import expit

from prestudy.model.model import correlation_matrix
from prestudy.model.parameters import sd_names


def log_likelihood(layout, response, values):
    """At these values of all parameters. A normal response's is REML, but for `lm`."""
    # A correlation with an SD of 0 has no estimate, and no effect.
    values = {name: np.nan_to_num(value) for name, value in values.items()}
    slopes = layout.model.slopes(layout.matrices.fixed)
    linear = slopes.values @ [values[name] for name in slopes.names] + layout.matrices.offset
    loadings = _loadings(layout, values)
    if not layout.model.family.is_normal:
        return _laplace(layout, response, values, linear, loadings)
    residuals = layout.model.family.on_link_scale(response) - linear
    rows, size = slopes.values.shape
    if not layout.matrices.groupings:
        return stats.norm.logpdf(residuals, 0, values["sigma"] * np.sqrt(1 - size / rows)).sum()
    lower = np.linalg.cholesky(loadings @ loadings.T + values["sigma"] ** 2 * np.eye(rows))
    whitened = np.linalg.solve(lower, np.column_stack([residuals, slopes.values]))
    fixed = np.linalg.slogdet(whitened[:, 1:].T @ whitened[:, 1:] / (2 * np.pi))[1]
    return stats.norm.logpdf(whitened[:, 0]).sum() - np.log(lower.diagonal()).sum() - fixed / 2


def _loadings(layout, values):
    """What each standard normal effect adds to each row."""
    parts = [np.empty((len(layout.trials), 0))]
    for grouping in layout.matrices.groupings:
        sds = np.array([values[name] for name in sd_names(grouping)])
        variances, axes = np.linalg.eigh(correlation_matrix(grouping, values) * np.outer(sds, sds))
        columns = grouping.columns.values @ (axes * np.sqrt(variances.clip(0)))
        parts += [np.eye(len(grouping.levels))[grouping.index] * c[:, None] for c in columns.T]
    return np.hstack(parts)


def _laplace(layout, response, values, linear, loadings):
    effects, step = np.zeros(loadings.shape[1]), 1e-3
    for _ in range(12):
        eta = linear + loadings @ effects
        down, at, up = (_densities(layout, response, values, eta + d) for d in (-step, 0, step))
        slopes, curvatures = (up - down) / (2 * step), (2 * at - up - down) / step**2
        precision = np.eye(len(effects)) + loadings.T * curvatures @ loadings
        effects += np.linalg.solve(precision, loadings.T @ slopes - effects)
    if "shape" in values:
        # lme4 takes the expected curvature.
        curvatures = 1 / (np.exp(-eta) + 1 / values["shape"])
        precision = np.eye(len(effects)) + loadings.T * curvatures @ loadings
    return at.sum() - effects @ effects / 2 - np.linalg.slogdet(precision)[1] / 2


def _densities(layout, response, values, eta):
    match layout.model.family.name:
        case "poisson":
            return stats.poisson.logpmf(response, np.exp(eta))
        case "negbinomial":
            return stats.nbinom.logpmf(
                response, values["shape"], expit(np.log(values["shape"]) - eta)
            )
        case "cumulative":
            thresholds = np.array([-np.inf, *layout.model.auxiliary_values(values), np.inf])
            category = response.astype(int)
            return np.log(expit(thresholds[category] - eta) - expit(thresholds[category - 1] - eta))
    return stats.binom.logpmf(response, layout.trials, expit(eta))
