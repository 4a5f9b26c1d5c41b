"""A response as the terms of the core's likelihood."""

from dataclasses import dataclass

import numpy as np

from prestudy.arrays import Floats, Integers, logit, sum_by
from prestudy.engines.arrangement import new_unknowns, some_entries
from prestudy.engines.structure import Structure, structure_of
from prestudy.model.model import Layout
from prestudy.numerics import records
from prestudy.numerics.newton import expand
from prestudy.numerics.records import Entries, Likelihood, Tiers

_FIRST_SHAPE = 2.0
_KINDS = {
    "normal": records.NORMAL,
    "logistic": records.LOGISTIC,
    "poisson": records.POISSON,
    "negbinomial": records.NEGBINOMIAL,
    "cumulative": records.CUMULATIVE,
}


@dataclass(frozen=True)
class Terms:
    structure: Structure
    tiers: Tiers
    entries: Entries
    likelihood: Likelihood
    # For each term: one of its rows, and the cut point, if any, that comes off its predictor.
    row: Integers
    cut: Integers | None
    # Rough fixed effects, from which the core measures them: that keeps its sums of squares small.
    origin: Floats

    @property
    def below_cuts(self) -> Floats:
        """The share of an ordinal response below each cut point, never 0 or 1."""
        smoothed = self.likelihood.tally_count + 0.5
        return np.cumsum(smoothed)[:-1] / smoothed.sum()

    @property
    def first_cuts(self) -> Floats:
        if self.likelihood.kind == records.CUMULATIVE:
            return logit(self.below_cuts)
        return np.full(self.likelihood.n_cuts, np.log(_FIRST_SHAPE))

    def derivatives(self, linear: Floats, cuts: Floats) -> tuple[Floats, Floats]:
        """Each term's slope and curvature at its linear predictor, for a sigma of 1."""
        x = new_unknowns(self.tiers)
        x[len(x) - 1 - len(cuts) : -1] = cuts
        return expand(self.entries, self.likelihood._replace(offset=linear), x)

    def row_derivatives(self, linear: Floats, auxiliary: Floats) -> tuple[Floats, Floats]:
        """From the rows' linear predictors and the family's values. Of rows that share their
        terms, the first has the sum."""
        layout, kind, noise = self.structure.layout, self.likelihood.kind, 1.0
        cuts = np.log(auxiliary) if kind == records.NEGBINOMIAL else auxiliary
        if kind == records.NORMAL:
            linear = linear - layout.matrices.offset - self.structure.fixed @ self.origin
            cuts, noise = auxiliary[:0], auxiliary[0] ** 2
        slopes, curvatures = self.derivatives(linear[self.row], cuts)
        return self.by_row(slopes / noise), self.by_row(curvatures / noise)

    def by_row(self, per_term: Floats) -> Floats:
        return sum_by(self.row, per_term, len(self.structure.fixed))

    def first_curvatures(self) -> Floats:
        """Each row's, before anything is estimated and for a sigma of 1."""
        if self.likelihood.kind == records.NORMAL:
            return np.ones(len(self.structure.fixed))
        return self.by_row(self.derivatives(self.likelihood.offset, self.first_cuts)[1])


def make_terms(layout: Layout, response: Floats, categories: int) -> Terms:
    family = layout.model.family
    kind = _KINDS[str(family.fast_path)]
    n_cuts = categories - 1 if kind == records.CUMULATIVE else int(kind == records.NEGBINOMIAL)
    structure = structure_of(layout, n_cuts)
    term, row = structure.distinct
    origin, offset = np.zeros(structure.n_fixed), layout.matrices.offset
    if family.link.name != "logit":
        smoothed = family.on_link_scale(response if family.is_normal else response + 0.5)
        origin = structure.least_squares @ (smoothed - offset)
        offset = offset + structure.fixed @ origin

    cut, squares = None, 0.0
    tally_value, tally_count = np.zeros(1), np.array([float(len(response))])
    if family.is_normal:
        response, offset = smoothed - offset, np.zeros(len(offset))
        squares = float(response @ response)
    count, linear = sum_by(term, layout.trials), sum_by(term, response)
    entries = structure.entries
    if kind == records.NEGBINOMIAL:
        tally_value, tallies = np.unique(response[response > 0], return_counts=True)
        tally_count, cut = tallies.astype(float), np.zeros(len(row), dtype=np.int64)
        entries = _with_cuts(structure, np.arange(len(row)), cut)
    if kind == records.CUMULATIVE:
        category = response.astype(np.int64) - 1
        distinct, cut, count, linear = _ordinal_terms(term, category, n_cuts)
        tally_count = np.bincount(category, minlength=categories).astype(float)
        entries, row = _with_cuts(structure, distinct, cut), row[distinct]
    likelihood = Likelihood(
        kind, offset[row], linear, count, n_cuts, tally_value, tally_count, squares
    )
    return Terms(structure, structure.tiers, entries, likelihood, row, cut, origin)


def _ordinal_terms(
    term: Integers, category: Integers, n_cuts: int
) -> tuple[Integers, Integers, Floats, Floats]:
    """A row is a failure at the cut point above its category, and a success at the one below."""
    above = (term * n_cuts + category)[category < n_cuts]
    below = (term * n_cuts + category - 1)[category > 0]
    found, merged = np.unique(np.concatenate([above, below]), return_inverse=True)
    count = np.bincount(merged).astype(float)
    successes = np.bincount(merged[len(above) :], minlength=len(found)).astype(float)
    return found // n_cuts, found % n_cuts, count, successes


def _with_cuts(structure: Structure, distinct: Integers, cut: Integers) -> Entries:
    entries, tiers = some_entries(structure.entries, distinct), structure.tiers

    def extended(table: np.ndarray, last: np.ndarray | float) -> np.ndarray:
        result = np.empty((len(cut), table.shape[1] + 1), dtype=table.dtype)
        result[:, :-1], result[:, -1] = table, last
        return result

    return Entries(
        extended(entries.values, -1.0),
        extended(entries.positions, tiers.starts[-2] + structure.n_fixed + cut),
        extended(entries.unknowns, tiers.firsts[-1] + structure.n_fixed + cut),
        entries.cells,
        entries.bounds,
    )
