"""Simulate and fit some of an archive's replications again, and compare."""

import random
from collections.abc import Iterator

import numpy as np
import pyarrow.parquet as pq

from prestudy.engines.setup import set_up
from prestudy.runner.replicate import replicate
from prestudy.store.agreement import differences, trajectory_differences
from prestudy.store.archive import Archive
from prestudy.study.evidence import read_spec
from prestudy.study.study import cell_label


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
        name, compare = "trajectories", trajectory_differences
        if spec.fit:
            name, compare = "estimates", differences
            set_up(spec.fit, spec.fitted.family)
        with archive.file(f"{results}/{name}.parquet") as file:
            stored = pq.read_table(file, filters=filters, use_threads=False).to_pylist()
        yield cell_label(place), compare(stored, replicate(spec, [rep]).to_pylist())
