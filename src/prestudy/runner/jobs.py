"""The jobs that fit blocks, and that refit some of their replications as an audit."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from prestudy.files import read_json, write_json
from prestudy.planning.refits import unaudited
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


def fit_blocks(folder: ResultsFolder, blocks: Sequence[tuple[str, Span]], progress: Path) -> None:
    """Each is stored as soon as it is done. Adds a byte to `progress` for each fit."""
    with progress.open("ab", buffering=0) as ticks:
        ticker = _Ticker(ticks.write)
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
        return
    from prestudy.runner.replicate import replicate

    spec = blocks.read_spec()
    start = time.perf_counter()
    table = replicate(spec, span.reps, tick)
    # A job that outlived its controller may have got there first.
    if not blocks.has(span):
        blocks.write(span, table, time.perf_counter() - start)


class _Ticker:
    """Writes at most five times a second: a cluster's file system is slower than a fast fit."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self._unwritten, self._due = write, 0, 0.0

    def __call__(self, done: int) -> None:
        self._unwritten += done
        if time.monotonic() > self._due:
            self.flush()

    def flush(self) -> None:
        self._write(b"." * self._unwritten)
        self._unwritten, self._due = 0, time.monotonic() + 0.2
