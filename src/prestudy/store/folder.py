"""One study's results folder, and what in it is up to date."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, get_args

from filelock import FileLock, Timeout

from prestudy.errors import InputError, RunError
from prestudy.files import digest, file_digest, read_json, replace_file, write_json
from prestudy.store.blocks import Blocks
from prestudy.store.format import FORMAT_VERSION
from prestudy.store.methods import is_of_first_release

Stage = Literal["tables", "figures"]

# Long enough for a run that was just interrupted to wind down.
_LOCK_WAIT_SECONDS = 15
_FIRST_RELEASE_FIGURE_CODE = "a9a1b661836589b6b954"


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

    @property
    def earlier(self) -> "ResultsFolder":
        """Has the last sound tables and figures, after a run whose own results were refused."""
        return ResultsFolder(self.path / "earlier")

    def provenance(self) -> dict[str, Any]:
        """What the last tables say of themselves. Empty if there are none."""
        for file in (self.path / "provenance.json", self.earlier.path / "provenance.json"):
            with suppress(FileNotFoundError, ValueError):
                if (found := read_json(file))["format"] > FORMAT_VERSION:
                    break
                return found
        else:
            return {}
        raise InputError(f"{self.path} has format {found['format']}; it needs a later prestudy")

    def behind_tables(self) -> list[Path]:
        """The specs and blocks that they were made from, whatever the release or the options."""
        files, made = [], self.provenance()
        for cell in made.get("cells", []):
            files += [self.blocks(cell["key"]).folder / n for n in ("spec.json", *cell["blocks"])]
            if "audit" in cell:
                files += self.blocks(cell["audit"]["key"]).used_files(made["study"]["reps"])
        return list(dict.fromkeys(files))

    def study_file(self) -> Path | None:
        """The one that was last run here, if it is still there."""
        with suppress(OSError, ValueError):
            return (self.path / read_json(self.path / ".study.json")).resolve(strict=True)
        return None

    def require_own(self, study_file: Path) -> None:
        """Refuse to replace the results of another study file with the same name."""
        if (other := self.study_file()) and not other.samefile(study_file):
            record = self.path / ".study.json"
            raise InputError(
                f"{self.path} has the results of another study file, {other}. Give this study "
                f"another name or --directory; or, to replace them, delete {record}"
            )

    def claim(self, study_file: Path) -> None:
        self.require_own(study_file)
        path = str(study_file.resolve())
        # Relative, so that a project can be moved. Windows has none from one drive to another.
        with suppress(ValueError):
            path = os.path.relpath(path, self.path.resolve())
        write_json(self.path / ".study.json", Path(path).as_posix())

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
        except OSError:  # a read-only folder
            return False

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

    def is_whole(self, stage: Stage) -> bool:
        """Whether the stage has finished, for whichever study and code, and left these files."""
        return bool(recorded := self.fingerprint(stage)) and self.is_current(stage, recorded)

    def has_figures(self) -> bool:
        """Of these tables. Figures go when their tables do, but release 0.1.0 left them."""
        if is_of_first_release({"code": self.provenance()["prestudy"].get("fitting_code")}):
            fingerprint = digest([self.fingerprint("tables"), _FIRST_RELEASE_FIGURE_CODE])
            return self.is_current("figures", fingerprint)
        return self.is_whole("figures")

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
            for name, content in made.items():
                if not self._holds(name, content):
                    (self.path / name).parent.mkdir(exist_ok=True)
                    replace_file(staged / name, self.path / name)
        self._keep_only(stage, fingerprint, made)

    def withdraw(self, stage: Stage) -> None:
        """Remove what the stage last made."""
        self._keep_only(stage, "", {})

    def set_aside(self) -> None:
        """Move the tables and figures to `earlier`, where they cannot pass for a later study's."""
        for stage in get_args(Stage):
            if not self.fingerprint(stage):
                continue
            for file in filter(Path.exists, [*self.outputs(stage), self.record_path(stage)]):
                moved = self.earlier.path / file.relative_to(self.path)
                moved.parent.mkdir(parents=True, exist_ok=True)
                replace_file(file, moved)

    def drop_earlier(self) -> None:
        for stage in get_args(Stage):
            for file in (*self.earlier.outputs(stage), self.earlier.record_path(stage)):
                file.unlink(missing_ok=True)
        for emptied in (self.earlier.path / "figures", self.earlier.path):
            with suppress(OSError):
                emptied.rmdir()

    def _keep_only(self, stage: Stage, fingerprint: str, made: dict[str, str]) -> None:
        for name in self._record(stage)[1].keys() - made.keys():
            (self.path / name).unlink(missing_ok=True)
        write_json(self.record_path(stage), {"fingerprint": fingerprint, "files": made})

    def _holds(self, name: str, content: str) -> bool:
        return (self.path / name).is_file() and file_digest(self.path / name) == content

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
