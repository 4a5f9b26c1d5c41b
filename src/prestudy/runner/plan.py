"""What a run has to do: the gaps in the stored blocks, as jobs, and the stages that are stale."""

from dataclasses import dataclass, replace
from pathlib import Path

from prestudy.engines.setup import Needs
from prestudy.errors import RunError
from prestudy.files import digest
from prestudy.planning.audit_rounds import audit_for_now, first_audit
from prestudy.planning.refits import unaudited
from prestudy.planning.rounds import reps_for_now
from prestudy.runner.sizing import (
    Cost,
    Job,
    Sizing,
    Task,
    fit_cost,
    most_in_block,
    share_out,
    split,
)
from prestudy.store.blocks import Span, describe_spec, unstored
from prestudy.store.folder import ResultsFolder
from prestudy.store.manifest import ListedAudit, ListedCell, Manifest
from prestudy.study.evidence import AnySpec
from prestudy.study.spec import Spec
from prestudy.study.study import Study


@dataclass(frozen=True)
class Plan:
    study: Study
    sizing: Sizing
    folder: ResultsFolder
    manifest: Manifest
    # By key. Cells that resolve alike share one.
    specs: dict[str, AnySpec]
    reps: dict[str, int]
    # Those specs, and the ones that the audit compares them with.
    all_specs: dict[str, AnySpec]
    jobs: list[Job]
    # Whether no cell's replications may still rise once those jobs are done.
    is_final: bool
    # Of the cells whose audit may lack a fit.
    audits: list[Job]
    # Whether neither the replications nor the audit may still grow.
    is_last_round: bool
    make_tables: bool
    make_figures: bool

    @property
    def fits(self) -> int:
        return sum(job.fits for job in self.jobs)

    @property
    def seconds(self) -> float:
        """Roughly, of the fits and audits one after another."""
        return sum(job.cost.seconds for job in (*self.jobs, *self.audits))

    @property
    def due(self) -> dict[str, list[Job]]:
        """This round's jobs, by rule. The audit waits until the replications are settled."""
        return {"fit": self.jobs, "audit": self.audits if self.is_final else []}

    @property
    def directory(self) -> Path:
        """The one that holds `results/`."""
        return self.folder.path.parents[1]

    @property
    def stored(self) -> int:
        return sum(self.reps.values()) - self.fits

    @property
    def needs(self) -> Needs:
        return Needs.of((spec.fit, spec.fitted.family) for spec in self.specs.values() if spec.fit)

    @property
    def has_fits(self) -> bool:
        """A simple test has none."""
        return any(spec.fit for spec in self.specs.values())

    def begin(self) -> None:
        """With the folder locked: write what the jobs read instead of the study file."""
        if self.make_tables:
            for key, spec in self.all_specs.items():
                self.folder.blocks(key).write_spec(spec)
        elif not self.folder.is_current("tables", self.manifest.tables_fingerprint()):
            raise RunError("another run changed the results meanwhile")
        self.manifest.write(self.folder)

    def with_tables_made(self) -> "Plan":
        return replace(self, jobs=[], audits=[], make_tables=False)

    def again(self) -> "Plan":
        """For what is stored by now."""
        return plan_run(self.study, self.directory, self.sizing)

    def used_files(self) -> list[Path]:
        """The specs and blocks."""
        reps = {cell.audit.key: cell.reps for cell in self.manifest.cells if cell.audit} | self.reps
        return [file for key in reps for file in self.folder.blocks(key).used_files(reps[key])]


