"""A covariate's values in one replication."""

import math
from functools import lru_cache

import numpy as np

from prestudy.arrays import Floats
from prestudy.model.distributions import Distribution
from prestudy.simulation.streams import Keys, Streams
from prestudy.study.design import Covariate

# The normal scores on which a distribution is tabulated: as far out as a uniform can be drawn.
SCORES = np.linspace(-8, 8, 4097)


def draw_covariate(
    name: str, covariate: Covariate, keys: dict[str, Keys], streams: Streams
) -> Floats:
    uniforms = streams.uniforms(f"covariate {name}", keys[covariate.per])
    if covariate.icc:
        # A Gaussian copula, which keeps the covariate's own distribution.
        from scipy.special import ndtr, ndtri

        ((unit, icc),) = covariate.icc.items()
        latent = latent_correlation(covariate.draw, icc)
        shared = ndtri(streams.uniforms(f"covariate {name} shared", keys[unit]))
        uniforms = ndtr(np.sqrt(latent) * shared + np.sqrt(1 - latent) * ndtri(uniforms))
    return covariate.draw.quantile(uniforms)


@lru_cache
def latent_correlation(distribution: Distribution, icc: float) -> float:
    """The correlation of two normal scores that gives their values the correlation `icc`.

    Values without a variance have no correlation, so there `icc` is that of the scores.
    """
    if distribution.name == "normal" or icc in (0, 1) or not 0 < distribution.sd() < math.inf:
        return icc
    from scipy.optimize import brentq

    values, weights = tabulate(distribution), normal_weights(1)
    values = values - weights @ values
    variance = weights @ values**2
    if not variance > 0:
        return icc
    # Continued at both ends, so that the circular convolution does not wrap around.
    margin = len(SCORES) // 2
    spectrum = np.fft.rfft(np.pad(values, (margin, margin - 1), "edge"))

    def excess(latent: float) -> float:
        """The ICC is the share of the variance that lies in the means given the shared score."""
        if latent in (0, 1):
            return latent - icc
        kernel = np.fft.rfft(normal_weights(1 - latent), 4 * margin)
        means = np.fft.irfft(spectrum * kernel).take(range(2 * margin, 4 * margin + 1), mode="wrap")
        return float(normal_weights(latent) @ means**2 / variance - icc)

    # Rounded, so that a library's last digits do not reach the data.
    return round(brentq(excess, 0, 1), 8)


@lru_cache
def tabulate(distribution: Distribution) -> Floats:
    """Its values at `SCORES`."""
    from scipy.special import ndtr

    return distribution.quantile(ndtr(SCORES))


def normal_weights(variance: float) -> Floats:
    """The masses at `SCORES` of a normal distribution around 0."""
    density = np.exp(-(SCORES**2) / (2 * variance))
    return density / density.sum()
