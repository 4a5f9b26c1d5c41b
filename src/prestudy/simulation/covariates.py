"""A covariate's values in one replication."""

import numpy as np

from prestudy.model.arithmetic import Floats
from prestudy.simulation.streams import Keys, Streams
from prestudy.study.design import Covariate


def draw_covariate(
    name: str, covariate: Covariate, keys: dict[str, Keys], streams: Streams
) -> Floats:
    uniforms = streams.uniforms(f"covariate {name}", keys[covariate.per])
    if covariate.icc:
        # A Gaussian copula, which keeps the covariate's own distribution.
        from scipy.special import ndtr, ndtri

        ((unit, icc),) = covariate.icc.items()
        shared = ndtri(streams.uniforms(f"covariate {name} shared", keys[unit]))
        uniforms = ndtr(np.sqrt(icc) * shared + np.sqrt(1 - icc) * ndtri(uniforms))
    return covariate.draw.quantile(uniforms)
