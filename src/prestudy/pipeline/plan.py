"""What a run has to do: the gaps in the stored blocks, as jobs, and the stages that are stale."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from prestudy.pipeline.manifest import ListedCell, Manifest
from prestudy.pipeline.sizing import Cost, Sizing, fit_cost, split
from prestudy.simulation.check import check_study
from prestudy.store.blocks import Span, describe_spec
from prestudy.store.files import digest
from prestudy.store.folder import ResultsFolder
from prestudy.study.spec import Spec
from prestudy.study.study import Study, read_study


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
    jobs: list[Job]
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
    cells = [ListedCell(cell.coordinates, key, cell.goals) for key, cell in keyed]
    axes = {axis: list(values) for axis, values in study.axes.items()}
    manifest = Manifest(study.name, study.reps, axes, cells)
    gaps = [(key, gap) for key in specs for gap in folder.blocks(key).cover(study.reps)[1]]
    jobs = _jobs(gaps, specs, sizing)
    make_tables = bool(jobs) or not folder.is_current("tables", manifest.tables_fingerprint())
    make_figures = make_tables or not folder.is_current("figures", manifest.figures_fingerprint())
    return Plan(folder, manifest, specs, jobs, make_tables, make_figures)


def _jobs(gaps: list[tuple[str, Span]], specs: dict[str, Spec], sizing: Sizing) -> list[Job]:
    # Cells that differ only in their truth cost the same.
    shapes = {key: specs[key].model_dump_json(exclude={"truth"}) for key, _ in gaps}
    costs = {
        shape: fit_cost(specs[key]) for shape, key in {s: k for k, s in shapes.items()}.items()
    }
    per_fit = {key: costs[shape] for key, shape in shapes.items()}
    length = sizing.job_seconds(sum(per_fit[key].seconds * len(gap.reps) for key, gap in gaps))
    return [
        Job(key, span, Cost(per_fit[key].seconds * len(span.reps), per_fit[key].megabytes))
        for key, gap in gaps
        for span in split(gap, sizing.block_size or length / per_fit[key].seconds)
    ]
