"""The fixed effects' covariance by generalised least squares, with known SDs and no priors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prestudy.arrays import Floats, sum_by
from prestudy.families.gaussian import GAUSSIAN
from prestudy.interrupts import deferring_interrupts
from prestudy.model.model import Layout, Model, correlation_root
from prestudy.model.parameters import sd_names


@deferring_interrupts()
def fixed_covariance(
    layout: Layout, values: Mapping[str, float], row_information: Floats | float
) -> Floats:
    """Of the coefficients; not finite, or not positive, if they are confounded."""
    from prestudy.engines.arrangement import new_roots, new_unknowns, new_workspace
    from prestudy.engines.structure import Structure
    from prestudy.numerics.deviance import reml
    from prestudy.numerics.elimination import assemble

    as_normal = Model(replace(layout.model.formula, trials=None), GAUSSIAN)
    structure = Structure(replace(layout, model=as_normal))
    strata = structure.strata
    roots, work = new_roots(strata), new_workspace(strata)
    for root, grouping in zip(roots, structure.groupings, strict=True):
        sds = np.array([values[name] for name in sd_names(grouping)])
        root[: len(sds), : len(sds)] = sds[:, None] * correlation_root(grouping, values)
    weights = sum_by(structure.distinct[0], np.broadcast_to(row_information, len(layout.trials)))
    assemble(strata, structure.entries, weights, 0 * weights, 1.0, work.matrix)
    # The core centres the predictors.
    uncentring = np.eye(structure.n_fixed)
    uncentring[0] -= structure.column_means
    with np.errstate(invalid="ignore"):
        centred = reml(strata, work, 1.0, roots, new_unknowns(strata)).fixed_matrix
        return uncentring @ centred @ uncentring.T
