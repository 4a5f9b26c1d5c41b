"""Simulate and fit some of an archive's replications again, and compare."""

import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from prestudy.engines.setup import set_up
from prestudy.runner.replicate import replicate
from prestudy.store.agreement import OTHER_DATA, differences, trajectory_differences
from prestudy.store.archive import Archive
from prestudy.store.methods import Change, changes_since
from prestudy.study.evidence import read_spec
from prestudy.study.study import cell_label


class Rerun(NamedTuple):
    label: str
    # From the archive's replication: those that are faults, and the changes that explain the rest.
    differences: list[str]
    on_purpose: list[Change]
    # To the engine, which may or may not be why estimates differ.
    engine_changes: list[Change]


def rerun(archive: Archive, count: int) -> Iterator[Rerun]:
    results = archive.index()["results"]
    provenance = archive.json(f"{results}/provenance.json")
    cells = provenance["cells"]
    ends = np.cumsum([cell.get("reps", provenance["study"]["reps"]) for cell in cells])
    for position in sorted(random.Random(0).sample(range(ends[-1]), min(count, ends[-1]))):
        at = int(np.searchsorted(ends, position, side="right"))
        rep, spec = position + 1 - int(ends[at - 1] if at else 0), read_spec(cells[at]["spec"])
        place = cells[at]["coordinates"] | {"rep": rep}
        filters = [(column, "==", value) for column, value in place.items()]
        name, compare = "trajectories", trajectory_differences
        if spec.fit:
            name, compare = "estimates", differences
            set_up(spec.fit, spec.fitted.family)
        with archive.file(f"{results}/{name}.parquet") as file:
            stored = pq.read_table(file, filters=filters, use_threads=False).to_pylist()
        found = compare(stored, replicate(spec, [rep]).to_pylist())
        software = archive.json(f"{results}/blocks/{cells[at]['key']}/spec.json")["software"]
        yield _explained(cell_label(place), found, changes_since(software, spec))


def _explained(label: str, found: list[str], changes: list[Change]) -> Rerun:
    on_purpose = [change for change in changes if any(_explains(change, one) for one in found)]
    left = [one for one in found if not any(_explains(change, one) for change in changes)]
    return Rerun(label, left, on_purpose, [c for c in changes if c.method != "simulation"])


def _explains(change: Change, difference: str) -> bool:
    if change.moves == "data":
        return difference == OTHER_DATA
    return change.moves == "truth" and ": truth was " in difference
