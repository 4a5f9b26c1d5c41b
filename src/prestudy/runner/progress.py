"""How far a run is, and what it waits for. Each writer has its own file in the run's scratch."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from prestudy.store.folder import ResultsFolder


def progress_file(scratch: Path, job: str) -> Path:
    """It has a byte for each fit that is done."""
    return scratch / "progress" / job


def fits_done(scratch: Path) -> int:
    return sum(file.stat().st_size for file in scratch.glob("progress/*"))


def note_waits(scratch: Path, writer: str, waits: Collection[str]) -> None:
    """Each completes "Waiting for". A note that cannot be written stops nothing."""
    file = scratch / "waits" / writer
    with suppress(OSError):
        if waits:
            file.parent.mkdir(exist_ok=True)
            file.write_text("".join(f"{wait}\n" for wait in waits), "utf-8")
        else:
            file.unlink()


def waiting_for(folder: ResultsFolder, run_id: str = "*") -> list[str]:
    """As sentences."""
    waits = set()
    for file in folder.scratch(run_id).parent.glob(f"{run_id}/waits/*"):
        with suppress(OSError):
            waits |= set(file.read_text("utf-8").splitlines())
    return [f"Waiting for {wait}" for wait in sorted(waits)]
