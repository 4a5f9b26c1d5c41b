"""What a run has to do: the gaps in the stored blocks, as jobs, and the stages that are stale."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from prestudy.model.model import lay_out
from prestudy.pipeline.manifest import ListedCell, Manifest
from prestudy.simulation.check import check_study
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.store.blocks import Span, describe_spec
from prestudy.store.files import digest
from prestudy.store.folder import ResultsFolder
from prestudy.study.fields import require
from prestudy.study.spec import Spec
from prestudy.study.study import Study, read_study

# A job takes two seconds to start, and an interrupted one loses its fits.
_SHORTEST_JOB_SECONDS = 10
_LONGEST_JOB_SECONDS = 60
# A job holds its block's rows in memory.
MAX_BLOCK_SIZE = 1000


@dataclass(frozen=True)
class Job:
    key: str
    span: Span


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


def plan_run(study: Study, directory: Path, cores: int = 1, block_size: int | None = None) -> Plan:
    """Reads the results folder, and writes nothing."""
    require(block_size is None or block_size >= 1, "must be at least 1", "block size")
    folder = ResultsFolder(directory / "results" / study.name)
    keys = [digest(describe_spec(cell.spec)) for cell in study.cells]
    specs = {key: cell.spec for key, cell in zip(keys, study.cells, strict=True)}
    cells = [
        ListedCell(c.coordinates, key, c.goals) for key, c in zip(keys, study.cells, strict=True)
    ]
    axes = {axis: list(values) for axis, values in study.axes.items()}
    manifest = Manifest(study.name, study.reps, axes, cells)

    gaps = [Job(key, gap) for key in specs for gap in folder.blocks(key).cover(study.reps)[1]]
    seconds = {key: _seconds_per_fit(specs[key]) for key in {gap.key for gap in gaps}}
    total = sum(seconds[gap.key] * len(gap.span.reps) for gap in gaps)
    job_seconds = min(max(total / (3 * cores), _SHORTEST_JOB_SECONDS), _LONGEST_JOB_SECONDS)
    jobs = [
        job for gap in gaps for job in _split(gap, block_size or job_seconds / seconds[gap.key])
    ]

    make_tables = bool(jobs) or not folder.is_current("tables", manifest.tables_fingerprint())
    make_figures = make_tables or not folder.is_current("figures", manifest.figures_fingerprint())
    return Plan(folder, manifest, specs, jobs, make_tables, make_figures)


def _seconds_per_fit(spec: Spec) -> float:
    """Within a factor of about three, which is enough to size jobs."""
    rows = build_rows(spec.design, Streams(spec.seed, 1)).frame
    groupings = lay_out(spec.fitted, rows).matrices.groupings
    effects = sum(len(grouping.levels) * len(grouping.columns.names) for grouping in groupings)
    iterations = spec.fit.chains * (spec.fit.warmup + spec.fit.draws)
    return 0.1 + iterations * (8e-5 + 1.5e-7 * len(rows) + 1.5e-6 * effects)


def _split(gap: Job, size: float) -> list[Job]:
    reps = len(gap.span.reps)
    count = math.ceil(reps / max(1, min(int(size), MAX_BLOCK_SIZE)))
    edges = [gap.span.first + reps * part // count for part in range(count + 1)]
    return [Job(gap.key, Span(first, following - 1)) for first, following in pairwise(edges)]
