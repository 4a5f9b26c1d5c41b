"""What a run has to do: the gaps in the stored blocks, as jobs, and the stages that are stale."""

import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from prestudy.engines.setup import Needs
from prestudy.errors import RunError
from prestudy.planning.audit_rounds import audit_as_stored, audit_for_now, first_audit
from prestudy.planning.refits import unaudited
from prestudy.planning.rounds import reps_for_now
from prestudy.report.origin import refit_lines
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
from prestudy.store.blocks import Span, resolved
from prestudy.store.folder import ResultsFolder
from prestudy.store.keys import Entry, Keys
from prestudy.store.manifest import ListedAudit, ListedCell, Manifest, uses_bayes_factors
from prestudy.store.recognising import are_tables_of
from prestudy.study.evidence import AnySpec
from prestudy.study.spec import Spec
from prestudy.study.study import Cell, Study, cell_label

_CHANGED = "the study has changed in"


@dataclass(frozen=True)
class Plan:
    study: Study
    sizing: Sizing
    folder: ResultsFolder
    manifest: Manifest
    # By key. Cells that resolve alike share one.
    specs: dict[str, AnySpec]
    reps: dict[str, int]
    # The spec.json of those keys, and of the ones that the audit compares them with.
    described: dict[str, dict[str, Any]]
    jobs: list[Job]
    # By cause, how many of the jobs' replications are stored but cannot be reused.
    refits: dict[str, int]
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
            self.folder.claim(self.study.path)
            self.write_specs()
        elif not self.folder.is_current("tables", self.manifest.tables_fingerprint()):
            raise RunError("another run changed the results meanwhile")
        self.manifest.write(self.folder)

    def write_specs(self) -> None:
        for key, described in self.described.items():
            self.folder.blocks(key).write_spec(described)

    def has_tables(self) -> bool:
        """Whether the folder's tables are this plan's, whichever release made them."""
        return are_tables_of(self.folder, self.manifest, self.study)

    def notices(self) -> list[str]:
        """What to say before a run. One that would replace another file's results is refused."""
        if not self.make_tables:
            return []
        self.folder.require_own(self.study.path)
        lines, shown = refit_lines(self.refits), self.folder.provenance().get("cells", [])
        if lines and shown:
            lines.append("  The present tables stay until the new ones are complete.")
            if not all(cause.startswith(_CHANGED) for cause in self.refits):
                lines.append("  To keep the stored fits instead, use prestudy report.")
        return lines + self.replacing()

    def replacing(self) -> list[str]:
        """What the present tables have that the new ones will lack."""
        made = self.folder.provenance()
        if not (self.make_tables and made):
            return []
        if not self.folder.study_file() and not self.has_tables():
            whose = "are another study's, or were made with other settings"
            return [f"  This replaces tables that {whose}. Their fits stay stored."]
        shown = {cell["key"]: cell.get("reps", made["study"]["reps"]) for cell in made["cells"]}
        if self.is_final and any(shown.get(key, 0) > reps for key, reps in self.reps.items()):
            return ["  This replaces tables that have more replications. Their fits stay stored."]
        return []

    def announced(self) -> "Plan":
        """For a caller that prints nothing of its own."""
        if notices := self.notices():
            print(f"{self.study.name}:", *notices, sep="\n", file=sys.stderr)
        return self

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
    keys = Keys(folder, uses_bayes_factors(study.cells))
    entries = [keys.to_fit(cell.spec) for cell in study.cells]
    exact = {key: keys.to_fit(spec) for key, spec in _reference_specs(study, entries).items()}
    return _plan(study, folder, sizing, keys, entries, exact)


def open_results(study: Study, directory: Path) -> Plan:
    """A plan for reading: with the fits that are there, whatever release or edits made them.

    Its jobs say what is lacking, and are not to be run.
    """
    plan = plan_run(study, directory)
    if plan.is_last_round and not (plan.jobs or plan.audits):
        return plan
    folder, made = plan.folder, plan.folder.provenance()
    cells, keys = made.get("cells", []), Keys(folder, uses_bayes_factors(study.cells))
    shown = {cell["key"]: cell.get("reps", made["study"]["reps"]) for cell in cells}
    entries = keys.to_read([cell.spec for cell in study.cells], study.reps, shown)
    refits = {cell["audit"]["key"] for cell in cells if "audit" in cell}
    by_key = {entry.key: entry for entry in entries}
    exact = {
        key: keys.to_compare(by_key[key], spec, refits)
        for key, spec in _reference_specs(study, entries).items()
    }
    return _plan(study, folder, plan.sizing, keys, entries, exact, shown)


