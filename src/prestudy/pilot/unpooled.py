"""What each level's own rows say, to show how far the model shrinks it."""

from dataclasses import replace

import numpy as np

from prestudy.arrays import Floats, products_by, sum_by
from prestudy.engines.arrangement import group_entries, new_unknowns, new_workspace
from prestudy.engines.structure import Structure
from prestudy.engines.terms import Terms, make_terms
from prestudy.model.matrices import Columns, Grouping, Matrices
from prestudy.model.orthogonal import in_bases, orthonormal_basis
from prestudy.numerics.deviance import LaplaceTerms, laplace_deviance
from prestudy.pilot.fit import PilotFit

# Prior SDs, in standard errors of a typical level's effects. Neither shrinks a finite estimate.
_WIDE, _WIDER = 1e4, 1e5


def unpooled_effects(fitted: PilotFit, grouping: Grouping) -> Floats:
    """Each level's most likely deviations, with all else at its posterior mean. NaN if its rows
    cannot tell them apart, or if they are infinite."""
    layout, values = fitted.problem.layout, fitted.draws.mean().to_dict()
    pooled = {name: draws.mean(axis=0) for name, draws in fitted.fit.effects.items()}
    basis = orthonormal_basis(grouping.columns, [range(len(grouping.columns.names))])
    no_fixed = Columns((), np.empty((len(grouping.index), 0)), ())
    alone = Matrices(no_fixed, (grouping,), layout.linear_predictor(values, pooled))
    layout = replace(layout, matrices=in_bases(alone, {grouping.name: basis}))
    terms = make_terms(Structure(layout), fitted.problem.response)
    auxiliary = terms.as_auxiliary(layout.model.auxiliary_values(values))
    moves = [_mode(terms, auxiliary, prior_sd)[grouping.name] for prior_sd in (_WIDE, _WIDER)]

    # An infinite estimate goes as far as the prior lets it.
    columns = grouping.columns.values @ basis
    near, far = ((columns * move[grouping.index]).sum(axis=1) for move in moves)
    is_finite = sum_by(grouping.index, 1.0 * ~np.isclose(near, far, rtol=0.01, atol=0.01)) == 0
    products = products_by(grouping.index, columns * layout.trials[:, None], columns)
    is_determined = np.linalg.matrix_rank(products, rtol=1e-10) == len(basis)
    unpooled = pooled[grouping.name] + moves[1] @ basis.T
    return np.where((is_finite & is_determined)[:, None], unpooled, np.nan)


def _mode(terms: Terms, auxiliary: Floats, prior_sd: float) -> dict[str, Floats]:
    """Of one grouping's effects, whose columns are orthonormal."""
    strata, x = terms.strata, new_unknowns(terms.strata)
    x[terms.structure.thresholds_in_x] = auxiliary[: terms.structure.n_threshold_columns]
    information = terms.expand(x, auxiliary, terms.likelihood.offset).curvatures.sum()
    root = prior_sd * np.eye(strata.widths[0]) / np.sqrt(information / strata.clusters[0])
    arrays = LaplaceTerms(terms.entries, group_entries(terms.entries), terms.likelihood)
    laplace_deviance(strata, new_workspace(strata), arrays, root[None], auxiliary, x, False)
    return terms.structure.arrangement.effects(x)
