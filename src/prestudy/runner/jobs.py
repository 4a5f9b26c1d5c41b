"""The jobs that fit blocks, and that refit some of their replications as an audit."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from prestudy.engines.setup import Needs
from prestudy.files import read_json, write_json
from prestudy.planning.refits import unaudited
from prestudy.runner.progress import note_waits
from prestudy.runner.sizing import Job
from prestudy.store.blocks import Blocks, Span
from prestudy.store.folder import ResultsFolder
from prestudy.store.manifest import Manifest


def write_jobs(scratch: Path, round_number: int, jobs: Mapping[str, Sequence[Job]]) -> None:
    """By rule. Snakemake tells a job only its round and its number."""
    listed = {
        rule: [[(task.key, task.span) for task in job.tasks] for job in of_rule]
        for rule, of_rule in jobs.items()
    }
    write_json(scratch / f"jobs-{round_number}.json", listed)


def read_job(scratch: Path, rule: str, round_number: int, job: int) -> list[tuple[str, Span]]:
    listed = read_json(scratch / f"jobs-{round_number}.json")[rule][job]
    return [(key, Span(*span)) for key, span in listed]


def write_needs(scratch: Path, needs: Needs) -> None:
    write_json(scratch / "needs.json", sorted(needs.kernels))


def read_needs(scratch: Path) -> Needs:
    """The parts of the numba core. A job that was submitted to a cluster has no study to ask."""
    return Needs(kernels=frozenset(read_json(scratch / "needs.json")))


def compile_for_node(scratch: Path, job: str) -> None:
    """The first job on each kind of CPU compiles, and the others there wait for it."""
    needs = read_needs(scratch)
    try:
        if needs.lacking_kernels():
            note_waits(scratch, job, ["a node to compile for its kind of CPU (once, a minute)"])
            needs.compile_kernels()
    finally:
        note_waits(scratch, job, [])


def fit_blocks(
    folder: ResultsFolder,
    blocks: Sequence[tuple[str, Span]],
    progress: Path,
    tick_seconds: float = 0.2,
) -> None:
    """Each is stored as soon as it is done. `progress` gets a byte for each fit."""
    progress.parent.mkdir(exist_ok=True)
    with progress.open("wb", buffering=0) as ticks:
        ticker = _Ticker(ticks.write, tick_seconds)
        for key, span in blocks:
            store_block(folder.blocks(key), span, ticker)
        ticker.flush()


def audit_cells(folder: ResultsFolder, keys: Collection[str]) -> None:
    for cell in Manifest.read(folder).cells:
        if cell.key in keys and cell.audit:
            for rep in unaudited(folder, cell):
                store_block(folder.blocks(cell.audit.key), Span(rep, rep))


def store_block(blocks: Blocks, span: Span, tick: Callable[[int], object] = str) -> None:
    if blocks.has(span):
        tick(len(span.reps))
        return
    from prestudy.runner.replicate import replicate

    spec = blocks.read_spec()
    start = time.perf_counter()
    table = replicate(spec, span.reps, tick)
    # A job that outlived its controller may have got there first.
    if not blocks.has(span):
        blocks.write(span, table, time.perf_counter() - start)


class _Ticker:
    """Writes only now and then: a file system is slower than a fast fit."""

    def __init__(self, write: Callable[[bytes], object], seconds: float) -> None:
        self._write, self._seconds, self._unwritten, self._due = write, seconds, 0, 0.0

    def __call__(self, done: int) -> None:
        self._unwritten += done
        if time.monotonic() > self._due:
            self.flush()

    def flush(self) -> None:
        self._write(b"." * self._unwritten)
        self._unwritten, self._due = 0, time.monotonic() + self._seconds
