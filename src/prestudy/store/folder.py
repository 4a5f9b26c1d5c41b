"""One study's results folder, and what in it is up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from filelock import FileLock, Timeout

from prestudy.errors import RunError
from prestudy.files import file_digest, read_json, replace_file, write_json
from prestudy.store.blocks import Blocks

Stage = Literal["tables", "figures"]

# Long enough for a run that was just interrupted to wind down.
_LOCK_WAIT_SECONDS = 15


@dataclass(frozen=True)
class ResultsFolder:
    path: Path

    @property
    def work(self) -> Path:
        """The workflow's own bookkeeping. Deleting it loses no fit."""
        return self.path / ".work"

    @property
    def manifest(self) -> Path:
        return self.work / "manifest.json"

    def scratch(self, run_id: str) -> Path:
        """One run's jobs, markers, logs and progress."""
        return self.work / "runs" / run_id

    def blocks(self, key: str, unstored: dict[str, Any] | None = None) -> Blocks:
        return Blocks(self.path / "blocks" / key, unstored)

    def lock(self) -> FileLock:
        """Taken. It ends with its process, however that ends."""
        self.work.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.work / "lock")
        try:
            lock.acquire(timeout=_LOCK_WAIT_SECONDS)
        except Timeout:
            raise RunError(f"another run is using {self.path}; wait for it, or stop it") from None
        return lock

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = self.lock()
        try:
            yield
        finally:
            lock.release()

    def is_in_use(self) -> bool:
        if not (self.work / "lock").exists():
            return False
        try:
            with FileLock(self.work / "lock", timeout=0):
                return False
        except Timeout:
            return True

    def record_path(self, stage: Stage) -> Path:
        """Beside the results and not in `work`, so that it goes wherever they are copied."""
        return self.path / f".{stage}.json"

    def outputs(self, stage: Stage) -> list[Path]:
        return [self.path / name for name in self._record(stage)[1]]

    def fingerprint(self, stage: Stage) -> str:
        return self._record(stage)[0]

    def is_current(self, stage: Stage, fingerprint: str) -> bool:
        """Whether the stage last ran for this fingerprint, and its files are as it left them."""
        recorded, files = self._record(stage)
        return recorded == fingerprint and all(self._holds(*file) for file in files.items())

    @contextmanager
    def publishing(self, stage: Stage, fingerprint: str) -> Iterator[Path]:
        """Yields an empty folder. Once that is complete, its files replace the stage's old ones.

        A file that is the same as before keeps its date, so that nothing made from it looks stale.
        """
        self.work.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f"{stage}-", dir=self.work) as temporary:
            yield (staged := Path(temporary))
            files = sorted(file for file in staged.rglob("*") if file.is_file())
            made = {file.relative_to(staged).as_posix(): file_digest(file) for file in files}
            for name, digest in made.items():
                if not self._holds(name, digest):
                    (self.path / name).parent.mkdir(exist_ok=True)
                    replace_file(staged / name, self.path / name)
        self._keep_only(stage, fingerprint, made)

    def withdraw(self, stage: Stage) -> None:
        """Remove what the stage last made."""
        self._keep_only(stage, "", {})

    def _keep_only(self, stage: Stage, fingerprint: str, made: dict[str, str]) -> None:
        for name in self._record(stage)[1].keys() - made.keys():
            (self.path / name).unlink(missing_ok=True)
        write_json(self.record_path(stage), {"fingerprint": fingerprint, "files": made})

    def _holds(self, name: str, digest: str) -> bool:
        return (self.path / name).is_file() and file_digest(self.path / name) == digest

    def _record(self, stage: Stage) -> tuple[str, dict[str, str]]:
        try:
            record = read_json(self.record_path(stage))
        except (FileNotFoundError, ValueError):
            return "", {}
        # The record may have come with a copied folder, so it is not trusted with other files.
        inside = self.path.resolve()
        files = record["files"].items()
        kept = {name: d for name, d in files if (inside / name).resolve().is_relative_to(inside)}
        return record["fingerprint"], kept
