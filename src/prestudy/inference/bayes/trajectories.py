"""Studies of a simple test, followed from look to look.

Only the sufficient statistics of the observations between two looks are drawn, so a look costs the
same however many it adds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import gammainccinv, gammaincinv, ndtr, ndtri, stdtr

from prestudy.arrays import Floats, Integers
from prestudy.inference.bayes.factors import many_log_bfs
from prestudy.inference.bayes.interpolation import interpolate
from prestudy.model.distributions import Distribution
from prestudy.model.hypotheses import SIDES
from prestudy.simulation.streams import Streams, combine
from prestudy.study.evidence import TestSpec

# Up to this many trials, drawing each is quicker than the binomial's inverse CDF.
_FEW_TRIALS = 50

_Look = dict[str, Floats]


@dataclass(frozen=True)
class _Increment:
    """The observations that one look adds to each study."""

    streams: Streams
    keys: np.ndarray
    before: int
    size: int

    def uniforms(self, name: str) -> Floats:
        return self.streams.uniforms(f"{name} {self.before} {self.size}", self.keys)

    def normals(self, name: str) -> Floats:
        return ndtri(self.uniforms(name))

    def chi_squares(self, name: str, df: int) -> Floats:
        def cube_root(place: Floats) -> Floats:
            score = 10 * place - 5
            tail = ndtr(-np.abs(score))
            return np.cbrt(
                np.where(score < 0, gammaincinv(df / 2, tail), gammainccinv(df / 2, tail))
            )

        if df < 1:
            return np.zeros(len(self.keys))
        return 2 * interpolate(cube_root, [self.normals(name) / 10 + 0.5], [20], 1e-7) ** 3

    def successes(self, name: str, chance: Floats) -> Floats:
        if self.size <= _FEW_TRIALS:
            return sum((self.uniforms(f"{name} {at}") < chance) * 1.0 for at in range(self.size))  # type: ignore[return-value]
        from scipy.stats import binom

        return binom.ppf(self.uniforms(name), self.size, chance)

    def merge(self, mean: Floats, name: str) -> tuple[Floats, Floats]:
        """A standard normal sample's new mean, and the deviation that adds to its spread."""
        gap = self.normals(name) / np.sqrt(self.size) - mean
        share = self.size / (self.before + self.size)
        return mean + share * gap, gap * np.sqrt(self.before * share)


def simulate_trajectories(spec: TestSpec, reps: Integers) -> pa.Table:
    """A row for each replication and look."""
    # The replication enters by the keys, so that all are drawn at once.
    streams, keys, test = Streams(spec.seed, 0), combine(0, reps), spec.test
    effect: Floats = np.full(
        len(reps), 0.0 if isinstance(test.effect, Distribution) else test.effect
    )
    if isinstance(test.effect, Distribution):
        effect = test.effect.quantile(streams.uniforms("effect", keys), *test.effect_range)
    increments = (
        _Increment(streams, keys, before, n - before)
        for before, n in zip((0, *spec.looks), spec.looks, strict=False)
    )
    # Scenarios may mix tests, so all have the same columns.
    blank = dict.fromkeys(("log_bf10", "statistic", "p", "y1", "y2"), np.full(len(reps), np.nan))
    looks = [blank | look for look in _FOLLOW[test.type](spec, effect, increments)]
    return pa.table(
        {
            "rep": np.repeat(reps, len(looks)).astype(np.int32),
            "n": np.tile(spec.looks, len(reps)).astype(np.int32),
            "true_effect": np.repeat(effect, len(looks)),
            **{name: np.column_stack([look[name] for look in looks]).ravel() for name in looks[0]},
        }
    )


def _t_test(spec: TestSpec, effect: Floats, increments: Iterator[_Increment]) -> Iterator[_Look]:
    groups = 2 if spec.test.type == "t_between" else 1
    means, squares = [0 * effect, 0 * effect], 0 * effect
    for added, n in zip(increments, spec.looks, strict=True):
        squares += added.chi_squares("spread", groups * (added.size - 1))
        for group in range(groups):
            means[group], moved = added.merge(means[group], f"mean {group}")
            squares += moved**2
        df = groups * (n - 1)
        t = (effect + means[0] - means[1]) / np.sqrt(squares / df * groups / n)
        yield {"log_bf10": many_log_bfs(spec.test, n, t), "statistic": t, "p": _p(spec, t, df)}


def _correlation(
    spec: TestSpec, effect: Floats, increments: Iterator[_Increment]
) -> Iterator[_Look]:
    """y is effect * x plus noise; the sums are of x and the noise, by Bartlett's decomposition."""
    mean_x, mean_noise, xx, cross, noise = (0 * effect for _ in range(5))
    for added, n in zip(increments, spec.looks, strict=True):
        added_xx = added.chi_squares("x", added.size - 1)
        along = added.normals("along") * (added.size > 1)
        mean_x, moved_x = added.merge(mean_x, "mean x")
        mean_noise, moved_noise = added.merge(mean_noise, "mean noise")
        xx += added_xx + moved_x**2
        cross += np.sqrt(added_xx) * along + moved_x * moved_noise
        noise += added.chi_squares("noise", added.size - 2) + along**2 + moved_noise**2
        slope = effect / np.sqrt(1 - effect**2) + cross / xx
        ratio = slope * np.sqrt(xx / (noise - cross**2 / xx))
        z = np.arcsinh(ratio)
        p = _p(spec, ratio * np.sqrt(n - 2), n - 2)
        yield {"log_bf10": many_log_bfs(spec.test, n, z), "statistic": np.tanh(z), "p": p}


def _ab_test(spec: TestSpec, effect: Floats, increments: Iterator[_Increment]) -> Iterator[_Look]:
    control, treated = (
        np.full(len(effect), spec.test.control_chance),
        spec.test.treated_chance(effect),
    )
    y1, y2 = 0 * effect, 0 * effect
    for added, n in zip(increments, spec.looks, strict=True):
        y1, y2 = y1 + added.successes("control", control), y2 + added.successes("treated", treated)
        variance = (y1 + y2) * (1 - (y1 + y2) / (2 * n))
        z = (y2 - y1) / np.sqrt(np.maximum(variance, 1e-300))
        found = {"log_bf10": many_log_bfs(spec.test, n, y1, y2), "statistic": z}
        yield found | {"p": _p(spec, z, np.inf), "y1": y1, "y2": y2}


def _p(spec: TestSpec, t: Floats, df: float) -> Floats:
    """On the side that the Bayes factor tests."""
    side = SIDES[spec.test.alternative]
    return stdtr(df, -side * t) if side else 2 * stdtr(df, -np.abs(t))


_FOLLOW: dict[str, Callable[[TestSpec, Floats, Iterator[_Increment]], Iterator[_Look]]] = {
    "t_between": _t_test,
    "t_paired": _t_test,
    "correlation": _correlation,
    "ab": _ab_test,
}
