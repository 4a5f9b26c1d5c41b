"""What a run has to do: the gaps in the stored blocks, as jobs, and the stages that are stale."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from prestudy.pipeline.auditing import unaudited
from prestudy.pipeline.manifest import ListedAudit, ListedCell, Manifest
from prestudy.pipeline.sizing import Cost, Sizing, fit_cost, most_in_block, split
from prestudy.simulation.check import check_study
from prestudy.store.blocks import Span, describe_spec
from prestudy.store.files import digest
from prestudy.store.folder import ResultsFolder
from prestudy.study.spec import Spec
from prestudy.study.study import Study, read_study

# Unless the study says otherwise: for each cell, and in all.
_AUDITED_IN_CELL, _AUDITED_IN_STUDY = 3, 20


@dataclass(frozen=True)
class Job:
    key: str
    span: Span
    cost: Cost


@dataclass(frozen=True)
class Plan:
    folder: ResultsFolder
    manifest: Manifest
    # By key. Cells that resolve alike share one.
    specs: dict[str, Spec]
    # Those, and the ones that the audit compares them with.
    all_specs: dict[str, Spec]
    jobs: list[Job]
    # By key, the cells whose audit may lack a fit.
    audits: dict[str, Cost]
    make_tables: bool
    make_figures: bool

    @property
    def fits(self) -> int:
        return sum(len(job.span.reps) for job in self.jobs)


def load_study(path: Path, changes: Iterable[str] = ()) -> Study:
    """Read a study file and check all that can be checked before fitting."""
    study = read_study(path, changes)
    check_study(study)
    return study


def plan_run(study: Study, directory: Path, sizing: Sizing = Sizing()) -> Plan:
    """Reads the results folder, and writes nothing."""
    folder = ResultsFolder(directory / "results" / study.name)
    keyed = [(digest(describe_spec(cell.spec)), cell) for cell in study.cells]
    specs = {key: cell.spec for key, cell in keyed}
    exact = {key: spec.on_stan() for key, spec in specs.items() if spec.fit.engine == "laplace"}
    exact_keys = {key: digest(describe_spec(spec)) for key, spec in exact.items()}
    usual = max(_AUDITED_IN_CELL, math.ceil(_AUDITED_IN_STUDY / max(len(exact), 1)))
    cells = [
        ListedCell(
            cell.coordinates,
            key,
            cell.goals,
            ListedAudit(
                exact_keys[key], min(usual if cell.audit is None else cell.audit, study.reps)
            )
            if key in exact
            else None,
        )
        for key, cell in keyed
    ]
    axes = {axis: list(values) for axis, values in study.axes.items()}
    manifest = Manifest(study.name, study.reps, axes, cells)
    gaps = [(key, gap) for key in specs for gap in folder.blocks(key).cover(study.reps)[1]]
    jobs = _jobs(gaps, specs, sizing)
    make_tables = bool(jobs) or not folder.is_current("tables", manifest.tables_fingerprint())
    make_figures = make_tables or not folder.is_current("figures", manifest.figures_fingerprint())
    audits = _audits(folder, manifest, exact, {job.key for job in jobs}) if make_tables else {}
    all_specs = specs | {exact_keys[key]: spec for key, spec in exact.items()}
    return Plan(folder, manifest, specs, all_specs, jobs, audits, make_tables, make_figures)


def _audits(
    folder: ResultsFolder, manifest: Manifest, exact: dict[str, Spec], unfinished: set[str]
) -> dict[str, Cost]:
    counts = {
        cell.key: cell.audit.fits
        for cell in manifest.cells
        if cell.audit
        and cell.audit.fits
        and (cell.key in unfinished or unaudited(folder, cell, manifest.reps))
    }
    per_fit = _fit_costs({key: exact[key] for key in counts})
    return {key: per_fit[key].times(count) for key, count in counts.items()}


def _fit_costs(specs: dict[str, Spec]) -> dict[str, Cost]:
    # Cells that differ only in their truth cost the same.
    shapes = {key: spec.model_dump_json(exclude={"truth"}) for key, spec in specs.items()}
    costs = {
        shape: fit_cost(specs[key]) for shape, key in {s: k for k, s in shapes.items()}.items()
    }
    return {key: costs[shape] for key, shape in shapes.items()}


def _jobs(gaps: list[tuple[str, Span]], specs: dict[str, Spec], sizing: Sizing) -> list[Job]:
    per_fit = _fit_costs({key: specs[key] for key, _ in gaps})
    length = sizing.job_seconds(sum(per_fit[key].seconds * len(gap.reps) for key, gap in gaps))
    return [
        Job(key, span, per_fit[key].times(len(span.reps)))
        for key, gap in gaps
        for span in split(
            gap,
            min(
                sizing.block_size or length / per_fit[key].seconds,
                most_in_block(specs[key], per_fit[key]),
            ),
        )
    ]
