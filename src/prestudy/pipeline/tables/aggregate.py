"""The job that turns the manifest's blocks into tables, one cell at a time."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from prestudy.errors import RunError
from prestudy.files import atomically, write_json
from prestudy.pipeline.auditing import compare_refits
from prestudy.pipeline.manifest import ListedCell, Manifest
from prestudy.pipeline.tables.answers import Answers
from prestudy.pipeline.tables.sequences import Sequences
from prestudy.store.blocks import FORMAT_METADATA
from prestudy.store.folder import ResultsFolder
from prestudy.store.provenance import provenance
from prestudy.store.tables import write_table
from prestudy.study.spec import Spec
from prestudy.study.study import Coordinate
from prestudy.summaries import power
from prestudy.summaries.audit import Audit, clear_differences
from prestudy.summaries.estimates import CellEstimates
from prestudy.summaries.precision import recovery_rows, width_rows

MAX_FAILED_SHARE = 0.1

_Rows = dict[str, list[dict[str, Any]]]


def aggregate(folder: ResultsFolder) -> None:
    manifest = Manifest.read(folder)
    with ExitStack() as stack:
        files = _Files(folder, manifest, stack)
        rows = _summarize(folder, manifest, files)
    made = [*files.paths, folder.path / "provenance.json"]
    write_json(made[-1], _provenance(folder, manifest))
    for name, own in rows.items():
        columns = power.COLUMNS if name == "power" else ["plan"]
        table = pd.DataFrame(own) if own else pd.DataFrame(columns=[*manifest.axes, *columns])
        # An axis that one answer solves for is missing from its row.
        table = table[sorted(table, key=[*manifest.axes, *table].index)]
        made.append(folder.path / f"{name}.csv")
        write_table(made[-1], table)
    folder.record("tables", manifest.tables_fingerprint(), made)


class _Files:
    """The Parquet tables, which grow by a cell at a time and appear only when whole."""

    def __init__(self, folder: ResultsFolder, manifest: Manifest, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._types = {axis: pa.array(values).type for axis, values in manifest.axes.items()}
        self._writers: dict[str, pq.ParquetWriter] = {}
        self.paths: list[Path] = []

    def add(self, name: str, place: dict[str, Coordinate], table: pa.Table) -> None:
        axes = {a: pa.repeat(pa.scalar(v, self._types[a]), len(table)) for a, v in place.items()}
        own = {column: table[column] for column in table.column_names if column != "quantiles"}
        table = pa.table(axes | own, metadata=FORMAT_METADATA)
        if name not in self._writers:
            self.paths.append(self._folder.path / f"{name}.parquet")
            unfinished = self._stack.enter_context(atomically(self.paths[-1]))
            repeating = [
                field.name
                for field in table.schema
                if field.type != pa.float64() or field.name in place
            ]
            writer = pq.ParquetWriter(unfinished, table.schema, use_dictionary=repeating)
            self._writers[name] = self._stack.enter_context(writer)
        self._writers[name].write_table(table)


def _summarize(folder: ResultsFolder, manifest: Manifest, files: _Files) -> _Rows:
    rows: _Rows = defaultdict(list)
    audit, answers, sequences, seen = Audit(), Answers(manifest), Sequences(manifest), set()
    for listed in manifest.cells:
        blocks, monitoring = folder.blocks(listed.key), listed.monitoring
        table = blocks.read(listed.reps, power.needs_quantiles(listed.goals))
        if monitoring and not monitoring.parameter:
            files.add("trajectories", listed.place, sequences.add(listed.place, monitoring, table))
            continue
        cell = CellEstimates(table, listed.reps)
        _check_failures(folder, listed, cell)
        files.add("estimates", listed.coordinates, table)
        for name, summary in _summaries(listed, cell).items():
            rows[name] += [listed.coordinates | row for row in summary]
        answers.add(listed, Spec.model_validate(blocks.described()["spec"]), cell)
        if monitoring and (whole := sequences.add_look(listed, monitoring, cell)):
            files.add("trajectories", listed.place, whole)
        if listed.audit and listed.key not in seen:
            audit.count(cell)
            compare_refits(audit, folder, listed)
        seen.add(listed.key)

    if audit_rows := audit.rows():
        rows["audit"] = audit_rows
        _check_audit(folder, audit_rows)
    if manifest.is_bayes_factor_design:
        rows["evidence"] = sequences.evidence
    if manifest.solve:
        rows["solved"] = answers.rows() + sequences.solved()
    return rows


def _summaries(listed: ListedCell, cell: CellEstimates) -> _Rows:
    goals = power.power_rows(cell, listed.goals)
    return {"power": goals, "width": width_rows(cell), "recovery": recovery_rows(cell)}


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
        used = [file.name for file in blocks.used_files(listed.reps)[1:]]
        cells.append(listed.described() | {"spec": blocks.described()["spec"], "blocks": used})
    return provenance({"name": manifest.name, "reps": manifest.reps, "axes": manifest.axes}, cells)
