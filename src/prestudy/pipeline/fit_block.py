"""The job that fits one block of one cell."""

import time
from pathlib import Path

from prestudy.errors import RunError
from prestudy.store.blocks import Blocks, Span
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import program_path


def fit_block(blocks: Blocks, span: Span, progress: Path) -> None:
    """Adds a byte to `progress` for each fit."""
    if blocks.has(span):
        return
    from prestudy.pipeline.replicate import replicate

    spec = blocks.read_spec()
    program = program_path(choose_cmdstan())
    if not program.exists():
        raise RunError(f"the compiled Stan program {program} is missing; start the run again")
    rows = []
    start = time.perf_counter()
    progress.parent.mkdir(parents=True, exist_ok=True)
    with progress.open("ab", buffering=0) as ticks:
        for rep in span.reps:
            rows += replicate(spec, rep, program)
            ticks.write(b".")
    # A job that outlived its controller may have got there first.
    if not blocks.has(span):
        blocks.write(span, rows, time.perf_counter() - start)
