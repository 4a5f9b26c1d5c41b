"""SDs that have run away: so large that a level's rows no longer pin its effects down.

The Laplace approximation takes the likelihood's curvature at a level's mode to hold wherever that
level's effects may lie. On the logit and log scales the curvature changes by up to a factor of e
for each unit of the linear predictor. So the approximation is void once the effects stay uncertain
by several units, as for levels whose outcomes are all 0, and it then rewards a still larger SD.
A large SD among levels that are well measured is sound.
"""

import numpy as np

from prestudy.arrays import Floats, Integers, products_by
from prestudy.engines.ml.search import Search
from prestudy.numerics.optimizer import Optimum
from prestudy.numerics.records import SIGMA

# A conditional SD, on the scale of the linear predictor. In simulations of every family, Wald
# intervals keep about their coverage up to here, and lose it beyond.
_MOST_UNCERTAIN = 4.0
# Of the least-squares residuals. Under heavy tails, ties leave the likelihood without a bound.
_COLLAPSED = 1e-5


def find_runaway(search: Search, optimum: Optimum) -> str:
    """Describe it, if there is one. The response is not normal."""
    terms = search.terms
    if not terms.family.has_scale:
        return _runaway_sd(search, optimum) if terms.structure.groupings else ""
    if search.auxiliary(optimum.at)[SIGMA] > _COLLAPSED * terms.noise:
        return ""
    return "sigma goes to 0, because most responses are equal and the others count as outliers"


def _runaway_sd(search: Search, optimum: Optimum) -> str:
    """Describe the first grouping whose SD has run away, if any."""
    terms, covariances = search.terms, search.covariances
    roots = covariances.roots(optimum.at.point[: covariances.count])
    for grouping, root in zip(terms.structure.groupings, roots, strict=True):
        # What a standard normal effect adds to each row, which no recoding of a slope changes.
        loadings = grouping.columns.values @ root[: len(grouping.columns.names)]
        # The rows can only lessen the uncertainty, so most fits are cleared by the SD alone.
        if np.vdot(loadings, loadings) <= _MOST_UNCERTAIN**2 * len(loadings):
            continue
        x, auxiliary = optimum.at.x, search.auxiliary(optimum.at)
        expansion = terms.expand(x, auxiliary, terms.likelihood.offset)
        curvatures = terms.by_row(expansion.curvatures)
        if not _conditional_sd(loadings, grouping.index, curvatures) <= _MOST_UNCERTAIN:
            return (
                f"an SD by '{grouping.name}' has run away, because too many of its levels have "
                "only extreme outcomes, such as all 0. That distorts every estimate and test. "
                f"Give each '{grouping.name}' more rows, or use the stan or laplace engine"
            )
    return ""


def _conditional_sd(loadings: Floats, level: Integers, curvatures: Floats) -> float:
    """Of one grouping's part in the linear predictor, given the data: the rows' quadratic mean."""
    information = products_by(level, curvatures[:, None] * loadings, loadings)
    covariances = np.linalg.pinv(np.eye(loadings.shape[1]) + information, hermitian=True)
    variances = covariances * products_by(level, loadings, loadings)
    return float(np.sqrt(variances.sum() / len(level)))
