"""The constants from which `stan/effects.stan` whitens each grouping.

Maps act on Stan's `x`: a 1, the fixed effects less their mode, then the group effects.
Information is in units of the approximation's sigma, so that Stan can rescale it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from prestudy.arrays import Floats, Integers
from prestudy.engines.condensing import find_patterns, tied_mixtures, unit_columns
from prestudy.engines.stan.approximation import Approximation
from prestudy.engines.stan.packing import is_dense

# Levels whose information differs by less than this factor share one scale.
_PATTERN_RATIO = 1.2
# Between two groupings' whitened effects; it slows the sampler less than following it would.
_NEGLIGIBLE_CORRELATION = 0.3
# It is slowed less by a correlation in just a few directions.
_LOOSE_WEIGHT = 0.25
# Past this size, following the covariance in the fixed effects would cost more than it gains.
_LARGEST_FIXED_UPDATE = 400_000


@dataclass(frozen=True)
class Whitening:
    # For each level in `coupling`.
    pattern: Integers
    pattern_sizes: Integers
    # (patterns, columns, columns)
    information: Floats
    noise_weights: Floats
    fixed_base: Floats
    fixed_update: Floats | sparse.csr_array
    fixed_shift: Floats
    spare_residual: Floats
    coupling: Floats | sparse.csr_array


def whiten_grouping(approximation: Approximation, position: int) -> Whitening:
    system, part = approximation.system, approximation.bordered(position)
    mode, unit = approximation.mode, approximation.noise**2
    n_fixed, span = system.n_fixed, system.spans[position]
    levels, width = part.score.shape
    earlier = slice(n_fixed, span.start)
    pattern, information, stretch = _patterns(unit * part.information, system.is_normal)

    # A level's likelihood is stretched about its peak until it has its pattern's information.
    # `sides` couples the effects to the fixed ones, then to a constant; `moments` does the same
    # for the fixed effects, and gains from the stretch what keeps the whole consistent.
    stretch = np.repeat(stretch, width)[:, None]
    sides = unit * stretch * np.column_stack([part.with_fixed[span], part.score.ravel()])
    with_earlier = sparse.csr_array(part.with_earlier * (unit * stretch))
    gain = 0 * sides[:, :-1]
    if (stretch != 1).any():
        gain = sides[:, :-1] * (1 - 1 / stretch) / information[pattern, 0]
    moments = unit * np.column_stack([part.with_fixed[:n_fixed], part.fixed_score]) + gain.T @ sides

    precision = information[pattern] + unit * approximation.precisions[position]
    solved = np.linalg.solve(precision, sides.reshape(levels, width, -1)).reshape(sides.shape)
    integrated = moments - sides[:, :-1].T @ solved
    fixed_precision = np.diag(unit * approximation.sketch.prior_precision)
    left = unit * part.with_fixed[earlier] + with_earlier.T @ (gain - solved[:, :-1])
    shift = -np.linalg.solve(integrated[:, :-1] + fixed_precision, left.T)

    coupling = np.column_stack([sides[:, -1], -sides[:, :-1]])
    is_integrated = span not in system.sampled_spans
    if is_integrated or not _cancels(approximation, span, with_earlier, sides[:, :-1], shift):
        coupling[:, 0] += with_earlier @ mode[earlier]
        coupling = sparse.hstack([coupling, -with_earlier], format="csr")

    update = _fixed_update(sides.reshape(levels, width, -1), pattern)
    sizes = np.bincount(pattern)
    if is_integrated and is_dense(coupling) and len(sizes) < levels / 4:
        pattern, coupling = _fewest_levels(pattern, sparse.csr_array(coupling).toarray())
    spare_root = np.linalg.cholesky(unit * part.with_fixed[:n_fixed] + fixed_precision)
    up_to_here = slice(n_fixed, span.stop)
    spare_slopes = np.linalg.solve(spare_root, unit * part.with_fixed[up_to_here].T)
    return Whitening(
        pattern=pattern,
        pattern_sizes=sizes,
        information=information,
        noise_weights=_noise_weights(approximation, part.noise_shares),
        fixed_base=_fixed_base(approximation, integrated if sparse.issparse(update) else moments),
        fixed_update=update,
        fixed_shift=_affine(np.zeros((n_fixed, n_fixed)), shift, mode[earlier]),
        spare_residual=_affine(spare_root.T, spare_slopes, mode[up_to_here]),
        coupling=coupling,
    )


def _fixed_base(approximation: Approximation, moments: Floats) -> Floats:
    """The lower triangle of the cross products of the predictors and the working response."""
    squares = np.square(approximation.residuals).sum() if approximation.system.is_normal else 0.0
    return np.concatenate([moments[np.tril_indices(len(moments))], moments[:, -1], [squares]])


def _noise_weights(approximation: Approximation, shares: Floats) -> Floats:
    """On sigma² and each SD², giving a variance that equals sigma² at the mode."""
    variances = [np.linalg.inv(prior).diagonal() for prior in approximation.precisions]
    # Correlated effects can seem to make up more than all of the noise.
    shares = shares / max(1, shares.sum() / 0.999)
    return np.append(1 - shares.sum(), shares * approximation.noise**2 / np.concatenate(variances))


def _cancels(
    approximation: Approximation,
    span: slice,
    with_earlier: sparse.csr_array,
    with_fixed: Floats,
    shift: Floats,
) -> bool:
    """Whether the fixed effects' shift undoes what earlier groupings do, as when they cross."""
    if with_earlier.nnz <= 0.05 * np.prod(with_earlier.shape):
        return False
    system, noise = approximation.system, approximation.noise
    earlier = slice(len(shift), span.start)
    groups = zip(approximation.precisions, system.groupings, strict=True)
    priors = [np.tile(precision.diagonal(), len(grouping.levels)) for precision, grouping in groups]
    penalty = np.concatenate([approximation.sketch.prior_precision, *priors])
    spreads = (approximation.weights @ system.design.power(2) + penalty) ** -0.5
    left_over = spreads[span, None] / noise**2 * (with_earlier + with_fixed @ shift)
    # Where the fixed effects can make up for them, earlier effects move as far as their prior lets.
    sds = penalty[earlier] ** -0.5
    loose = sds[:, None] * np.linalg.qr((shift * sds).T)[0]
    moves = np.hstack([left_over * spreads[earlier], _LOOSE_WEIGHT * left_over @ loose])
    return bool(np.linalg.eigvalsh(moves.T @ moves)[-1] < _NEGLIGIBLE_CORRELATION**2)


