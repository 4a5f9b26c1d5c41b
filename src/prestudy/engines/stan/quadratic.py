"""The sketch's Gaussian approximation as sparse matrices, and each grouping's part of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from prestudy.arrays import Floats
from prestudy.engines.stan.system import System
from prestudy.numerics.sketch import Sketch


@dataclass(frozen=True)
class Bordered:
    """The likelihood of the fixed effects and one grouping, with the groupings nested in it
    integrated out and all others held at their mode."""

    # (levels, columns, columns)
    information: Floats
    # Between the fixed effects and all the unknowns, (unknowns, fixed).
    with_fixed: Floats
    # Between this grouping's effects and the earlier groupings', (effects, earlier effects).
    with_earlier: sparse.csr_array
    # Between this grouping's effects and the fixed ones, (levels, columns, fixed).
    border: Floats
    # The likelihood's slope in this grouping's effects where they are 0, (levels, columns).
    pull: Floats
    # Its slope in the fixed effects there.
    fixed_pull: Floats
    # For each unknown, the share of this grouping's noise that its prior variance makes up.
    noise_shares: Floats


@dataclass(frozen=True)
class Quadratic:
    """A quadratic approximation of the log likelihood, and the mode under Gaussian priors."""

    system: System
    mode: Floats
    information: sparse.csr_array
    # The likelihood's slope at the mode.
    slope: Floats
    penalty: sparse.csr_array
    # The slope of the fixed effects' priors at the mode.
    prior_pull: Floats

    @cached_property
    def fixed_precision(self) -> Floats:
        """Of the fixed effects' priors."""
        return self.penalty.diagonal()[: self.system.n_fixed]

    @cached_property
    def residuals(self) -> Floats:
        """Of a normal response, from the fixed effects alone."""
        system, layout = self.system, self.system.problem.layout
        response = layout.model.family.on_link_scale(system.problem.response)
        return response - layout.matrices.offset - system.fixed @ self.mode[: system.n_fixed]

    def effects(self, position: int) -> Floats:
        levels = len(self.system.groupings[position].levels)
        return self.mode[self.system.spans[position]].reshape(levels, -1)

    def precision(self, position: int) -> Floats:
        """Of one level's prior."""
        start = self.system.spans[position].start
        first = slice(start, start + self.effects(position).shape[1])
        return self.penalty[first, first].toarray()

    def bordered(self, position: int) -> Bordered:
        n_fixed, span = self.system.n_fixed, self.system.spans[position]
        effects = self.effects(position)
        with_fixed, own_rows, absorbed = self._without_nested(position)
        information = _diagonal_blocks(own_rows, span, effects.shape[1])
        border = with_fixed[span].reshape(*effects.shape, n_fixed)
        pull = self.slope[span].reshape(effects.shape) + (information @ effects[..., None])[..., 0]
        fixed_pull = self.slope[:n_fixed] + self.mode[span] @ with_fixed[span]
        with_earlier = own_rows[:, n_fixed : span.start]
        shares = (absorbed / information.sum(axis=0).diagonal().clip(1e-300)).mean(axis=1)
        return Bordered(information, with_fixed, with_earlier, border, pull, fixed_pull, shares)

    def _without_nested(self, position: int) -> tuple[Floats, sparse.csr_array, Floats]:
        """The information's fixed columns and this grouping's rows, less the nested groupings.

        Last, how much of each own column's information rests on each unknown's prior.
        """
        system, information = self.system, self.information
        span, nested = system.spans[position], system.parents[position]
        with_fixed, own_rows = information[: system.n_fixed].toarray().T, information[span]
        levels, width = self.effects(position).shape
        absorbed = np.zeros((len(self.mode), width))
        if not nested:
            return with_fixed, own_rows, absorbed
        inner = np.concatenate([np.r_[system.spans[later]] for later in nested])
        parents = np.concatenate(
            [np.repeat(parent, self.effects(later).shape[1]) for later, parent in nested.items()]
        )
        inner_rows = information[inner]
        # No inner effect has two parents, so one solve serves the same column of every level.
        stacked = inner_rows[:, span] @ np.tile(np.eye(width), (levels, 1))
        precision = (inner_rows + self.penalty[inner])[:, inner]
        solved = _solve(precision, np.hstack([with_fixed[inner], stacked]))
        own_columns = (parents[:, None] * width + np.arange(width)).ravel()
        regression = sparse.csr_array(
            (solved[:, system.n_fixed :].ravel(), own_columns, np.arange(len(inner) + 1) * width),
            shape=(len(inner), levels * width),
        )
        absorbed[inner] = self.penalty.diagonal()[inner, None] * solved[:, system.n_fixed :] ** 2
        return (
            with_fixed - inner_rows.T @ solved[:, : system.n_fixed],
            sparse.csr_array(own_rows - regression.T @ inner_rows),
            absorbed,
        )


