"""Inverse CDFs of counts, by summing their probabilities from 0: SciPy's take microseconds each."""

import numpy as np

from prestudy.arrays import Floats, inv_logit

# Past this count, or where P(0) may underflow, SciPy's search is used.
_MOST_STEPS, _LEAST_START = 256, np.exp(-200.0)
_STEPS_AT_ONCE = 8


def poisson_quantile(uniforms: Floats, linear: Floats) -> Floats:
    mean = np.exp(linear)
    return _quantile(uniforms, -mean, 0 * mean, mean, "poisson", mean)


def binomial_quantile(uniforms: Floats, linear: Floats, trials: Floats) -> Floats:
    odds, log_start = np.exp(linear), -trials * np.logaddexp(0, linear)
    found = _quantile(uniforms, log_start, -odds, trials * odds, "binom", trials, inv_logit(linear))
    return np.minimum(found, trials)


def negbinomial_quantile(uniforms: Floats, linear: Floats, shape: float) -> Floats:
    log_odds = linear - np.log(shape)
    chance, log_start = inv_logit(log_odds), -shape * np.logaddexp(0, log_odds)
    return _quantile(
        uniforms, log_start, chance, shape * chance, "nbinom", shape, inv_logit(-log_odds)
    )


def _quantile(
    uniforms: Floats,
    log_start: Floats,
    slope: Floats,
    base: Floats,
    name: str,
    *arguments: Floats | float,
) -> Floats:
    """For P(k + 1) = P(k) (base + slope k) / (k + 1), and SciPy's name and arguments for it."""
    given = np.broadcast_arrays(uniforms, np.exp(log_start), slope, base)
    state = np.reshape(given, (len(given), -1))
    counts, is_open = np.zeros(uniforms.size), ~(state[1] > _LEAST_START)
    rows, state = np.flatnonzero(~is_open), state.compress(~is_open, axis=1)
    for first in range(0, _MOST_STEPS, _STEPS_AT_ONCE):
        (left, mass, slope, base), passed = state, np.zeros(len(rows))
        for count in range(first, first + _STEPS_AT_ONCE):
            left -= mass
            passed += left > 0
            mass *= (base + slope * count) / (count + 1)
        counts[rows] += passed
        rows, state = rows[left > 0], state.compress(left > 0, axis=1)
        if not len(rows):
            break
    is_open[rows] = True
    if is_open.any():
        from scipy import stats

        own = (values.flat[is_open] for values in np.broadcast_arrays(uniforms, *arguments))
        counts[is_open] = getattr(stats, name).ppf(*own)
    return counts.reshape(uniforms.shape)
