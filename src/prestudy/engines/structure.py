"""A layout's rows and groupings, arranged for the core: all that the response does not affect."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dgetrf, dgetri

from prestudy.arrays import Floats, Integers
from prestudy.engines.arrangement import Arrangement
from prestudy.engines.prepared import Prepared
from prestudy.model.matrices import Grouping, first_rows
from prestudy.model.model import Layout
from prestudy.model.parameters import CORRELATION, Parameter
from prestudy.numerics.records import RESPONSE, Entries, Strata
from prestudy.simulation.streams import combine

_SAMPLED_ROWS = 100


@dataclass(frozen=True, eq=False)
class Structure(Prepared):
    """The prepared design. Predictors are centred where brms centres them.

    An ordinal model keeps its intercept column: that coefficient moves all thresholds at once.
    """

    layout: Layout
    # Another design's, which serves if that has the very same groupings.
    like: Arrangement | None = None

    @cached_property
    def n_threshold_columns(self) -> int:
        """The thresholds that are columns of the model matrix."""
        model = self.layout.model
        return model.categories - 1 if model.family.fast_path == "cumulative" else 0

    @property
    def fixed_in_x(self) -> slice:
        """The core's `x` ends with the fixed effects, those thresholds, and a -1."""
        end = RESPONSE - self.n_threshold_columns
        return slice(end - self.n_fixed, end)

    @property
    def thresholds_in_x(self) -> slice:
        first = int(self.strata.n_effects) + self.n_fixed
        return slice(first, first + self.n_threshold_columns)

    @cached_property
    def coordinates(self) -> list[Parameter]:
        """The SDs, the correlations and the family's parameters, in the core's order."""
        table, order = self.layout.table.values(), [grouping.name for grouping in self.groupings]
        covariances = sorted(
            (parameter for parameter in table if parameter.part == "covariance"),
            key=lambda parameter: (parameter.kind is CORRELATION, order.index(parameter.grouping)),
        )
        return covariances + [parameter for parameter in table if parameter.part == "family"]

    @cached_property
    def groupings(self) -> tuple[Grouping, ...]:
        """From the fewest levels to the most, so that a nested grouping follows its parent."""
        listed = self.layout.matrices.groupings
        return tuple(sorted(listed, key=lambda g: (len(g.levels), len(g.columns.names))))

    @property
    def column_means(self) -> Floats:
        return self.layout.column_means

    @cached_property
    def fixed(self) -> Floats:
        return self.layout.matrices.fixed.values - self.column_means

    @property
    def n_fixed(self) -> int:
        return self.fixed.shape[1]

    @cached_property
    def ranges(self) -> Floats:
        """Each column's largest distance from 0."""
        return np.abs(self.fixed.T, order="C").max(axis=1)

    @cached_property
    def least_squares(self) -> Floats:
        """The matrix that takes a response to rough fixed effects."""
        squares = self.fixed.T @ self.fixed
        # The ridge is for columns that only their priors tell apart.
        squares.flat[:: len(squares) + 1] += 1e-12 * squares.diagonal() + 1e-300
        # On a matrix this small, NumPy's checks would take longer than LAPACK's work.
        return dgetri(*dgetrf(squares)[:2])[0] @ self.fixed.T if len(squares) else self.fixed.T

    @cached_property
    def arrangement(self) -> Arrangement:
        wanted = Arrangement(
            self.groupings, len(self.fixed), self.n_fixed, self.n_threshold_columns
        )
        return self.like if self.like and self.like == wanted else wanted

    @property
    def strata(self) -> Strata:
        return self.arrangement.strata

    @cached_property
    def distinct(self) -> tuple[Integers, Integers]:
        """Rows that are equal but for the response share a term: each row's, and a row of each."""
        rows = np.arange(len(self.fixed))
        # A covariate that differs in all these rows would leave little to merge.
        sampled = self.fixed[:_SAMPLED_ROWS].T[::-1]
        differing = (len(set(column.tolist())) == len(column) for column in sampled)
        if self.arrangement.tells_rows_apart or any(differing):
            return rows, rows
        numbers = [self.fixed, self.layout.matrices.offset[:, None]]
        numbers += [grouping.columns.values for grouping in self.groupings]
        columns = [column.view(np.uint64) for values in numbers for column in values.T]
        keys = np.zeros(len(rows), dtype=np.uint64)
        for column in (*columns, *(g.index.view(np.uint64) for g in self.groupings)):
            if column[0] != column[-1] or (column != column[0]).any():
                keys = combine(column, keys)
        term = pd.factorize(keys)[0]
        return term, first_rows(term)

    @cached_property
    def entries(self) -> Entries:
        """Of the distinct rows, without thresholds."""
        return self.arrangement.entries_with(self.fixed, self.distinct[1])
