"""How a command or a job starts and ends: quickly, and on an error with its cause and status."""

import atexit
import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prestudy.errors import InputError, RunError
from prestudy.systems import is_too_long
from prestudy.toolchain.cache import cache_folder, unusable

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, RunError, OSError, MemoryError) as error:
        print(f"error: {cause_of(error)}", file=sys.stderr)
        raise SystemExit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None


def cause_of(error: Exception) -> str:
    if isinstance(error, MemoryError):
        detail = f" ({str(error).splitlines()[0]})" if str(error) else ""
        return f"out of memory{detail}. Use fewer rows or effects, fewer --cores, or more memory"
    if isinstance(error, FileNotFoundError) and is_too_long(Path(str(error.filename))):
        return f"{error}. The path may be too long for Windows; use a folder with a shorter one"
    if isinstance(error, OSError) and Path(str(error.filename)).is_relative_to(cache_folder()):
        return str(unusable(f"{error.filename}: {error.strerror}"))
    return str(error)


@contextmanager
def as_program() -> Iterator[None]:
    """Import within it: collecting garbage among the libraries' objects takes half a second."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    _print_any_character()
    with reporting_errors():
        yield


def _print_any_character() -> None:
    """Files and pipes get UTF-8 whatever the locale. A terminal gets escapes for what it lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
