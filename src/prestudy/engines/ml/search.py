"""Set up REML and the Laplace approximation in well-scaled coordinates."""

from dataclasses import dataclass

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.arrangement import Arrangement, group_entries, new_unknowns, new_workspace
from prestudy.engines.condensing import condensed
from prestudy.engines.ml.covariances import Covariances
from prestudy.engines.terms import Terms
from prestudy.numerics.criterion import Criterion, Evaluation
from prestudy.numerics.deviance import LaplaceTerms
from prestudy.numerics.elimination import assemble
from prestudy.numerics.optimizer import Optimum, minimize

# On the scale of the linear predictor, or in its noise's SDs.
_LONGEST_FIXED_STEP = 4.0
_EVALUATIONS = 30


@dataclass(frozen=True)
class Search:
    terms: Terms
    covariances: Covariances
    criterion: Criterion
    start: Floats

    def run(self) -> Optimum:
        return minimize(self.criterion, self.start, new_unknowns(self.terms.strata))

    def unknowns(self, at: Evaluation) -> Floats:
        """The fixed effects, from their origin, then any auxiliary coordinates."""
        fixed = at.x[self.terms.structure.fixed_in_x]
        count = self.criterion.n_auxiliary
        return np.concatenate([fixed, at.point[-count:]]) if count else fixed

    def auxiliary(self, at: Evaluation) -> Floats:
        coordinates = at.point[len(at.point) - self.criterion.n_auxiliary :]
        return coordinates if self.terms.family.is_ordinal else np.exp(coordinates)


def reml_search(terms: Terms, condense: bool) -> Search:
    structure = terms.structure
    covariances = structure.arrangement.once(_normal_covariances)
    terms = condensed(terms, _EVALUATIONS) if condense else terms
    work, likelihood = new_workspace(terms.strata), terms.likelihood
    sums = (likelihood.count, likelihood.response, likelihood.squares)
    assemble(terms.strata, terms.entries, *sums, work.matrix)
    freedom = float(len(structure.fixed) - structure.n_fixed)
    criterion = Criterion(terms.strata, work, None, covariances.basis, freedom, 0, np.empty(0))
    return Search(terms, covariances, criterion, np.array(covariances.start))


def _normal_covariances(arrangement: Arrangement) -> Covariances:
    return Covariances.of(arrangement, np.ones(arrangement.rows))


def laplace_search(terms: Terms) -> Search:
    structure, work = terms.structure, new_workspace(terms.strata)
    curvatures = terms.first_curvatures() if structure.groupings else np.empty(0)
    covariances = Covariances.of(structure.arrangement, curvatures)
    # Thresholds do an ordinal model's intercept's work.
    is_ordinal, auxiliary = terms.family.is_ordinal, terms.first_auxiliary
    columns = structure.fixed[:, int(is_ordinal) :]
    sizes = np.sqrt((columns.T @ columns).diagonal() / (len(columns) * terms.noise**2)).tolist()
    longest = _LONGEST_FIXED_STEP / np.array(sizes + [1.0] * len(auxiliary))
    arrays = LaplaceTerms(terms.entries, group_entries(terms.entries), terms.likelihood)
    criterion = Criterion(
        terms.strata, work, arrays, covariances.basis, np.inf, len(auxiliary), longest
    )
    last = (auxiliary if is_ordinal else np.log(auxiliary)).tolist()
    return Search(
        terms, covariances, criterion, np.array(covariances.start + [0.0] * len(sizes) + last)
    )
