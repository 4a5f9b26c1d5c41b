"""The fixed effects' standard errors by generalised least squares, with known SDs and no priors."""

from collections.abc import Mapping

import numpy as np

from prestudy.model.arithmetic import Floats
from prestudy.model.model import Layout, correlation_root, sd_names


def fixed_errors(layout: Layout, values: Mapping[str, float], row_information: float) -> Floats:
    """Of the centred predictors' coefficients; NaN if they are confounded."""
    from prestudy.engines.arrangement import new_roots, new_unknowns, new_workspace
    from prestudy.engines.core.deviance import reml
    from prestudy.engines.core.elimination import assemble
    from prestudy.engines.structure import Structure

    structure = Structure(layout, n_cuts=0)
    tiers = structure.tiers
    roots, work = new_roots(tiers), new_workspace(tiers)
    for root, grouping in zip(roots, structure.groupings, strict=True):
        sds = np.array([values[name] for name in sd_names(grouping)])
        root[: len(sds), : len(sds)] = sds[:, None] * correlation_root(grouping, values)
    weights = row_information * np.bincount(structure.distinct[0])
    assemble(tiers, structure.entries, weights, 0 * weights, 1.0, work.matrix)
    with np.errstate(invalid="ignore"):
        return np.sqrt(reml(tiers, work, 1.0, roots, new_unknowns(tiers)).fixed_matrix.diagonal())
