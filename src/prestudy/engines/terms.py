"""A response as the terms of the core's likelihood. The fast paths are declared here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats, Integers, sum_by
from prestudy.engines.arrangement import joined, new_unknowns, some_entries
from prestudy.engines.kernels import kernel_address
from prestudy.engines.structure import Structure
from prestudy.families import special
from prestudy.families.family import Family
from prestudy.families.links import ChanceLink
from prestudy.model.model import Layout
from prestudy.model.priors import MAD_TO_SD
from prestudy.numerics import records
from prestudy.numerics.general import FAR
from prestudy.numerics.newton import Expansion, expand_at
from prestudy.numerics.records import Entries, Likelihood, Strata

_MOST_MADS = 20
_NONE, _NO_FREQUENCIES = np.empty(0), np.empty((2, 0))


@dataclass(frozen=True)
class Terms:
    structure: Structure
    strata: Strata
    entries: Entries
    likelihood: Likelihood
    # For each term: one of its rows, and the threshold, if any, that is among its entries.
    row: Integers
    threshold: Integers | None
    # Rough fixed effects, from which the core measures them: that keeps its sums of squares small.
    origin: Floats
    # The residuals' SD about those, if the family has a scale; else 1.
    noise: float

    @property
    def family(self) -> Family:
        return self.structure.layout.model.family

    @property
    def below_thresholds(self) -> Floats:
        """The share of an ordinal response below each threshold, never 0 or 1."""
        smoothed = self.likelihood.frequencies[records.FREQUENCY] + 0.5
        return np.cumsum(smoothed)[:-1] / smoothed.sum()

    @cached_property
    def first_auxiliary(self) -> Floats:
        """The auxiliary values, as `Likelihood` has them, before anything is estimated."""
        family = self.family
        if family.is_ordinal:
            return family.link.apply(self.below_thresholds)
        return np.array(
            [k.start * self.noise if k.is_scale else k.start - k.lower for k in family.parameters]
        )

    def as_auxiliary(self, values: Floats) -> Floats:
        """From the thresholds, which may be infinite, or the family's parameters."""
        if self.family.is_ordinal:
            return values.clip(-FAR, FAR)
        return values - [kind.lower for kind in self.family.parameters]

    def first_curvatures(self) -> Floats:
        return self.row_curvatures(self.likelihood.offset, self.first_auxiliary)

    def row_curvatures(self, eta: Floats, auxiliary: Floats) -> Floats:
        """At each term's linear predictor."""
        if self.family.is_normal:
            return np.full(len(self.structure.fixed), auxiliary[0] ** -2)
        x = new_unknowns(self.strata)
        x[self.structure.thresholds_in_x] = auxiliary[: self.structure.n_threshold_columns]
        return self.by_row(self.expand(x, auxiliary, eta).curvatures)

    def expand(self, x: Floats, auxiliary: Floats, offset: Floats) -> Expansion:
        return expand_at(self.entries, self.likelihood._replace(offset=offset), auxiliary, x)

    def by_row(self, per_term: Floats) -> Floats:
        """Of rows that share their terms, one has the sum."""
        return sum_by(self.row, per_term, len(self.structure.fixed))


class _Merged(NamedTuple):
    """The terms, as in `Likelihood`."""

    response: Floats
    count: Floats  # type: ignore[assignment]
    # Which of the distinct rows each term has; None for each of them in turn.
    distinct: Integers | None = None
    threshold: Integers | None = None
    frequencies: Floats = _NO_FREQUENCIES
    trials: Floats = _NONE


def _sums(layout: Layout, pattern: Integers, response: Floats) -> _Merged:
    return _Merged(sum_by(pattern, response), sum_by(pattern, layout.trials))


def _normal(layout: Layout, pattern: Integers, residuals: Floats) -> _Merged:
    count = np.array([[0.0], [len(residuals)]])
    return _Merged(sum_by(pattern, residuals), sum_by(pattern, layout.trials), frequencies=count)


def _negbinomial(layout: Layout, pattern: Integers, response: Floats) -> _Merged:
    frequencies = np.array(np.unique(response[response > 0], return_counts=True), dtype=float)
    return _sums(layout, pattern, response)._replace(frequencies=frequencies)


def _cumulative(layout: Layout, pattern: Integers, response: Floats) -> _Merged:
    """A row is a failure at the threshold above its category, and a success at the one below."""
    category, n_threshold_columns = response.astype(np.int64) - 1, layout.model.categories - 1
    above = (pattern * n_threshold_columns + category)[category < n_threshold_columns]
    below = (pattern * n_threshold_columns + category - 1)[category > 0]
    found, merged = np.unique(np.concatenate([above, below]), return_inverse=True)
    successes = np.bincount(merged[len(above) :], minlength=len(found)).astype(float)
    return _Merged(
        successes,
        np.bincount(merged).astype(float),
        found // n_threshold_columns,
        found % n_threshold_columns,
    )


