"""The user's cache: where it is, and whether what it lacks can be put there."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from prestudy.errors import RunError

VARIABLE = "PRESTUDY_CACHE"


def cache_folder() -> Path:
    return Path(os.environ.get(VARIABLE) or user_cache_path("prestudy")).absolute()


def is_there(path: Path) -> bool:
    """Not if it is in a folder that cannot be entered."""
    with suppress(OSError):
        return path.exists()
    return False


def write_fault(folder: Path) -> str | None:
    """Why no file can be made in this folder, which need not exist yet."""
    nearest = next(own for own in (folder, *folder.parents) if os.path.lexists(own))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        return f"{nearest}: {error.strerror}"
    return None


def require_writable(folder: Path) -> None:
    """For a folder of the cache that has yet to be filled."""
    if fault := write_fault(folder):
        raise unusable(fault)


def unusable(fault: str) -> RunError:
    return RunError(
        f"the cache {cache_folder()} cannot be used ({fault}). "
        f"Set {VARIABLE} to a folder that you can write to, with no space in its path"
    )
