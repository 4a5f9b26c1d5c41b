"""Set up REML and the Laplace approximation in well-scaled coordinates."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.arrangement import Arrangement, group_entries, new_unknowns, new_workspace
from prestudy.engines.condensing import condensed
from prestudy.engines.ml.covariances import Covariances
from prestudy.engines.terms import Terms
from prestudy.numerics.criterion import Criterion
from prestudy.numerics.elimination import assemble
from prestudy.numerics.optimizer import Optimum, minimize
from prestudy.numerics.records import CUMULATIVE

# On the scale of the linear predictor.
_LONGEST_FIXED_STEP = 4.0
_EVALUATIONS = 30


@dataclass(frozen=True)
class Search:
    terms: Terms
    covariances: Covariances
    criterion: Criterion
    start: Floats

    def run(self) -> Optimum:
        return minimize(self.criterion, self.start, new_unknowns(self.terms.tiers))


def reml_search(terms: Terms, condense: bool) -> Search:
    structure = terms.structure
    covariances = _normal_covariances(structure.arrangement)
    terms = condensed(terms, _EVALUATIONS) if condense else terms
    work, likelihood = new_workspace(terms.tiers), terms.likelihood
    sums = (likelihood.count, likelihood.linear, likelihood.squares)
    assemble(terms.tiers, terms.entries, *sums, work.matrix)
    freedom = float(len(structure.fixed) - structure.n_fixed)
    arrays = (terms.tiers, work, terms.entries, terms.entries, likelihood)
    criterion = Criterion(*arrays, covariances.basis, freedom, np.empty(0))
    return Search(terms, covariances, criterion, np.array(covariances.start))


@lru_cache(maxsize=1)
def _normal_covariances(arrangement: Arrangement) -> Covariances:
    return Covariances.of(arrangement, np.ones(arrangement.rows))


def laplace_search(terms: Terms) -> Search:
    structure, work = terms.structure, new_workspace(terms.tiers)
    covariances = Covariances.of(structure.arrangement, terms.first_curvatures())
    # Cut points do an ordinal model's intercept's work.
    free = slice(int(terms.likelihood.kind == CUMULATIVE), None)
    fixed = np.concatenate([np.zeros(structure.n_fixed), terms.first_cuts])
    sizes = np.sqrt(np.einsum("ij,ij->j", structure.fixed, structure.fixed) / len(structure.fixed))
    longest = _LONGEST_FIXED_STEP / np.concatenate([sizes, np.ones(structure.n_cuts)])[free]
    arrays = (terms.tiers, work, terms.entries, group_entries(terms.entries), terms.likelihood)
    criterion = Criterion(*arrays, covariances.basis, np.inf, longest)
    start = np.concatenate([covariances.start, fixed[free]])
    return Search(terms, covariances, criterion, start)
