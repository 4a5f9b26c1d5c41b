"""What is kept of each fit: enough to decide any goal later, without the draws."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
import pyarrow as pa

from prestudy.arrays import Floats
from prestudy.inference.estimates import NAMED_QUANTILES, PROBABILITIES, Estimates, Result
from prestudy.model.matrices import Table, is_factor
from prestudy.store.format import FORMAT_METADATA

_NUMBERS = (
    "estimate",
    "se",
    "median",
    "lower",
    "upper",
    "test_df",
    "p_value",
    "rhat",
    "ess_bulk",
    "ess_tail",
    "log_bf10",
    "log_bf10_mcse",
    "log_below_0",
    "log_above_0",
)
# So that a grid's axes may have the short names.
_RENAMED = {"df": "test_df", "p": "p_value"}
# The same in all of a replication's rows.
_OF_FIT = {
    "divergences": pa.int32(),
    "singular": pa.bool_(),
    **dict.fromkeys(("engine", "status", "reason"), pa.string()),
}
SCHEMA = pa.schema(
    {"rep": pa.int32(), "parameter": pa.string()}
    | dict.fromkeys(("truth", *_NUMBERS), pa.float64())
    | _OF_FIT
    | {"data_digest": pa.string(), "quantiles": pa.list_(pa.float64())},
    metadata=FORMAT_METADATA,
)
# Quantiles keep this many bits of the interquartile range; the zeros that follow compress away.
_QUANTILE_BITS = 15


@dataclass(frozen=True)
class Outcome:
    rep: int
    data_digest: str
    # In the order of the fit's estimates.
    truth: Sequence[float]
    fit: Result


def tabulate(names: Sequence[str], outcomes: Sequence[Outcome]) -> pa.Table:
    """A row for each replication and name, also where the fit failed."""
    shape = (len(outcomes), len(names))
    numbers = {column: np.full(shape, np.nan) for column in _NUMBERS}
    quantiles = np.full((*shape, len(PROBABILITIES)), np.nan)
    for at, outcome in enumerate(outcomes):
        if estimates := outcome.fit.estimates:
            quantiles[at] = estimates.quantiles
            for column, values in estimates.numbers.items():
                numbers[_RENAMED.get(column, column)][at] = values
    numbers["truth"] = np.array([outcome.truth for outcome in outcomes], dtype=float)

    shared = {column: [getattr(outcome.fit, column) for outcome in outcomes] for column in _OF_FIT}
    shared |= {name: [getattr(o, name) for o in outcomes] for name in ("rep", "data_digest")}
    replication = np.arange(len(outcomes)).repeat(len(names))
    columns = {c: pa.array(v, SCHEMA.field(c).type).take(replication) for c, v in shared.items()}
    return pa.table(columns | as_columns(names, Estimates(numbers, quantiles)), schema=SCHEMA)


def as_columns(names: Sequence[str], estimates: Estimates) -> dict[str, Any]:
    """Of several replications' estimates, which are along a first axis."""
    quantiles = estimates.quantiles
    starts = np.arange(0, quantiles.size + 1, len(PROBABILITIES))
    numbers = {**estimates.numbers} | {c: quantiles[..., at] for c, at in NAMED_QUANTILES.items()}
    return {
        "parameter": pa.array(names).take(np.tile(np.arange(len(names)), len(quantiles))),
        "quantiles": pa.ListArray.from_arrays(starts, _shortened(quantiles).ravel()),
        **{_RENAMED.get(column, column): values.ravel() for column, values in numbers.items()},
    }


def _shortened(quantiles: Floats) -> Floats:
    lower, upper = np.searchsorted(PROBABILITIES, [0.25, 0.75])
    exponents = np.frexp(quantiles[..., upper] - quantiles[..., lower])[1]
    steps = np.ldexp(1.0, exponents - _QUANTILE_BITS)[..., None]
    return np.where(
        quantiles[..., [upper]] > quantiles[..., [lower]],
        np.rint(quantiles / steps) * steps,
        quantiles,
    )


class DataDigests:
    """Of a batch's data sets, to 24 bits of each number: CPUs round the last of its 53 differently.

    Leading columns that are the very same as last time are not read again.
    """

    def __init__(self) -> None:
        self._read: list[tuple[Any, Any]] = []

    def __call__(self, batch: Table) -> list[str]:
        digests = [hashlib.blake2b(digest_size=8)]
        for at, column in enumerate(batch.values()):
            if at < len(self._read) and self._read[at][0] is column:
                digests = self._read[at][1]
                continue
            fraction, exponent = np.frexp(
                np.asarray(column.codes if is_factor(column) else column, float)
            )
            rounded = np.ldexp(np.rint(fraction * 2**24), exponent) + 0.0
            sets = np.atleast_2d(rounded.astype("<f8", copy=False))
            count = max(len(digests), len(sets))
            digests = [digest.copy() for digest in islice(cycle(digests), count)]
            for digest, values in zip(digests, cycle(sets)):
                digest.update(values)
            self._read[at:] = [(column, digests)]
        return [digest.hexdigest() for digest in digests]
