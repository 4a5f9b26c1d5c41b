"""The job that turns the manifest's blocks into tables, one cell at a time."""

from collections import defaultdict
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from prestudy.errors import RunError
from prestudy.files import atomically, write_json
from prestudy.planning import coverage, power, prior_influence
from prestudy.planning.answers import Answers
from prestudy.planning.audit import Audit, clear_differences
from prestudy.planning.estimates import CellEstimates
from prestudy.planning.precision import recovery_rows, width_rows
from prestudy.planning.refits import compare_refits
from prestudy.planning.sequences import Sequences
from prestudy.simulation.exactness import exact_among
from prestudy.store.folder import ResultsFolder
from prestudy.store.format import FORMAT_METADATA
from prestudy.store.manifest import ListedCell, Manifest, uses_bayes_factors
from prestudy.store.methods import changes_since
from prestudy.store.provenance import provenance
from prestudy.store.tables import write_table
from prestudy.study.evidence import read_spec
from prestudy.study.spec import Spec
from prestudy.study.study import Coordinate

POWER_COLUMNS = (*power.COLUMNS, *coverage.COLUMNS, *prior_influence.COLUMNS)

_Rows = dict[str, list[dict[str, Any]]]


def aggregate(folder: ResultsFolder) -> None:
    manifest = Manifest.read(folder)
    with folder.publishing("tables", manifest.tables_fingerprint()) as staged:
        with ExitStack() as stack:
            rows = _summarize(folder, manifest, _Files(staged, manifest, stack))
        write_json(staged / "provenance.json", _provenance(folder, manifest))
        for name, listed in rows.items():
            columns = [*manifest.axes, *(POWER_COLUMNS if name == "power" else ["plan"])]
            table = pd.DataFrame(listed) if listed else pd.DataFrame(columns=columns)
            # An axis that one answer solves for is missing from its row.
            table = table[sorted(table, key=[*manifest.axes, *table].index)]
            write_table(staged / f"{name}.csv", table)
    if not folder.is_current("figures", manifest.figures_fingerprint()):
        # An earlier study's report must not stand beside these tables.
        folder.withdraw("figures")
    folder.drop_earlier()


class _Files:
    """The Parquet tables, which grow by a cell at a time."""

    def __init__(self, folder: Path, manifest: Manifest, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._types = {axis: pa.array(values).type for axis, values in manifest.axes.items()}
        self._writers: dict[str, pq.ParquetWriter] = {}

    def add(self, name: str, place: dict[str, Coordinate], table: pa.Table) -> None:
        axes = {a: pa.repeat(pa.scalar(v, self._types[a]), len(table)) for a, v in place.items()}
        kept = {column: table[column] for column in table.column_names if column != "quantiles"}
        table = pa.table(axes | kept, metadata=FORMAT_METADATA)
        if name not in self._writers:
            unfinished = self._stack.enter_context(atomically(self._folder / f"{name}.parquet"))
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
    unfit: list[str] = []
    for listed in manifest.cells:
        blocks, monitoring = folder.blocks(listed.key, listed.unstored), listed.monitoring
        table = blocks.read(listed.reps, power.needs_quantiles(listed.goals))
        if monitoring and listed.is_simple_test:
            files.add("trajectories", listed.place, sequences.add(listed.place, monitoring, table))
            continue
        cell = CellEstimates(table, listed.reps)
        unfit.append(power.cannot_fit(cell) and _unfit_words(listed, cell))
        files.add("estimates", listed.coordinates, table)
        spec = Spec.model_validate(blocks.described()["spec"])
        for name, summary in _summaries(listed, spec, cell, answers).items():
            rows[name] += [listed.coordinates | row for row in summary]
        if monitoring and (whole := sequences.add_look(listed, monitoring, cell)):
            files.add("trajectories", listed.place, whole)
        if listed.audit and listed.key not in seen:
            audit.count(cell)
            compare_refits(audit, folder, listed)
        seen.add(listed.key)

    if unfit and all(unfit):
        _give_up(folder, unfit[-1])
    if audit_rows := audit.rows():
        rows["audit"] = audit_rows
        _check_audit(folder, audit_rows)
    if manifest.is_bayes_factor_design:
        rows["evidence"] = sequences.evidence
    if manifest.solve:
        rows["solved"] = answers.rows() + sequences.solved()
    return rows


def _summaries(listed: ListedCell, spec: Spec, cell: CellEstimates, answers: Answers) -> _Rows:
    goals = listed.goals
    tested = {goal.parameter for goal in goals.values() if goal.parameter}
    exact = exact_among(spec, tested)
    misses = {name: coverage.goal_misses(cell, goals, name, exact) for name in goals}
    answers.add(listed, spec, cell, misses)
    priors = prior_influence.prior_columns(spec, cell, goals, exact)
    powers = [
        row | coverage.coverage_columns(misses[name].values()) | priors[name]
        for name, row in zip(goals, power.power_rows(cell, goals), strict=True)
    ]
    return {"power": powers, "width": width_rows(cell), "recovery": recovery_rows(cell)}


def _check_audit(folder: ResultsFolder, rows: list[dict[str, Any]]) -> None:
    if differences := clear_differences(rows):
        _give_up(
            folder,
            f"the laplace engine failed its audit against stan: {'; '.join(differences)}. "
            f"See {folder.path / 'audit.csv'}, and run this study with --set fit.engine=stan",
            audit=rows,
        )


def _unfit_words(listed: ListedCell, cell: CellEstimates) -> str:
    where = f" at {listed.label}" if listed.label else ""
    return (
        f"{cell.failed.sum()} of {cell.reps} fits failed{where}, and in every cell more than the "
        f"{power.MAX_FAILED_SHARE:.0%} that a power estimate can bear. All fits are stored. "
        f"The commonest cause: {power.cannot_fit(cell)}"
    )


def _give_up(
    folder: ResultsFolder, message: str, audit: list[dict[str, Any]] | None = None
) -> NoReturn:
    # The earlier results must neither be lost nor pass for this study's.
    folder.set_aside()
    with folder.publishing("tables", "") as staged:
        if audit:
            write_table(staged / "audit.csv", pd.DataFrame(audit))
    kept = f". The earlier tables are in {folder.earlier.path}" * folder.earlier.path.exists()
    raise RunError(message + kept)


def _provenance(folder: ResultsFolder, manifest: Manifest) -> dict[str, Any]:
    cells, fitted_with, outdated = [], [], list[str]()
    bayes_factors = uses_bayes_factors(manifest.cells)
    for listed in manifest.cells:
        blocks = folder.blocks(listed.key, listed.unstored)
        used = [file.name for file in blocks.used_files(listed.reps)[1:]]
        software, spec = itemgetter("software", "spec")(blocks.described())
        cells.append(listed.described() | {"software": software, "spec": spec, "blocks": used})
        fitted_with += blocks.fitted_with(listed.reps)
        outdated += [c.words for c in changes_since(software, read_spec(spec), bayes_factors)]
    study = manifest.model_dump(mode="json", exclude={"cells"}) | {"reps": manifest.reps}
    return provenance(uses_cmdstan=any("cmdstan" in made for made in fitted_with)) | {
        "fitted_with": list({str(made): made for made in fitted_with}.values()),
        "outdated": list(dict.fromkeys(outdated)),
        "study": study,
        "cells": cells,
    }
