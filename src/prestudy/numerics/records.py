"""A problem as the compiled functions take it: flat arrays, made in `engines/structure.py`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prestudy.arrays import Floats, Integers

# Unsigned, so that numba need not look out for indices from the end.
Indices = NDArray[np.uint32]

# The forms of a likelihood, numbered as in `stan/multilevel.stan`: five fast paths, and any other.
NORMAL, LOGISTIC, POISSON, NEGBINOMIAL, CUMULATIVE, GENERAL = range(1, 7)
# A general kernel's tasks.
VALUE, DERIVATIVES, CONSTANT, BY_AUXILIARY = range(4)
# The last unknown in `x`, and on every path, is the response's. It is -1.
RESPONSE = -1
# Among the auxiliary values of a family that has one.
SIGMA = SHAPE = 0
# The rows of `Likelihood.frequencies`.
OUTCOME, FREQUENCY = range(2)


class Strata(NamedTuple):
    """The group effects, in the order of elimination. See docs/core.md.

    A stratum divides the rows into clusters, each within one cluster of the next stratum. The top
    stratum has a single cluster, with the effects that cross the others. A *path* is all the
    unknowns that a cluster's rows can touch: its effects, its ancestors', and all that follow them.
    """

    # For each stratum.
    clusters: Integers
    # Where along a path each stratum starts, then the fixed effects, then its length.
    starts: Integers
    # Where in `x` each stratum starts, as (effects, clusters), then the fixed effects.
    firsts: Integers
    # At [stratum, later stratum, cluster].
    ancestors: Indices
    # For each effect along a path: its grouping, and where its level's effects start.
    grouping: Integers
    block: Integers
    # Each grouping's number of columns.
    widths: Integers
    # Where in a block matrix each stratum starts, then the corner, the dense block and the end.
    offsets: Integers
    # At [stratum, cluster]: how many levels the cluster stands for in the determinant.
    copies: Floats

    # Compiled code has these too. As fields, they would lengthen every call and slow small fits.
    @property
    def top(self) -> int:
        return len(self.clusters) - 1

    @property
    def n_effects(self) -> int:
        return self.firsts[-1]

    @property
    def fixed_start(self) -> int:
        return self.starts[-2]

    @property
    def path_length(self) -> int:
        return self.starts[-1]

    @property
    def corner_offset(self) -> int:
        return self.offsets[-3]

    @property
    def dense_offset(self) -> int:
        return self.offsets[-2]

    @property
    def matrix_size(self) -> int:
        return self.offsets[-1]


class Workspace(NamedTuple):
    """Block matrices; see `elimination.py`. Python makes them, so that views of them stay valid."""

    matrix: Floats
    # Each stratum's blocks as they are once the earlier strata are out.
    reduced: Floats
    # The Cholesky factor of the standardised effects' precision, and the border solved by it. In
    # the corner, that of the fixed effects' precision.
    solved: Floats
    covariance: Floats
    scratch: Floats


class Entries(NamedTuple):
    """The model matrix: for each term, as many entries as a row can have, stratum by stratum."""

    values: Floats
    # Along the path, and in `x`.
    positions: Indices
    unknowns: Indices
    # At [stratum, term].
    clusters: Indices
    # The first entry of each stratum, then of the fixed effects.
    bounds: Integers

    @property
    def n_of_groups(self) -> int:
        """How many of a term's entries are for group effects."""
        return self.bounds[len(self.clusters)]


class Likelihood(NamedTuple):
    """A sum over terms, each for rows that are alike, and a part that is constant in eta.

    Beside eta it depends on `auxiliary` values: thresholds, or a family's parameters less their
    lower bounds.

    On a fast path a term is `response * eta - count * b(eta)`, with sums over its rows, and b is
    eta² / 2, exp or softplus. An ordinal row makes up to two terms, each less a threshold. A
    negative binomial's eta is less the log shape, and its count is `response + count * shape`.

    A general term is `count` times a log density. For each term, its kernel gives the VALUE of the
    part in eta; that part's DERIVATIVES (slope, curvature and the curvature's slope); the CONSTANT
    part with its slope in each auxiliary value; or BY_AUXILIARY, those of value, slope and
    curvature. A curvature is minus the second derivative.
    """

    form: int
    offset: Floats
    response: Floats
    count: Floats  # type: ignore[assignment]
    # Two rows: the distinct counts or categories, and how often each occurs.
    frequencies: Floats
    # Of a normal response.
    squares: float
    is_ordinal: bool
    # Whether the first auxiliary value is a sigma, the scale of noise about eta.
    has_scale: bool
    # For a general likelihood: its kernel's address, and each term's trials.
    kernel: int
    trials: Floats


class Coordinates(NamedTuple):
    """Unbounded coordinates, as in `stan/effects.stan`: SDs, correlations, then the family's own.

    An SD has asinh(SD / unit), or the log if its prior vanishes or explodes at 0. A correlation has
    atanh of its canonical partial correlation. Each gap between thresholds, or each of the
    family's parameters less its lower bound, has its log.
    """

    # (grouping, row, column) in the roots; an SD is on the diagonal.
    places: Integers
    # The standard error of one level's effect: the likelihood is flat in smaller SDs, and depends
    # on the logarithm of larger ones, as asinh does.
    units: Floats
    mirrored: NDArray[np.bool_]
    # With its Jacobian, the LKJ prior is a product of (1 - partial²) to these powers.
    shapes: Floats
    # The weighted mean of the thresholds that is nearly independent of their gaps, and held at 0.
    threshold_weights: Floats
    # A kind, three arguments and a lower bound for each intercept or threshold, slope, SD and
    # parameter of the family.
    priors: Floats
    # What the fixed effects in `x` are measured from.
    origin: Floats
