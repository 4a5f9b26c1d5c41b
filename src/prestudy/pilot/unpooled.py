"""What each level's own rows say, to show how far the model shrinks it."""

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.terms import make_terms
from prestudy.model.matrices import Grouping
from prestudy.pilot.fit import PilotFit

_NEWTON_STEPS = 25
# On a log or logit scale, a level that has moved this far is on its way to infinity.
_UNBOUNDED = 15


def unpooled_effects(fitted: PilotFit, grouping: Grouping) -> Floats:
    """Each level's most likely deviations, with all else at its posterior mean; NaN if unbounded.

    The engines' solver needs a prior on the effects, and this is the estimate without one.
    """
    layout, index = fitted.problem.layout, grouping.index
    family, values = layout.model.family, fitted.draws.mean().to_dict()
    auxiliary = layout.model.auxiliary_values(values)
    effects = {name: draws.mean(axis=0) for name, draws in fitted.fit.effects.items()}
    linear = start = layout.linear_predictor(values, effects)
    scales = np.sqrt((grouping.columns.values**2).mean(axis=0))
    columns, own = grouping.columns.values / scales, effects[grouping.name] * scales
    is_normal = family.is_normal
    terms = make_terms(layout, fitted.problem.response)
    for _ in range(1 if is_normal else _NEWTON_STEPS):
        slope, curvature = terms.row_derivatives(linear, auxiliary)
        inverse = np.linalg.pinv(_cross_products(grouping, columns, curvature), hermitian=True)
        step = np.einsum("lij,lj->li", inverse, _level_sums(grouping, columns * slope[:, None]))
        if not is_normal:
            # A full step can overshoot where the likelihood is flat.
            step /= _level_maxima(grouping, (columns * step[index]).sum(axis=1)).clip(1)[:, None]
        own, linear = own + step, linear + (columns * step[index]).sum(axis=1)
    rank = np.linalg.matrix_rank(_cross_products(grouping, columns, layout.trials), rtol=1e-10)
    is_bounded = is_normal | (_level_maxima(grouping, linear - start) < _UNBOUNDED)
    return np.where(((rank == len(scales)) & is_bounded)[:, None], own / scales, np.nan)


def _level_sums(grouping: Grouping, columns: Floats) -> Floats:
    return np.column_stack([np.bincount(grouping.index, column) for column in columns.T])


def _cross_products(grouping: Grouping, columns: Floats, weights: Floats) -> Floats:
    weighted = (columns * (weights * column)[:, None] for column in columns.T)
    return np.stack([_level_sums(grouping, products) for products in weighted], axis=1)


def _level_maxima(grouping: Grouping, values: Floats) -> Floats:
    """Of the absolute values."""
    maxima = np.zeros(len(grouping.levels))
    np.maximum.at(maxima, grouping.index, np.abs(values))
    return maxima
