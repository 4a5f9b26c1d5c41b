"""The `prestudy` command. Each command's module is imported only when it runs."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from prestudy.cli.options import build_parser
from prestudy.runner.exits import as_program

# What Snakemake sets to 1 for a job. The libraries read them once, as they are imported.
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)


def main(arguments: Sequence[str] | None = None) -> None:
    given = list(sys.argv[1:] if arguments is None else arguments)
    # What follows `--` in a run is Snakemake's.
    end = given.index("--") if "--" in given and given[0] == "run" else len(given)
    options = build_parser().parse_args(given[:end])
    options.arguments, options.snakemake_options = given, given[end + 1 :]
    # Any way of being told to stop unwinds like Ctrl-C, so that jobs and scratch files go too.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if options.command in ("check", "run"):
        # A trial stands for a job, and a quick run does its jobs itself.
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    with as_program():
        import_module(f"prestudy.cli.{options.command}").execute(options)
