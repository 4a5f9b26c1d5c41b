"""The stored files that a study no longer uses."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from prestudy.store.folder import ResultsFolder

# Nothing else is ours to remove.
_OURS = re.compile(r"spec\.json|\d+-\d+\.(parquet|damaged)|\..+\.part")


def unused_files(folder: ResultsFolder, used: Collection[Path]) -> list[Path]:
    """Blocks of other cells, settings or code, and those wholly past the replications; but none
    that the present tables were made from."""
    stored, kept = sorted(folder.path.glob("blocks/*/*")), {*used, *folder.behind_tables()}
    return [file for file in stored if _OURS.fullmatch(file.name) and file not in kept]


def remove(files: Collection[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
    for parent in {file.parent for file in files}:
        with suppress(OSError):
            parent.rmdir()
