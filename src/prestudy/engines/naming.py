"""From the engines' unknowns to brms's parameters. Draws are along the last axes."""

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.structure import Structure
from prestudy.model.model import Layout
from prestudy.model.parameters import cor_names, sd_names


def name_fixed(
    layout: Layout, means: Floats, centered: Floats, thresholds: Floats
) -> dict[str, Floats]:
    """From the coefficients of the predictors less their `means`, and any thresholds."""
    model = layout.model
    values = dict(zip(layout.matrices.fixed.names, centered, strict=True))
    if model.formula.centered:
        values["Intercept"] = centered[0] - sum(map(np.multiply, means[1:], centered[1:]))
    for name, threshold in zip(model.threshold_names, thresholds, strict=False):
        values[name] = threshold - values["Intercept"]
    return values


def name_family(layout: Layout, auxiliary: Floats) -> dict[str, Floats]:
    """The family's parameters, from the core's auxiliary values."""
    kinds = layout.model.family.parameters
    return {kind.name: kind.lower + value for kind, value in zip(kinds, auxiliary, strict=False)}


def name_covariances(structure: Structure, roots: Floats) -> dict[str, Floats]:
    """From (groupings, columns, columns, draws). A correlation with an SD of 0 is NaN."""
    values: dict[str, Floats] = {}
    for grouping, root in zip(structure.groupings, roots, strict=True):
        sds = np.sqrt(np.square(root).sum(axis=1))
        values |= dict(zip(sd_names(grouping), sds, strict=False))
        for (first, second), name in cor_names(grouping).items():
            values[name] = (root[first] * root[second]).sum(axis=0) / (sds[first] * sds[second])
    return values
