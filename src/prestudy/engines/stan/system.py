"""A posterior with its fixed and group effects as one vector of unknowns."""

from functools import cached_property

import numpy as np
from scipy import sparse

from prestudy.arrays import Floats, Integers
from prestudy.engines.posterior import Posterior
from prestudy.model.matrices import Grouping
from prestudy.model.nesting import as_function


def by_column(by_level: Integers, width: int) -> Integers:
    return by_level.reshape(-1, width).T.ravel()


class System(Posterior):
    """The unknowns are the fixed effects, then each grouping's effects, level by level."""

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return self.structure.groupings

    @property
    def fixed(self) -> Floats:
        return self.structure.fixed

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
    def sampled_spans(self) -> tuple[slice, ...]:
        return self.spans[:-1] if self.integrates_last else self.spans

    @cached_property
    def stan_order(self) -> Integers:
        """Stan's `x` has a 1 and the sampled unknowns, with each grouping's column by column."""
        widths = self.structure.strata.widths
        effects = map(by_column, (np.r_[span] + 1 for span in self.sampled_spans), widths)
        return np.concatenate([np.arange(1 + self.n_fixed), *effects])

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

    def nested_in(self, position: int) -> list[int]:
        """The later groupings whose levels each lie within one of this grouping's."""
        outer, later = self.groupings[position].index, range(position + 1, len(self.groupings))
        return [at for at in later if as_function(self.groupings[at].index, outer) is not None]
