"""A zip file with SHA-256 sums and RO-Crate metadata. Reading one never unpacks it."""

import hashlib
import json
import mimetypes
import re
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import quote

from prestudy.errors import InputError
from prestudy.files import atomically
from prestudy.store.format import FORMAT_VERSION

INDEX = "archive.json"
SUMS = "SHA256SUMS"
NO_LICENSE = "No licence is stated."
MAX_UNPACKED_BYTES = 100 * 10**9
_MAX_JSON_BYTES = 200 * 10**6
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)

# A file's content, or where it is.
Contents = Mapping[str, Path | bytes]


def write_archive(
    path: Path, contents: Contents, title: str, description: str, license: str | None
) -> None:
    sums = {}
    with atomically(path) as unfinished, zipfile.ZipFile(unfinished, "w") as archive:
        for name, content in contents.items():
            sums[name] = _add(archive, name, content)
        sizes = {name: archive.getinfo(name).file_size for name in sums}
        crate = _crate(title, description, license or NO_LICENSE, sums, sizes)
        sums["ro-crate-metadata.json"] = _add(archive, "ro-crate-metadata.json", crate)
        _add(
            archive, SUMS, "".join(f"{digest}  {name}\n" for name, digest in sums.items()).encode()
        )


def _add(archive: zipfile.ZipFile, name: str, content: Path | bytes) -> str:
    # A bare entry, so that it carries neither an owner nor a date.
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o100644 << 16
    is_packed = name.endswith((".parquet", ".png"))
    entry.compress_type = zipfile.ZIP_STORED if is_packed else zipfile.ZIP_DEFLATED
    if isinstance(content, bytes):
        archive.writestr(entry, content)
    else:
        entry.file_size = content.stat().st_size
        with content.open("rb") as source, archive.open(entry, "w") as target:
            shutil.copyfileobj(source, target)
    return _member_digest(archive, name)


def _member_digest(archive: zipfile.ZipFile, member: str | zipfile.ZipInfo) -> str:
    digest = hashlib.sha256()
    with archive.open(member) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _crate(
    title: str, description: str, license: str, sums: dict[str, str], sizes: dict[str, int]
) -> bytes:
    from rocrate.model import ContextEntity
    from rocrate.rocrate import ROCrate

    crate = ROCrate()
    crate.name, crate.description = title, description
    if re.fullmatch(r"https?://\S+", license):
        about = {"@type": "CreativeWork", "name": license, "description": "The licence's terms"}
        crate.license = crate.add(ContextEntity(crate, license, about))
    else:
        crate.license = license
    for name, digest in sums.items():
        properties = {"name": name, "sha256": digest, "contentSize": str(sizes[name])}
        if media_type := mimetypes.guess_type(quote(name))[0]:
            properties["encodingFormat"] = media_type
        crate.add_file(dest_path=name, properties=properties)
    return json.dumps(crate.metadata.generate(), indent=1).encode()


@dataclass(frozen=True)
class Archive:
    zip: zipfile.ZipFile

    @classmethod
    def open(cls, path: Path) -> "Archive":
        try:
            archive = zipfile.ZipFile(path)
        except _UNREADABLE as error:
            raise InputError(f"cannot be read as a zip file: {error}", place=str(path)) from None
        if not {INDEX, SUMS} & set(archive.namelist()):
            raise InputError("is not a prestudy archive", place=str(path))
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                "would unpack to more than 100 GB, which is the limit", place=str(path)
            )
        return cls(archive)

    def faults(self) -> list[str]:
        """Each file that is changed, missing, not listed, or unsafe to unpack."""
        try:
            lines = self._small(SUMS).decode().splitlines()
            listed = {name: digest for digest, name in (line.split("  ", 1) for line in lines)}
        except KeyError:
            return [f"missing: {SUMS}"]
        except _UNREADABLE:
            return [f"changed: {SUMS}"]
        entries = [e for e in self.zip.infolist() if not e.is_dir() and e.filename != SUMS]
        absent = {INDEX, *listed} - {entry.filename for entry in entries}
        found = ((self._fault(entry, listed), entry.filename) for entry in entries)
        faults = [*(("missing", name) for name in sorted(absent)), *found]
        return [
            f"{fault}: {name if name.isprintable() else repr(name)}"
            for fault, name in faults
            if fault
        ]

    def _fault(self, entry: zipfile.ZipInfo, listed: dict[str, str]) -> str:
        path = PurePosixPath(entry.filename)
        is_link = entry.external_attr >> 28 == 0o12
        if path.is_absolute() or ".." in path.parts or "\\" in entry.filename or is_link:
            return "points outside the archive"
        if entry.filename not in listed:
            return "not listed"
        try:
            return "" if _member_digest(self.zip, entry) == listed[entry.filename] else "changed"
        except _UNREADABLE:
            return "changed"

    def index(self) -> dict[str, Any]:
        index = self.json(INDEX)
        if index["format"] > FORMAT_VERSION:
            raise InputError(f"the archive has format {index['format']}; it needs a later prestudy")
        return index

    def json(self, name: str) -> Any:
        return json.loads(self._small(name))

    def file(self, name: str) -> IO[bytes]:
        return self.zip.open(name)

    def _small(self, name: str) -> bytes:
        with self.zip.open(name) as file:
            return file.read(_MAX_JSON_BYTES)
