"""How a command or a job starts and ends: quickly, and on an error with its cause and status."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from prestudy.errors import InputError, RunError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None


@contextmanager
def as_program() -> Iterator[None]:
    """Import within it: collecting garbage among the libraries' objects takes half a second."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with reporting_errors():
        yield
