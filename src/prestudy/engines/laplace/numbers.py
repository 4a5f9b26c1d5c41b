"""Evenly spread normal numbers, and quadrature rules."""

from functools import cache
from itertools import product

import numpy as np
import scipy
from scipy.special import ndtri

from prestudy.arrays import Floats
from prestudy.files import atomically
from prestudy.numerics.quadrature import LANES, Rule
from prestudy.toolchain.kernels import kernel_folder

MOST_POINTS = 2**14
# Further dimensions gain nothing over plain random numbers.
_EVEN_DIMENSIONS = 64
_BITS = 16
# Nodes along each axis, by the number of axes.
_NODE_COUNTS = {0: (1,), 1: (3, 4, 6, 9, 14, 21, 32, 48), 2: (3, 4, 6, 9, 14, 21), 3: (3, 4, 6, 9)}
# For the rules that are not Gauss-Hermite's, by their nodes: how many SDs they reach, and how soon
# the gaps between them grow.
_STRETCHED = {14: (12, 0.8), 21: (24, 1.0), 32: (48, 1.0), 48: (96, 1.0)}
# With more axes: the nodes in all, and how much their tails are stretched.
_RANDOM = ((8, 0.25), (24, 0.4), (72, 0.55), (216, 0.7))
_VARIANTS = 2048


@cache
def _sobol() -> np.ndarray:
    """Kept beside the compiled core: importing the generator takes as long as fifty fits."""
    file = kernel_folder() / f"sobol-{_EVEN_DIMENSIONS}-{MOST_POINTS}-{scipy.__version__}.npy"
    if not file.exists():
        from scipy.stats.qmc import Sobol

        points = Sobol(_EVEN_DIMENSIONS, rng=0).random(MOST_POINTS)
        with atomically(file) as unfinished, unfinished.open("wb") as stream:
            np.save(stream, (points.T * 2**_BITS).astype(np.uint16, order="C"))
    return np.load(file)


@cache
def _normals() -> Floats:
    return ndtri((np.arange(2**_BITS) + 0.5) / 2**_BITS)


def even_normals(dimensions: int, count: int, generator: np.random.Generator) -> Floats:
    """Sobol points under a random digital shift, as (dimensions, count)."""
    even = min(dimensions, _EVEN_DIMENSIONS)
    codes = np.empty((dimensions, count), dtype=np.uint16)
    codes[:even] = _sobol()[:even, :count] ^ generator.integers(
        2**_BITS, size=(even, 1), dtype=np.uint16
    )
    if dimensions > even:
        codes[even:] = generator.integers(
            2**_BITS, size=(dimensions - even, count), dtype=np.uint16
        )
    return _normals().take(codes)


def with_long_tails(
    normals: Floats, stretch: float, least: Floats | float = 0
) -> tuple[Floats, Floats]:
    """From (dimensions, ...): numbers with longer tails, and their log density less a constant.

    Against a normal density, their log weights' variance is about `stretch` to the fourth, whatever
    the dimensions. Each number's own stretch is at `least` that. The constant is the normal's.
    """
    rate = np.maximum(stretch / max(len(normals), 1) ** 0.25, least)
    grown = np.sinh(rate * normals)
    return grown / rate, -(np.square(normals) + np.log1p(np.square(grown))).sum(axis=0) / 2


def is_exact(width: int) -> bool:
    """Whether the rules for this many axes are fixed ones; else they are random, and unbiased."""
    return width in _NODE_COUNTS


def count_rules(width: int) -> int:
    return len(_NODE_COUNTS.get(width, _RANDOM))


@cache
def rule_at(width: int, fineness: int) -> Rule:
    """Each is finer than the one before, and reaches further."""
    if not is_exact(width):
        return random_rule(width, *_RANDOM[fineness])
    nodes, log_weights = _along_one_axis(_NODE_COUNTS[width][fineness])
    chosen = np.array(list(product(range(len(nodes)), repeat=width)), dtype=np.int64)
    logs = log_weights[chosen].sum(axis=1)
    return Rule(np.repeat(nodes[chosen][..., None], LANES, 2), np.repeat(logs[:, None], LANES, 1))


def _along_one_axis(count: int) -> tuple[Floats, Floats]:
    """Nodes, and their log weights over the normal density.

    A level whose rows are all 0 bounds its effect on one side only, and on the other the integrand
    is as wide as the SD. Gauss-Hermite nodes reach out only as the root of their number, so they
    would cut off the posterior's large SDs. The trapezoid rule in asinh reaches far with few nodes.
    """
    if count not in _STRETCHED:
        nodes, weights = np.polynomial.hermite_e.hermegauss(count)
        return nodes, np.log(weights / weights.sum()) + nodes**2 / 2
    reach, rate = _STRETCHED[count]
    end = np.arcsinh(rate * reach)
    even, step = np.linspace(-end, end, count, retstep=True)
    return np.sinh(even) / rate, np.log(step * np.cosh(even) / rate / np.sqrt(2 * np.pi))


@cache
def random_rule(width: int, count: int, stretch: float) -> Rule:
    """Normal draws in mirrored pairs, which cancel the integrand's skew."""
    half = np.random.default_rng(0).standard_normal((count // 2, width, _VARIANTS))
    nodes, log_densities = with_long_tails(np.concatenate([half, -half]).swapaxes(0, 1), stretch)
    return Rule(nodes.swapaxes(0, 1).copy(), -log_densities - np.log(count))
