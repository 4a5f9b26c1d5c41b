"""The job that fits one block of one cell."""

import time
from collections.abc import Callable
from pathlib import Path

from prestudy.planning.refits import unaudited
from prestudy.store.blocks import Blocks, Span
from prestudy.store.folder import ResultsFolder
from prestudy.store.manifest import Manifest


def fit_block(blocks: Blocks, span: Span, progress: Path) -> None:
    """Adds a byte to `progress` for each fit."""
    progress.parent.mkdir(parents=True, exist_ok=True)
    with progress.open("ab", buffering=0) as ticks:
        store_block(blocks, span, _Ticker(ticks.write, len(span.reps)))


def audit_cell(folder: ResultsFolder, key: str) -> None:
    manifest = Manifest.read(folder)
    for cell in manifest.cells:
        if cell.key == key and cell.audit:
            for rep in unaudited(folder, cell):
                store_block(folder.blocks(cell.audit.key), Span(rep, rep))


def store_block(blocks: Blocks, span: Span, tick: Callable[[int], object] = str) -> None:
    if blocks.has(span):
        return
    from prestudy.run.replicate import replicate

    spec = blocks.read_spec()
    start = time.perf_counter()
    table = replicate(spec, span.reps, tick)
    # A job that outlived its controller may have got there first.
    if not blocks.has(span):
        blocks.write(span, table, time.perf_counter() - start)


class _Ticker:
    """Writes at most five times a second: a cluster's file system is slower than a fast fit."""

    def __init__(self, write: Callable[[bytes], object], total: int) -> None:
        self._write, self._left, self._unwritten, self._due = write, total, 0, 0.0

    def __call__(self, done: int) -> None:
        self._left, self._unwritten = self._left - done, self._unwritten + done
        if not self._left or time.monotonic() > self._due:
            self._write(b"." * self._unwritten)
            self._unwritten, self._due = 0, time.monotonic() + 0.2
