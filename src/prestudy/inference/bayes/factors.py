"""Each simple test's log Bayes factor: directly, or for many studies by interpolation."""

from collections.abc import Callable

import numpy as np

from prestudy.arrays import Floats, inv_logit, logit
from prestudy.inference.bayes.ab_test import log_bf_ab
from prestudy.inference.bayes.correlation import log_bf_correlation
from prestudy.inference.bayes.interpolation import interpolate
from prestudy.inference.bayes.t_test import log_bf_t
from prestudy.study.evidence import Hypotheses

# A log Bayes factor bends within a few standard errors of the null, and ever less beyond.
_BEND, _TILE = 4.0, 1.5
# With fewer successes or failures, the log odds are too coarse a guide.
_FEW = 3
# At once, which keeps the nested integrals' arrays small.
_CHUNK = 128


def log_bf(test: Hypotheses, n1: float, n2: float, *observed: Floats) -> Floats:
    """From t, from atanh(r), or from both groups' successes."""
    if len(observed[0]) > _CHUNK:
        starts = range(0, len(observed[0]), _CHUNK)
        return np.concatenate(
            [log_bf(test, n1, n2, *(data[at : at + _CHUNK] for data in observed)) for at in starts]
        )
    posed = (test.prior, test.alternative)
    match test.type:
        case "t_between":
            return log_bf_t(observed[0], n1 + n2 - 2, n1 * n2 / (n1 + n2), *posed)
        case "t_paired":
            return log_bf_t(observed[0], n1 - 1, n1, *posed)
        case "correlation":
            return log_bf_correlation(observed[0], n1, *posed)
    return log_bf_ab(observed[0], observed[1], n1, n2, *posed)


def many_log_bfs(test: Hypotheses, n: int, *observed: Floats) -> Floats:
    """As `log_bf`, to within 0.001."""
    if test.type == "ab":
        pairs, inverse = np.unique(observed[0] * (n + 1) + observed[1], return_inverse=True)
        return _many_ab(lambda *counts: log_bf(test, n, n, *counts), n, *np.divmod(pairs, n + 1))[
            inverse
        ]
    error = n**-0.5 if test.type == "correlation" else 1.0
    return interpolate(
        lambda place: log_bf(test, n, n, error * _from_tiles(place)),
        [_to_tiles(observed[0] / error)],
        nodes=[18],
    )


def _many_ab(direct: Callable[[Floats, Floats], Floats], n: int, y1: Floats, y2: Floats) -> Floats:
    result = np.empty(len(y1))
    is_sparse = np.minimum(np.minimum(y1, y2), n - np.maximum(y1, y2)) < _FEW
    if is_sparse.any():
        result[is_sparse] = direct(y1[is_sparse], y2[is_sparse])
    first, second = logit(y1[~is_sparse] / n), logit(y2[~is_sparse] / n)
    error = np.sqrt(8 / n)

    def on_tiles(difference: Floats, middle: Floats) -> Floats:
        half, mean = error * _from_tiles(difference) / 2, 2 * middle - 1
        return direct(n * inv_logit(mean - half), n * inv_logit(mean + half))

    places = [_to_tiles((second - first) / error), (first + second + 2) / 4]
    result[~is_sparse] = interpolate(on_tiles, places, nodes=[14, 8], tolerance=5e-4)
    return result


def _to_tiles(errors: Floats) -> Floats:
    return np.arcsinh(errors / _BEND) / _TILE


def _from_tiles(place: Floats) -> Floats:
    return _BEND * np.sinh(_TILE * place)
