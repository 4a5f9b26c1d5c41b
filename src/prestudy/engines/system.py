"""The fixed and group effects of a problem, as one sparse linear system."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from prestudy.engines.record import Problem
from prestudy.model.arithmetic import Floats, Integers
from prestudy.model.distributions import Distribution
from prestudy.model.matrices import Grouping


@dataclass(frozen=True)
class System:
    """The unknowns are the fixed effects, then each grouping's effects, level by level.

    Predictors are centred where brms centres them. An ordinal model keeps its intercept column:
    that coefficient moves all thresholds at once.
    """

    problem: Problem

    @cached_property
    def groupings(self) -> tuple[Grouping, ...]:
        """From the fewest levels to the most, so that a nested grouping follows its parent."""
        listed = self.problem.layout.matrices.groupings
        return tuple(sorted(listed, key=lambda g: (len(g.levels), len(g.columns.names))))

    @cached_property
    def column_means(self) -> Floats:
        values = self.problem.layout.matrices.fixed.values
        means = np.zeros(values.shape[1])
        if self.problem.layout.model.formula.centered:
            means[1:] = values[:, 1:].mean(axis=0)
        return means

    @cached_property
    def fixed(self) -> Floats:
        return self.problem.layout.matrices.fixed.values - self.column_means

    @property
    def n_fixed(self) -> int:
        return self.fixed.shape[1]

    @property
    def is_normal(self) -> bool:
        """Whether the likelihood is exactly Gaussian in the effects."""
        return self.problem.layout.model.family.is_normal

    @property
    def integrates_last(self) -> bool:
        """Whether the last grouping's effects can be integrated out instead of sampled."""
        return self.is_normal and not self.problem.keep_effects

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """Where each grouping's effects are among the unknowns."""
        sizes = [len(g.levels) * len(g.columns.names) for g in self.groupings]
        edges = np.cumsum([self.n_fixed, *sizes]).tolist()
        return tuple(map(slice, edges, edges[1:]))

    @cached_property
    def design(self) -> sparse.csr_array:
        rows = len(self.fixed)
        values = [self.fixed]
        columns = [np.broadcast_to(np.arange(self.n_fixed), self.fixed.shape)]
        for grouping, span in zip(self.groupings, self.spans, strict=True):
            width = len(grouping.columns.names)
            values.append(grouping.columns.values)
            columns.append(span.start + grouping.index[:, None] * width + np.arange(width))
        entries = np.hstack(values)
        starts = np.arange(rows + 1) * entries.shape[1]
        size = self.spans[-1].stop if self.spans else self.n_fixed
        design = sparse.csr_array(
            (entries.ravel(), np.hstack(columns).ravel(), starts), shape=(rows, size)
        )
        design.eliminate_zeros()
        return design

    @cached_property
    def parents(self) -> tuple[dict[int, Integers], ...]:
        """For each grouping, the later ones nested in it, with each of their levels' parent."""
        return tuple(
            {
                later: parents
                for later in range(position + 1, len(self.groupings))
                if (parents := as_function(self.groupings[later].index, grouping.index)) is not None
            }
            for position, grouping in enumerate(self.groupings)
        )

    @cached_property
    def fixed_priors(self) -> tuple[Distribution, ...]:
        priors, layout = self.problem.priors, self.problem.layout
        slopes = tuple(priors[name] for name in layout.model.slopes(layout.matrices.fixed).names)
        return (Distribution("flat"), *slopes) if layout.model.is_ordinal else slopes


def as_function(codes: Integers, outcomes: Integers) -> Integers | None:
    """The outcome for each code, or None if some code occurs with two outcomes."""
    table = np.zeros(codes.max() + 1, dtype=np.int64)
    table[codes] = outcomes
    return table if np.array_equal(table[codes], outcomes) else None