def _reference_specs(study: Study, entries: list[Entry]) -> dict[str, Spec]:
    """By the key of the fits that they audit."""
    return {
        entry.key: cell.spec.on_reference_engine()
        for entry, cell in zip(entries, study.cells, strict=True)
        if cell.spec.fit and cell.spec.fit.traits.reference
    }


def _plan(
    study: Study,
    folder: ResultsFolder,
    sizing: Sizing,
    keys: Keys,
    entries: list[Entry],
    exact: dict[str, Entry],
    shown: dict[str, int] | None = None,
) -> Plan:
    """`shown`, the tables' replications by key, is given for reading. Then rounds end as stored."""
    specs = {entry.key: cell.spec for entry, cell in zip(entries, study.cells, strict=True)}
    cells, is_final, mcse = [], True, study.precision.mcse if study.precision else None
    for entry, cell in zip(entries, study.cells, strict=True):
        count, is_enough = study.reps, True
        if study.precision:
            blocks = folder.blocks(entry.key, entry.unstored)
            count, is_enough = reps_for_now(blocks, cell, study.precision)
            if shown and entry.key in shown and (not is_enough or blocks.cover(count)[1]):
                count, is_enough, mcse = min(shown[entry.key], study.reps), True, None
        cells.append(_listed(cell, entry, count, exact))
        is_final &= is_enough
    is_last_round, may_grow = is_final, [cell.audit is None for cell in study.cells]
    if is_final:
        cells, is_last_round = audit_for_now(folder, cells, may_grow)
    if is_final and shown is not None:
        pairs = zip(cells, may_grow, strict=True)
        cells, is_last_round = [audit_as_stored(folder, c) if g else c for c, g in pairs], True
    axes = {axis: list(values) for axis, values in study.axes.items()}
    manifest = Manifest(name=study.name, axes=axes, cells=cells, solve=list(study.solve), mcse=mcse)
    reps = {cell.key: cell.reps for cell in sorted(manifest.cells, key=lambda cell: cell.reps)}

    gaps = [(key, gap) for key in specs for gap in folder.blocks(key).cover(reps[key])[1]]
    jobs = _jobs(gaps, specs, sizing)
    is_stored = is_last_round and not jobs
    make_tables = not is_stored or not folder.is_current("tables", manifest.tables_fingerprint())
    make_figures = make_tables or not folder.is_current("figures", manifest.figures_fingerprint())
    unfinished, references = {key for key, _ in gaps}, _reference_specs(study, entries)
    audits = _audits(folder, manifest, references, unfinished) if make_tables else []
    return Plan(
        study,
        sizing,
        folder,
        manifest,
        specs,
        reps,
        {entry.key: entry.described for entry in (*entries, *exact.values())},
        jobs,
        _refits(folder, keys, cells, specs, gaps),
        is_final,
        share_out(audits, sizing),
        is_last_round,
        make_tables,
        make_figures,
    )


def _listed(cell: Cell, entry: Entry, reps: int, exact: dict[str, Entry]) -> ListedCell:
    """With the audit's first round."""
    audited = min(first_audit(len(exact)) if cell.audit is None else cell.audit, reps)
    return ListedCell(
        coordinates=cell.coordinates,
        key=entry.key,
        reps=reps,
        goals=cell.goals,
        audit=ListedAudit(key=exact[entry.key].key, fits=audited) if entry.key in exact else None,
        monitoring=cell.monitoring,
        unstored=entry.unstored,
    )


def _refits(
    folder: ResultsFolder,
    keys: Keys,
    cells: list[ListedCell],
    specs: dict[str, AnySpec],
    gaps: list[tuple[str, Span]],
) -> dict[str, int]:
    """Of the missing replications, how many are stored in another form, by what keeps them out."""
    shown = folder.provenance().get("cells", []) if gaps else []
    at_place = {cell_label(cell["coordinates"]): cell for cell in shown}
    labels, found = {cell.key: cell.label for cell in cells}, Counter[str]()
    for key, gap in gaps:
        spec = specs[key]
        if others := [entry for entry in keys.stored(spec) if entry.key != key]:
            other = keys.fullest(others)
            other_key, cause = other.key, "; ".join(keys.objections(other, spec))
        elif before := at_place.get(labels[key]):
            now, then = resolved(spec), before["spec"]
            parts = " and ".join(part for part in now | then if now.get(part) != then.get(part))
            other_key, cause = before["key"], parts and f"{_CHANGED} {parts}"
        else:
            continue
        lacking = folder.blocks(other_key).cover(gap.last)[1]
        overlap = sum(len(range(max(first, gap.first), last + 1)) for first, last in lacking)
        found[cause] += (len(gap.reps) - overlap) * bool(cause)
    return +found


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