def plan_run(study: Study, directory: Path, sizing: Sizing = Sizing()) -> Plan:
    """Reads the results folder. It changes nothing there, but may set a damaged block aside."""
    folder = ResultsFolder(directory / "results" / study.name)
    keys = [digest(describe_spec(cell.spec)) for cell in study.cells]
    specs = {key: cell.spec for key, cell in zip(keys, study.cells, strict=True)}
    counts = [
        reps_for_now(folder.blocks(key, unstored(cell.spec)), cell, study.precision)
        if study.precision
        else (study.reps, True)
        for key, cell in zip(keys, study.cells, strict=True)
    ]
    exact = {
        key: spec.on_reference_engine()
        for key, spec in specs.items()
        if spec.fit and spec.fit.traits.reference
    }
    exact_keys = {key: digest(describe_spec(spec)) for key, spec in exact.items()}
    cells = _listed_cells(study, keys, [count for count, _ in counts], exact_keys)
    is_final = is_last_round = all(is_final for _, is_final in counts)
    if is_final:
        cells, is_last_round = audit_for_now(folder, cells, [c.audit is None for c in study.cells])
    manifest = _manifest(study, cells)
    reps = {cell.key: cell.reps for cell in sorted(manifest.cells, key=lambda cell: cell.reps)}

    gaps = [(key, gap) for key in specs for gap in folder.blocks(key).cover(reps[key])[1]]
    jobs = _jobs(gaps, specs, sizing)
    is_stored = is_last_round and not jobs
    make_tables = not is_stored or not folder.is_current("tables", manifest.tables_fingerprint())
    make_figures = make_tables or not folder.is_current("figures", manifest.figures_fingerprint())
    audits = _audits(folder, manifest, exact, {key for key, _ in gaps}) if make_tables else []
    all_specs = specs | {exact_keys[key]: spec for key, spec in exact.items()}
    return Plan(
        study,
        sizing,
        folder,
        manifest,
        specs,
        reps,
        all_specs,
        jobs,
        is_final,
        share_out(audits, sizing),
        is_last_round,
        make_tables,
        make_figures,
    )


def _listed_cells(
    study: Study, keys: list[str], reps: list[int], exact_keys: dict[str, str]
) -> list[ListedCell]:
    """With the audit's first round."""
    usual = first_audit(len(exact_keys))
    cells = []
    for cell, key, count in zip(study.cells, keys, reps, strict=True):
        audited = min(usual if cell.audit is None else cell.audit, count)
        cells.append(
            ListedCell(
                coordinates=cell.coordinates,
                key=key,
                reps=count,
                goals=cell.goals,
                audit=ListedAudit(key=exact_keys[key], fits=audited) if key in exact_keys else None,
                monitoring=cell.monitoring,
                unstored=unstored(cell.spec),
            )
        )
    return cells


def _manifest(study: Study, cells: list[ListedCell]) -> Manifest:
    axes = {axis: list(values) for axis, values in study.axes.items()}
    mcse = study.precision.mcse if study.precision else None
    return Manifest(name=study.name, axes=axes, cells=cells, solve=list(study.solve), mcse=mcse)


def _audits(
    folder: ResultsFolder, manifest: Manifest, exact: dict[str, Spec], unfinished: set[str]
) -> list[Task]:
    counts = {
        cell.key: (Span(1, cell.reps), cell.audit.fits)
        for cell in manifest.cells
        if cell.audit and cell.audit.fits and (cell.key in unfinished or unaudited(folder, cell))
    }
    per_fit = _fit_costs({key: exact[key] for key in counts})
    return [Task(key, span, per_fit[key].times(count)) for key, (span, count) in counts.items()]


def _fit_costs(specs: dict[str, AnySpec]) -> dict[str, Cost]:
    # Cells that differ only in their truth cost the same.
    shapes = {key: spec.model_dump_json(exclude={"truth"}) for key, spec in specs.items()}
    costs = {
        shape: fit_cost(specs[key]) for shape, key in {s: k for k, s in shapes.items()}.items()
    }
    return {key: costs[shape] for key, shape in shapes.items()}


def _jobs(gaps: list[tuple[str, Span]], specs: dict[str, AnySpec], sizing: Sizing) -> list[Job]:
    per_fit = _fit_costs({key: specs[key] for key, _ in gaps})
    length = sizing.job_seconds(sum(per_fit[key].seconds * len(gap.reps) for key, gap in gaps))
    sizes = {
        key: min(sizing.block_size or length / cost.seconds, most_in_block(specs[key], cost))
        for key, cost in per_fit.items()
    }
    blocks = [
        Task(key, span, per_fit[key].times(len(span.reps)))
        for key, gap in gaps
        for span in split(gap, sizes[key])
    ]
    return share_out(blocks, sizing)