def _general(layout: Layout, pattern: Integers, response: Floats) -> _Merged:
    """Only whole responses are merged. They come in order, so that a kernel's constants recur."""
    if not layout.model.family.is_whole:
        # Copies, since numba would compile the core again for pandas' read-only arrays.
        counts = np.ones(len(response))
        return _Merged(response.copy(), counts, pattern, trials=layout.trials.copy())
    keys = np.array([pattern, response, layout.trials])
    keys = keys.take(np.lexsort(keys), axis=1)
    starts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
    distinct, response, trials = keys.take(starts, axis=1)
    count = np.diff(starts, append=len(pattern)).astype(float)
    return _Merged(response, count, distinct.astype(np.int64), trials=trials)


def _log_factorials(counts: Floats) -> float:
    """Their sum. Small counts recur, and log gamma would take a tenth of a large fit."""
    if counts.max() >= len(counts):
        return special.gammaln(counts + 1).sum()
    frequencies = np.bincount(counts.astype(np.int64))
    return frequencies @ special.gammaln(np.arange(1, len(frequencies) + 1))


def _log_ways(successes: Floats, trials: Floats) -> float:
    if trials.max() == 1:
        return 0.0
    ways = _log_factorials(trials) - _log_factorials(successes)
    return ways - _log_factorials(trials - successes)


def _log_inverse_factorial(counts: Floats, _: Floats) -> float:
    return -_log_factorials(counts)


class Path(NamedTuple):
    form: int
    # Of (layout, each row's distinct row, response).
    merge: Callable[[Layout, Integers, Floats], _Merged]
    # What the core leaves out of the log likelihood, from (response, trials).
    left_out: Callable[[Floats, Floats], float] = lambda *_: 0.0


PATHS: dict[str | None, Path] = {
    "normal": Path(records.NORMAL, _normal),
    "logistic": Path(records.LOGISTIC, _sums, _log_ways),
    "poisson": Path(records.POISSON, _sums, _log_inverse_factorial),
    "negbinomial": Path(records.NEGBINOMIAL, _negbinomial, _log_inverse_factorial),
    "cumulative": Path(records.CUMULATIVE, _cumulative),
    None: Path(records.GENERAL, _general),
}


def make_terms(structure: Structure, response: Floats) -> Terms:
    layout, family = structure.layout, structure.layout.model.family
    path, (pattern, row) = PATHS[family.fast_path], structure.distinct
    origin, offset = np.zeros(structure.n_fixed), layout.matrices.offset
    squares, noise = 0.0, 1.0
    if not isinstance(family.link, ChanceLink):
        smoothed = family.on_link_scale(response + 0.5 if family.is_whole else response)
        targets = smoothed - offset
        tamed = _winsorised(targets) if family.has_outliers else targets
        origin = structure.least_squares @ tamed
        offset = offset + structure.fixed @ origin
    if family.is_normal:
        response, offset = smoothed - offset, np.zeros(len(offset))
        squares = float(response @ response)
        noise = (squares / len(response)) ** 0.5 or 1.0
    elif family.has_scale:
        distances = np.abs(smoothed - offset)
        noise = float(MAD_TO_SD * np.median(distances) or distances.mean()) or 1.0

    merged, entries = path.merge(layout, pattern, response), structure.entries
    if merged.distinct is not None:
        entries, row = some_entries(entries, merged.distinct), row[merged.distinct]
    if merged.threshold is not None:
        entries = _with_thresholds(structure, entries, merged.threshold)
    frequencies = merged.frequencies
    if family.is_ordinal:
        counts = np.bincount(response.astype(np.int64) - 1, minlength=layout.model.categories)
        frequencies = np.array([np.arange(1.0, len(counts) + 1), counts])
    likelihood = Likelihood(
        form=path.form,
        offset=offset[row],
        response=merged.response,
        count=merged.count,
        frequencies=frequencies,
        squares=squares,
        is_ordinal=family.is_ordinal,
        has_scale=family.has_scale,
        kernel=0 if family.fast_path else kernel_address(family),
        trials=merged.trials,
    )
    return Terms(
        structure, structure.strata, entries, likelihood, row, merged.threshold, origin, noise
    )


def _winsorised(values: Floats) -> Floats:
    """One gross outlier would put the origin, and so the first sigma, far from all other rows."""
    median = np.median(values)
    reach = _MOST_MADS * np.median(np.abs(values - median)) or np.inf
    return values.clip(median - reach, median + reach)


def _with_thresholds(structure: Structure, entries: Entries, threshold: Integers) -> Entries:
    strata, column = structure.strata, structure.n_fixed + threshold[:, None]
    return entries._replace(
        values=joined(entries.values, np.array([-1.0])),
        positions=joined(entries.positions, strata.fixed_start + column),
        unknowns=joined(entries.unknowns, strata.n_effects + column),
    )