def _fewest_levels(pattern: Integers, coupling: Floats) -> tuple[Integers, Floats]:
    """Levels that are integrated out matter only by each pattern's cross products."""
    by_level = coupling.reshape(len(pattern), -1)
    alike = (by_level[pattern == at] for at in range(pattern.max() + 1))
    mixtures = [tied_mixtures(unit_columns(ties), 1.0).T @ ties for ties in alike]
    kept = np.repeat(np.arange(len(mixtures)), list(map(len, mixtures)))
    return kept, np.vstack(mixtures).reshape(-1, coupling.shape[1])


def _patterns(information: Floats, is_exact: bool) -> tuple[Integers, Floats, Floats]:
    """Each level's pattern, the patterns' information, and its ratio to the level's own."""
    levels, width, _ = information.shape
    if width == 1 and not is_exact:
        exact = information[:, 0, 0].clip(1e-12 * information.max())
        steps, pattern = np.unique(
            np.round(np.log(exact) / np.log(_PATTERN_RATIO)), return_inverse=True
        )
        shared = _PATTERN_RATIO**steps
        return pattern, shared[:, None, None], shared[pattern] / exact
    pattern, examples = find_patterns(information)
    return pattern, information[examples], np.ones(levels)


def _fixed_update(sides: Floats, pattern: Integers) -> Floats | sparse.csr_array:
    """What the fixed effects' moments lose for each entry of a pattern's conditional covariance.

    If that is too large, an empty sparse matrix: they then stay as they are at the mode.
    """
    levels, width, depth = sides.shape
    n_patterns = int(pattern.max()) + 1
    first, second = np.tril_indices(width)
    shape = (depth * (depth + 1) // 2, n_patterns * len(first))
    if shape[0] * shape[1] > _LARGEST_FIXED_UPDATE:
        return sparse.csr_array(shape)
    flat = sides.reshape(levels, -1)
    columns = pattern[:, None] * flat.shape[1] + np.arange(flat.shape[1])
    by_pattern = sparse.csr_array(
        (flat.ravel(), columns.ravel(), np.arange(levels + 1) * flat.shape[1])
    )
    sums = (by_pattern.T @ flat).reshape(n_patterns, width, depth, width, depth)
    sums = sums.transpose(2, 4, 0, 1, 3)[np.tril_indices(depth)]
    both = sums[..., first, second] + sums[..., second, first] * (first != second)
    return both.reshape(shape)


def _affine(on_fixed: Floats, on_effects: Floats, effects_mode: Floats) -> Floats:
    """The map that takes the effects relative to their mode."""
    return np.column_stack([-on_effects @ effects_mode, on_fixed, on_effects])
