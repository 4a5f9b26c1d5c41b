"""A penalised Newton step for the effects, and the Gaussian approximation that it leaves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from prestudy.engines.system import System
from prestudy.model.arithmetic import Floats

# On a log or logit scale, a longer step can overshoot into a region without curvature.
_LONGEST_STEP = 3.0
_NORMAL_PRIORS = {"normal": (0, 1), "student_t": (1, 2), "cauchy": (0, 1)}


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

    def effects(self, position: int) -> Floats:
        levels = len(self.system.groupings[position].levels)
        return self.mode[self.system.spans[position]].reshape(levels, -1)

    def fixed_errors(self) -> Floats:
        """The fixed effects' standard errors, with all group effects integrated out."""
        columns = np.eye(len(self.mode), self.system.n_fixed)
        return np.sqrt(_solve(self.information + self.penalty, columns).diagonal())

    def precision(self, position: int) -> Floats:
        """Of one level's prior."""
        start = self.system.spans[position].start
        first = slice(start, start + self.effects(position).shape[1])
        return self.penalty[first, first].toarray()

    def own_information(self, position: int) -> Floats:
        """Each level's information, with everything else held fixed."""
        span = self.system.spans[position]
        return _diagonal_blocks(self.information[span], span, self.effects(position).shape[1])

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


def newton_step(
    system: System, start: Floats, slopes: Floats, curvatures: Floats, precisions: list[Floats]
) -> tuple[Quadratic, float]:
    """From each row's slope and curvature at `start`, and each grouping's precision matrix.

    Also returns how far the step moved the linear predictor, before any shortening.
    """
    design = system.design
    weighted = design.copy()
    weighted.data *= np.repeat(curvatures, np.diff(design.indptr))
    information = sparse.csr_array(design.T @ weighted)
    prior_mean = np.zeros(len(start))
    prior_mean[: system.n_fixed], fixed_precision = _gaussian_priors(system, start)
    penalty = _penalty(system, fixed_precision, precisions)
    slope = slopes @ design
    step = _solve(information + penalty, slope - penalty @ (start - prior_mean))
    distance = float(np.abs(design @ step).max())
    if is_too_long(system, distance):
        step *= _LONGEST_STEP / distance
    mode = start + step
    prior_pull = fixed_precision * (prior_mean - mode)[: system.n_fixed]
    return Quadratic(
        system, mode, information, slope - information @ step, penalty, prior_pull
    ), distance


def is_too_long(system: System, distance: float) -> bool:
    return not system.is_normal and distance > _LONGEST_STEP


def _gaussian_priors(system: System, at: Floats) -> tuple[Floats, Floats]:
    """The means and precisions of Gaussians with the priors' slopes at `at`."""
    means, precisions = np.zeros(system.n_fixed), np.zeros(system.n_fixed)
    for position, prior in enumerate(system.fixed_priors):
        if prior.name == "flat":
            continue
        location, scale = (prior.arguments[at] for at in _NORMAL_PRIORS[prior.name])
        means[position], precisions[position] = location, scale**-2
        if prior.name != "normal":
            df = prior.arguments[0] if prior.name == "student_t" else 1
            precisions[position] = (df + 1) / (df * scale**2 + (at[position] - location) ** 2)
    return means, precisions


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
        raise np.linalg.LinAlgError(str(error)) from error
    return factors.solve(right[::-1])[::-1]


def _diagonal_blocks(rows: sparse.csr_array, span: slice, width: int) -> Floats:
    """The (levels, width, width) blocks that a grouping's rows have in its own columns."""
    row = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    own = (rows.indices >= span.start) & (rows.indices < span.stop)
    blocks = np.zeros((rows.shape[0], width))
    blocks[row[own], (rows.indices[own] - span.start) % width] = rows.data[own]
    return blocks.reshape(-1, width, width)
