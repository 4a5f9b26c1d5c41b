"""The stored files that a study no longer uses."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from prestudy.files import read_json
from prestudy.store.folder import ResultsFolder

# Nothing else is ours to remove.
_OURS = re.compile(r"spec\.json|\d+-\d+\.(parquet|damaged)|\..+\.part")


def unused_files(folder: ResultsFolder, used: Collection[Path]) -> list[Path]:
    """Blocks of other cells, settings or code, and those wholly past the replications; but none
    that the present tables were made from."""
    stored, kept = sorted(folder.path.glob("blocks/*/*")), {*used, *_behind_the_tables(folder)}
    return [file for file in stored if _OURS.fullmatch(file.name) and file not in kept]


def _behind_the_tables(folder: ResultsFolder) -> Iterator[Path]:
    """As the tables themselves say, whichever release or options made them."""
    provenance = folder.path / "provenance.json"
    for cell in read_json(provenance)["cells"] if provenance.exists() else ():
        own = folder.blocks(cell["key"]).folder
        yield from (own / name for name in ("spec.json", *cell["blocks"]))
        if "audit" in cell:
            yield from folder.blocks(cell["audit"]["key"]).used_files(cell["reps"])


def remove(files: Collection[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
    for parent in {file.parent for file in files}:
        with suppress(OSError):
            parent.rmdir()
