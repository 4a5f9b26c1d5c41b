"""The fixed effects' covariance in a block, and the estimands that are worked out from it.

Each fixed effect's row has its estimate with its row of `Coefficients.root`, and its row of each
matrix in `changes`. Unlike the column `estimate`, this one may be infinite, as a threshold can be.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from prestudy.arrays import Floats, Integers
from prestudy.engines.record import Coefficients, Fit
from prestudy.model.parameters import FIXED_CLASSES
from prestudy.store.estimates import as_columns
from prestudy.study.spec import Spec

COLUMNS = ("estimate_and_root", "covariance_changes")


@np.errstate(invalid="ignore")
def with_covariance(table: pa.Table, kinds: Mapping[str, str], fits: Sequence[Fit]) -> pa.Table:
    """The lists are empty in a failed fit's rows, and in all but the fixed effects'."""
    fixed = _fixed_rows(kinds)
    is_filled = np.zeros((len(fits), len(table) // len(fits)), dtype=bool)
    is_filled[:, fixed] = [[fit.coefficients is not None] for fit in fits]
    parts: tuple[Floats, Floats] = (np.empty(0), np.empty(0))
    if sound := [fit.coefficients for fit in fits if fit.coefficients]:
        stacked = Coefficients._make(map(np.array, zip(*sound, strict=True)))
        estimates = stacked.values[:, fixed, :1]
        root = np.where(np.isinf(estimates), 0, stacked.root[:, fixed])
        parts = (np.dstack([estimates, root]), stacked.changes.swapaxes(1, 2))
    filled = np.append(0, is_filled.cumsum())
    for column, numbers in zip(COLUMNS, parts, strict=True):
        starts = filled * (numbers.size // max(filled[-1], 1))
        table = table.append_column(column, pa.ListArray.from_arrays(starts, numbers.ravel()))
    return table


@np.errstate(all="ignore")
def with_derived_estimands(table: pa.Table, spec: Spec) -> pa.Table:
    """From a table with the covariance, one with a row for each of the spec's names."""
    from prestudy.inference.wald import wald

    if not (derived := spec.derived_estimands):
        return table
    kinds, stored = spec.parameters, table["parameter"].unique().to_pylist()
    rows = np.arange(len(table)).reshape(-1, len(stored))
    found = wald(_coefficients(table, rows, kinds), kinds, derived, list(derived), {})
    true_values = dict(zip(kinds, table["truth"].to_numpy()[rows].T, strict=False))
    truth = np.stack([estimand(true_values) for estimand in derived.values()], axis=1)
    columns = as_columns(list(derived), replace(found, numbers={"truth": truth, **found.numbers}))
    table = table.drop_columns(list(COLUMNS))
    # All else is as in any of the replication's rows.
    like = table.take(rows[:, 0].repeat(len(derived)))
    added = pa.table({c: columns.get(c, like[c]) for c in like.column_names}, schema=like.schema)

    new_rows = len(table) + np.arange(len(added)).reshape(len(rows), -1)
    places = dict(zip([*stored, *derived], [*rows.T, *new_rows.T], strict=True))
    order = np.stack([places[name] for name in [*kinds, *spec.estimands]], axis=1)
    return pa.concat_tables([table, added]).take(order.ravel())


def _coefficients(table: pa.Table, rows: Integers, kinds: Mapping[str, str]) -> Coefficients:
    """`rows` is (replications, names). All that is not stored is NaN."""
    fixed = _fixed_rows(kinds)
    first, changes = (_padded(table[c].take(rows[:, fixed].ravel())) for c in COLUMNS)
    values = np.full((len(rows), len(kinds), 1 + len(kinds)), np.nan)
    if first.size:
        values[:, fixed] = first.reshape(len(rows), len(fixed), -1)
    changes = changes.reshape(len(rows), len(fixed), -1, len(fixed)).swapaxes(1, 2).copy()
    return Coefficients.from_root(values[..., 0], values[..., 1:], changes)


def _fixed_rows(kinds: Mapping[str, str]) -> list[int]:
    return [row for row, kind in enumerate(kinds.values()) if kind in FIXED_CLASSES]


def _padded(column: pa.ChunkedArray) -> Floats:
    """Its lists as rows of one length, with NaN for those that are empty."""
    lists = column.combine_chunks()
    lengths = lists.value_lengths().to_numpy()
    padded = np.full((len(lists), lengths.max()), np.nan)
    padded[lengths > 0] = lists.flatten().to_numpy().reshape(padded[lengths > 0].shape)
    return padded
