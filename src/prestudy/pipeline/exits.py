"""How a command or a job ends on an error: with its cause and exit status, not a traceback."""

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
