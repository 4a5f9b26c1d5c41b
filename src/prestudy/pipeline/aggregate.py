"""The job that turns the manifest's blocks into tables, one cell at a time."""

from collections import Counter
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from prestudy.errors import RunError
from prestudy.pipeline.manifest import ListedCell, Manifest
from prestudy.store.blocks import block_schema
from prestudy.store.files import atomically, read_json, write_json
from prestudy.store.folder import ResultsFolder
from prestudy.store.provenance import provenance
from prestudy.store.tables import write_table
from prestudy.summaries import power
from prestudy.summaries.estimates import CellEstimates
from prestudy.summaries.precision import recovery_rows, width_rows

MAX_FAILED_SHARE = 0.1


def aggregate(folder: ResultsFolder) -> None:
    manifest = Manifest.read(folder)
    rows: dict[str, list[dict[str, Any]]] = {"power": [], "width": [], "recovery": []}
    axis_fields = [(axis, pa.array(values).type) for axis, values in manifest.axes.items()]
    own_fields = [field for field in block_schema() if field.name != "quantiles"]
    schema = pa.schema([*axis_fields, *own_fields], block_schema().metadata)
    estimates = folder.path / "estimates.parquet"
    with atomically(estimates) as unfinished, pq.ParquetWriter(unfinished, schema) as writer:
        for listed in manifest.cells:
            table = folder.blocks(listed.key).read(
                manifest.reps, power.needs_quantiles(listed.goals)
            )
            cell = CellEstimates(table, manifest.reps)
            _check_failures(folder, listed, cell)
            for name, summary in _summaries(listed, cell).items():
                rows[name] += [listed.coordinates | row for row in summary]
            axes = [pa.repeat(value, len(table)) for value in listed.coordinates.values()]
            writer.write_table(
                pa.table([*axes, *(table[f.name] for f in own_fields)], schema=schema)
            )

    for name, listed_rows in rows.items():
        no_goals = pd.DataFrame(columns=[*manifest.axes, *power.COLUMNS])
        write_table(
            folder.path / f"{name}.csv", pd.DataFrame(listed_rows) if listed_rows else no_goals
        )
    write_json(folder.path / "provenance.json", _provenance(folder, manifest))
    made = [estimates, folder.path / "provenance.json", *(folder.path / f"{n}.csv" for n in rows)]
    folder.record("tables", manifest.tables_fingerprint(), made)


def _summaries(listed: ListedCell, cell: CellEstimates) -> dict[str, list[dict[str, Any]]]:
    goals = power.power_rows(cell, listed.goals)
    return {"power": goals, "width": width_rows(cell), "recovery": recovery_rows(cell)}


def _check_failures(folder: ResultsFolder, listed: ListedCell, cell: CellEstimates) -> None:
    if cell.failed.mean() <= MAX_FAILED_SHARE:
        return
    # An earlier study's results must not pass for this one's.
    folder.record("tables", "", [])
    folder.record("figures", "", [])
    reason, count = Counter(cell.by_replication("reason")[cell.failed]).most_common(1)[0]
    where = f" at {listed.label}" if listed.label else ""
    raise RunError(
        f"{cell.failed.sum()} of {cell.reps} fits failed{where}, more than the "
        f"{MAX_FAILED_SHARE:.0%} that a power estimate can bear. All fits are stored. "
        f"The commonest cause, {count} times: {reason}"
    )


def _provenance(folder: ResultsFolder, manifest: Manifest) -> dict[str, Any]:
    cells = []
    for listed in manifest.cells:
        blocks = folder.blocks(listed.key)
        spec = read_json(blocks.folder / "spec.json")["spec"]
        used = [file.name for file in blocks.used_files(manifest.reps)[1:]]
        cells.append(listed.described() | {"spec": spec, "blocks": used})
    return provenance({"name": manifest.name, "reps": manifest.reps, "axes": manifest.axes}, cells)