def quadratic_of(system: System, sketch: Sketch) -> Quadratic:
    terms, design = system.posterior.terms, system.design
    slopes, curvatures = (
        terms.by_row(values) / sketch.sigma**2 for values in (sketch.slopes, sketch.curvatures)
    )
    weighted = design.copy()
    weighted.data *= np.repeat(curvatures, np.diff(design.indptr))
    fixed = sketch.x[terms.structure.tiers.firsts[-1] :][: system.n_fixed]
    effects = (levels.ravel() for levels in terms.structure.arrangement.effects(sketch.x).values())
    inverses = (
        np.linalg.inv(sketch.sigma * root[:width, :width])
        for root, width in zip(sketch.roots, terms.structure.tiers.widths, strict=True)
    )
    return Quadratic(
        system,
        mode=np.concatenate([terms.origin + fixed, *effects]),
        information=sparse.csr_array(design.T @ weighted),
        slope=slopes @ design,
        penalty=_penalty(system, sketch.prior_precision, [root.T @ root for root in inverses]),
        prior_pull=sketch.prior_pull - sketch.prior_precision * fixed,
    )


def _penalty(system: System, fixed: Floats, precisions: list[Floats]) -> sparse.csr_array:
    values, columns = [fixed], [np.arange(system.n_fixed)]
    lengths = [np.ones(system.n_fixed, dtype=np.int64)]
    for span, precision in zip(system.spans, precisions, strict=True):
        width = len(precision)
        values.append(np.tile(precision.ravel(), (span.stop - span.start) // width))
        columns.append(np.tile(np.r_[span].reshape(-1, width), width).ravel())
        lengths.append(np.full(span.stop - span.start, width))
    starts = np.concatenate([[0], np.cumsum(np.concatenate(lengths))])
    return sparse.csr_array((np.concatenate(values), np.concatenate(columns), starts))


def _solve(matrix: sparse.csr_array, right: Floats) -> Floats:
    """For a positive definite matrix. Eliminating the finest grouping first causes least fill."""
    last = matrix.shape[0] - 1
    # Symmetric, so its rows, reversed, are the columns of the reversed matrix.
    flipped = sparse.csc_array(
        (matrix.data[::-1].copy(), last - matrix.indices[::-1], matrix.nnz - matrix.indptr[::-1]),
        shape=matrix.shape,
    )
    try:
        factors = splu(flipped, permc_spec="NATURAL", diag_pivot_thresh=0.0)
    except RuntimeError as error:
        if "malloc" in str(error).lower():
            raise MemoryError(str(error)) from error
        raise np.linalg.LinAlgError(str(error)) from error
    return factors.solve(right[::-1])[::-1]


def _diagonal_blocks(rows: sparse.csr_array, span: slice, width: int) -> Floats:
    """The (levels, width, width) blocks that a grouping's rows have in its own columns."""
    row = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    own = (rows.indices >= span.start) & (rows.indices < span.stop)
    blocks = np.zeros((rows.shape[0], width))
    blocks[row[own], (rows.indices[own] - span.start) % width] = rows.data[own]
    return blocks.reshape(-1, width, width)
