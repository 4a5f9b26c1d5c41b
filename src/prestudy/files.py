"""Files that appear whole or not at all."""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prestudy.errors import InputError

_PAUSES = (0.05, 0.1, 0.3, 0.6, 1.0)


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` once it is safely on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        yield unfinished
        # Windows flushes only a file that is open for writing.
        with unfinished.open("r+b") as file:
            os.fsync(file.fileno())
        replace_file(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def replace_file(new: Path, path: Path) -> None:
    """Windows refuses while either is open: briefly in a job or a virus scanner, or in Excel."""
    for pause in (*_PAUSES, 0):
        try:
            new.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    raise PermissionError(f"{path} cannot be replaced; close any program that has it open")


def refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists; choose another name, or remove it first")


def write_json(path: Path, content: Any) -> None:
    with atomically(path) as unfinished:
        unfinished.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", "utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(content: Any) -> str:
    """Of anything that JSON can hold. The order of keys counts."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
