"""Evenly spread normal numbers, and quadrature rules."""

from functools import cache
from itertools import product

import numpy as np
import scipy
from scipy.special import ndtri

from prestudy.engines.core.quadrature import LANES, Rule
from prestudy.files import atomically
from prestudy.model.arithmetic import Floats
from prestudy.toolchain.kernels import kernel_folder

MOST_POINTS = 2**14
# Further dimensions gain nothing over plain random numbers.
_EVEN_DIMENSIONS = 64
_BITS = 16
# Gauss-Hermite nodes along each axis, by the number of axes.
_LADDERS = {0: (1,), 1: (3, 4, 6, 9, 14, 23, 40), 2: (3, 4, 6, 9, 13, 19), 3: (3, 4, 6, 9)}
_RANDOM_NODES = (8, 24, 72, 216)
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


def is_exact(width: int) -> bool:
    """Whether the rules for this many axes are fixed ones; else they are random, and unbiased."""
    return width in _LADDERS


def rungs(width: int) -> int:
    return len(_LADDERS.get(width, _RANDOM_NODES))


@cache
def rule_at(width: int, rung: int) -> Rule:
    """Each rung is finer than the one before."""
    if not is_exact(width):
        return random_rule(width, _RANDOM_NODES[rung])
    nodes, weights = np.polynomial.hermite_e.hermegauss(_LADDERS[width][rung])
    chosen = np.array(list(product(range(len(nodes)), repeat=width)), dtype=np.int64)
    logs = (np.log(weights / weights.sum()) + nodes**2 / 2)[chosen].sum(axis=1)
    return Rule(np.repeat(nodes[chosen][..., None], LANES, 2), np.repeat(logs[:, None], LANES, 1))


@cache
def random_rule(width: int, count: int, inflation: float = 1.05) -> Rule:
    """Normal draws in mirrored pairs, which cancel the integrand's skew."""
    half = np.random.default_rng(0).standard_normal((count // 2, width, _VARIANTS))
    normals = np.concatenate([half, -half])
    logs = np.square(normals).sum(axis=1) / 2 + width * np.log(inflation) - np.log(count)
    return Rule(inflation * normals, logs)
