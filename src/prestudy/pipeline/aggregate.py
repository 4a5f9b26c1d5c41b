"""The job that turns the manifest's blocks into tables, one cell at a time."""

from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prestudy.errors import RunError
from prestudy.pipeline.auditing import audited
from prestudy.pipeline.manifest import ListedCell, Manifest
from prestudy.store.estimates import SCHEMA
from prestudy.store.files import atomically, read_json, write_json
from prestudy.store.folder import ResultsFolder
from prestudy.store.provenance import provenance
from prestudy.store.tables import write_table
from prestudy.summaries import power
from prestudy.summaries.audit import Audit, clear_differences
from prestudy.summaries.estimates import CellEstimates
from prestudy.summaries.precision import recovery_rows, width_rows

MAX_FAILED_SHARE = 0.1


def aggregate(folder: ResultsFolder) -> None:
    manifest = Manifest.read(folder)
    rows: dict[str, list[dict[str, Any]]] = {"power": [], "width": [], "recovery": []}
    axis_fields = [(axis, pa.array(values).type) for axis, values in manifest.axes.items()]
    own_fields = [field for field in SCHEMA if field.name != "quantiles"]
    schema = pa.schema([*axis_fields, *own_fields], SCHEMA.metadata)
    estimates, audit, seen = folder.path / "estimates.parquet", Audit(), set()
    with atomically(estimates) as unfinished, pq.ParquetWriter(unfinished, schema) as writer:
        for listed in manifest.cells:
            table = folder.blocks(listed.key).read(
                manifest.reps, power.needs_quantiles(listed.goals)
            )
            cell = CellEstimates(table, manifest.reps)
            _check_failures(folder, listed, cell)
            for name, summary in _summaries(listed, cell).items():
                rows[name] += [listed.coordinates | row for row in summary]
            if listed.audit and listed.key not in seen:
                _add_to_audit(audit, folder, listed, listed.audit.key, cell)
            seen.add(listed.key)
            axes = [pa.repeat(value, len(table)) for value in listed.coordinates.values()]
            writer.write_table(
                pa.table([*axes, *(table[f.name] for f in own_fields)], schema=schema)
            )
        if audit_rows := audit.rows():
            rows["audit"] = audit_rows
            _check_audit(folder, audit_rows)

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


def _add_to_audit(
    audit: Audit, folder: ResultsFolder, listed: ListedCell, key: str, cell: CellEstimates
) -> None:
    audit.count(cell)
    if reps := audited(folder, listed, cell.reps):
        exact = folder.blocks(key).read_some(reps, power.needs_quantiles(listed.goals))
        fast = cell.table.filter(pc.field("rep").isin(reps))
        audit.compare(CellEstimates(fast, len(reps)), CellEstimates(exact, len(reps)), listed.goals)


def _check_audit(folder: ResultsFolder, rows: list[dict[str, Any]]) -> None:
    if differences := clear_differences(rows):
        write_table(folder.path / "audit.csv", pd.DataFrame(rows))
        _give_up(
            folder,
            f"the laplace engine failed its audit against stan: {'; '.join(differences)}. "
            f"See {folder.path / 'audit.csv'}, and run this study with --set fit.engine=stan",
            [folder.path / "audit.csv"],
        )


def _check_failures(folder: ResultsFolder, listed: ListedCell, cell: CellEstimates) -> None:
    if cell.failed.mean() <= MAX_FAILED_SHARE:
        return
    reason, count = Counter(cell.by_replication("reason")[cell.failed]).most_common(1)[0]
    where = f" at {listed.label}" if listed.label else ""
    _give_up(
        folder,
        f"{cell.failed.sum()} of {cell.reps} fits failed{where}, more than the "
        f"{MAX_FAILED_SHARE:.0%} that a power estimate can bear. All fits are stored. "
        f"The commonest cause, {count} times: {reason}",
        [],
    )


def _give_up(folder: ResultsFolder, message: str, kept: list[Path]) -> NoReturn:
    # An earlier study's results must not pass for this one's.
    folder.record("tables", "", kept)
    folder.record("figures", "", [])
    raise RunError(message)


def _provenance(folder: ResultsFolder, manifest: Manifest) -> dict[str, Any]:
    cells = []
    for listed in manifest.cells:
        blocks = folder.blocks(listed.key)
        spec = read_json(blocks.folder / "spec.json")["spec"]
        used = [file.name for file in blocks.used_files(manifest.reps)[1:]]
        cells.append(listed.described() | {"spec": spec, "blocks": used})
    return provenance({"name": manifest.name, "reps": manifest.reps, "axes": manifest.axes}, cells)
