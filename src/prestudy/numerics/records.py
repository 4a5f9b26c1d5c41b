"""A problem as the compiled functions take it: flat arrays, made in `engines/structure.py`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prestudy.arrays import Floats, Integers

# Unsigned, so that numba need not look out for indices from the end.
Indices = NDArray[np.uint32]

# The likelihoods, numbered as in `stan/multilevel.stan`.
NORMAL, LOGISTIC, POISSON, NEGBINOMIAL, CUMULATIVE = range(1, 6)


class Tiers(NamedTuple):
    """The group effects, in the order of elimination.

    A tier divides the rows into cells, each of which lies within one cell of the next tier. The top
    tier has a single cell, with the effects that cross the others. A *path* is all the unknowns
    that a cell's rows can touch: its own effects, its ancestors', and all that follow the effects.
    """

    # For each tier.
    cells: Integers
    # Where along a path each tier starts, then the fixed effects, then its length.
    starts: Integers
    # Where in `x` each tier starts, as (effects, cells), then the fixed effects.
    firsts: Integers
    # At [tier, later tier, cell].
    ancestors: Indices
    # For each effect along a path: its grouping, and where its level's effects start.
    grouping: Integers
    block: Integers
    # Each grouping's number of columns.
    widths: Integers
    # Where in a block matrix each tier starts, then the corner, then the head, then its size.
    offsets: Integers
    # At [tier, cell]: how many levels the cell stands for in the determinant.
    copies: Floats


class Workspace(NamedTuple):
    """Block matrices; see `elimination.py`. Python makes them, so that views of them stay valid."""

    matrix: Floats
    # Each tier's blocks as they are once the earlier tiers are out.
    reduced: Floats
    # The Cholesky factor of the standardised effects' precision, and the border solved by it. In
    # the corner, that of the fixed effects' precision.
    solved: Floats
    covariance: Floats
    scratch: Floats


class Entries(NamedTuple):
    """The model matrix: for each term, as many entries as a row can have, in the tiers' order."""

    values: Floats
    # Along the path, and in `x`.
    positions: Indices
    unknowns: Indices
    # At [tier, term].
    cells: Indices
    # The first entry of each tier, then of the fixed effects.
    bounds: Integers


class Likelihood(NamedTuple):
    """The sum over terms of `linear * eta - count * kernel(eta)`, and a part in the tallies.

    The kernel is eta² / 2, exp or softplus. An ordinal row makes up to two terms, each less a cut
    point. A negative binomial one is less the log shape, and its count is `linear + count * shape`.
    """

    kind: int
    offset: Floats
    linear: Floats
    count: Floats  # type: ignore[assignment]
    n_cuts: int
    # The distinct counts, or the categories, and how often each occurs.
    tally_value: Floats
    tally_count: Floats
    # Of a normal response.
    squares: float


class Coordinates(NamedTuple):
    """Unbounded coordinates, as in `stan/effects.stan`: SDs, correlations, then the family's own.

    An SD has asinh(SD / unit), or the log if its prior vanishes or explodes at 0. A correlation has
    atanh of its canonical partial correlation. Sigma, the shape and each gap between thresholds
    have their log.
    """

    # (grouping, row, column) in the roots; an SD is on the diagonal.
    places: Integers
    # The standard error of one level's effect: the likelihood is flat in smaller SDs, and depends
    # on the logarithm of larger ones, as asinh does.
    units: Floats
    mirrored: NDArray[np.bool_]
    # With its Jacobian, the LKJ prior is a product of (1 - partial²) to these powers.
    shapes: Floats
    # The weighted mean of the cut points that is nearly independent of their gaps, and held at 0.
    cut_weights: Floats
    # A kind and three arguments for each intercept or threshold, slope, SD, and sigma or shape.
    priors: Floats
    # What the fixed effects in `x` are measured from.
    origin: Floats
