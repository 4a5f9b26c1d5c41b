"""Simulate and fit some of an archive's replications again, and compare."""

import math
import random
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from prestudy.engines.record import PROBABILITIES
from prestudy.pipeline.replicate import replicate
from prestudy.pipeline.setup import set_up
from prestudy.store.archive import Archive
from prestudy.study.evidence import read_spec
from prestudy.study.spec import Spec
from prestudy.study.study import cell_label

# Of Monte Carlo error, which a sound comparison passes all but once in a million times.
_LIMIT = 5
# The `ml` engine has no such error, only its optimiser's tolerance.
_ML_TOLERANCE = 0.02


def rerun(archive: Archive, count: int) -> Iterator[tuple[str, list[str]]]:
    """Each chosen replication's label, and how it differs from the archive's."""
    results = archive.index()["results"]
    provenance = archive.json(f"{results}/provenance.json")
    cells = provenance["cells"]
    ends = np.cumsum([cell.get("reps", provenance["study"]["reps"]) for cell in cells])
    for position in sorted(random.Random(0).sample(range(ends[-1]), min(count, ends[-1]))):
        at = int(np.searchsorted(ends, position, side="right"))
        rep, spec = position + 1 - int(ends[at - 1] if at else 0), read_spec(cells[at]["spec"])
        place = cells[at]["coordinates"] | {"rep": rep}
        filters = [(column, "==", value) for column, value in place.items()]
        name = "estimates" if isinstance(spec, Spec) else "trajectories"
        with archive.file(f"{results}/{name}.parquet") as file:
            stored = pq.read_table(file, filters=filters, use_threads=False).to_pylist()
        if isinstance(spec, Spec):
            set_up(spec.fit)
        compare = differences if isinstance(spec, Spec) else _trajectory_differences
        yield cell_label(place), compare(stored, replicate(spec, [rep]).to_pylist())


def _trajectory_differences(stored: list[dict[str, Any]], again: list[dict[str, Any]]) -> list[str]:
    if [row["n"] for row in stored] != [row["n"] for row in again]:
        return ["the looks differ"]
    return [
        f"n={old['n']}: {column} was {old[column]:.4g}, and is now {new[column]:.4g}"
        for old, new in zip(stored, again, strict=True)
        for column in ("true_effect", "statistic", "log_bf10")
        if not math.isclose(old[column], new[column], rel_tol=1e-5, abs_tol=2e-3)
    ][:3]


def differences(stored: list[dict[str, Any]], again: list[dict[str, Any]]) -> list[str]:
    stored, again = (sorted(rows, key=itemgetter("parameter")) for rows in (stored, again))
    if [row["parameter"] for row in stored] != [row["parameter"] for row in again]:
        return ["the parameters differ"]
    if stored[0]["data_digest"] != again[0]["data_digest"]:
        return ["the data set differs"]
    failed = [rows[0]["status"] == "failed" for rows in (stored, again)]
    if any(failed):
        return [] if all(failed) else ["only one of the two fits failed"]
    return [
        f"{old['parameter']}: {column} was {old[column]:.4g}, and is now {new[column]:.4g}"
        for old, new in zip(stored, again, strict=True)
        for column in (_beyond_tolerance if old["engine"] == "ml" else _beyond_error)(old, new)
    ]


def _beyond_tolerance(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """An estimate without a standard error is held to its own size."""
    scale = old["se"] if old["se"] > 0 else max(abs(old["estimate"]), abs(new["estimate"]))
    return [
        column
        for column in ("estimate", "se", "lower", "upper")
        if abs(old[column] - new[column]) > _ML_TOLERANCE * scale
    ]


def _beyond_error(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Quantiles are compared by their rank in the new posterior, whose error needs no shape."""
    sizes = (min(row["ess_bulk"], row["ess_tail"]) for row in (old, new))
    error = _LIMIT * math.sqrt(sum(1 / size for size in sizes))
    beyond = ["estimate"] * (
        abs(old["estimate"] - new["estimate"]) > error * max(old["se"], new["se"])
    )
    for column, probability in (("lower", 0.025), ("median", 0.5), ("upper", 0.975)):
        rank = np.interp(old[column], new["quantiles"], PROBABILITIES)
        # On this scale a share's error is the same in the tails as in the middle.
        if 2 * abs(math.asin(math.sqrt(rank)) - math.asin(math.sqrt(probability))) > error:
            beyond.append(column)
    return beyond
