"""Stored fits: `blocks/<key>/<first>-<last>.parquet`, beside the spec that the key names."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from prestudy.errors import RunError
from prestudy.files import atomically, digest, read_json, write_json
from prestudy.model.estimands import free_names
from prestudy.store.format import FORMAT_METADATA, FORMAT_VERSION
from prestudy.store.methods import engine_of, is_of_first_release, objections, software
from prestudy.study.engines import TRAITS
from prestudy.study.evidence import AnySpec, read_spec
from prestudy.study.spec import Spec
from prestudy.toolchain.cmdstan import choose_cmdstan

if TYPE_CHECKING:
    import pyarrow as pa

_PARQUET_END = b"PAR1"


class Span(NamedTuple):
    """Replications, counted from 1, with both ends included."""

    first: int
    last: int

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"

    @property
    def reps(self) -> range:
        return range(self.first, self.last + 1)


@cache
def _installed(engine: str | None) -> dict[str, str]:
    """The versions that a block records. They are no part of its key."""
    names = ["prestudy", "numpy", "scipy", *["numba", "pandas"] * bool(engine)]
    if not (engine and TRAITS[engine].needs_cmdstan):
        return {name: version(name) for name in names}
    names += ["cmdstanpy", "arviz-stats"]
    return {name: version(name) for name in names} | {"cmdstan": choose_cmdstan().version}


def resolved(spec: AnySpec) -> dict[str, Any]:
    return spec.model_dump(mode="json", exclude_none=True)


def describe_spec(spec: AnySpec) -> dict[str, Any]:
    """Everything that determines a cell's fits."""
    stored = resolved(spec)
    if spec.fit and (derived := spec.derived_estimands):
        fitted = {name: text for name, text in spec.estimands.items() if name not in derived}
        used = {name for text in fitted.values() for name in free_names(text)}
        constants = {name: value for name, value in spec.constants.items() if name in used}
        stored |= {"estimands": fitted, "constants": constants}
    return {"format": FORMAT_VERSION, "software": software(engine_of(spec)), "spec": stored}


def key_of(described: dict[str, Any]) -> str:
    return digest({part: described[part] for part in ("format", "software", "spec")})


def unstored(spec: AnySpec) -> dict[str, Any] | None:
    """The parts of the spec from which `describe_spec` leaves something out."""
    is_cut = spec.fit and spec.derived_estimands
    return spec.model_dump(include={"estimands", "constants"}) if is_cut else None


@dataclass(frozen=True)
class Blocks:
    """The blocks under one key."""

    folder: Path
    # With a cell's, they are described and read as that cell, with all its estimands.
    unstored: dict[str, Any] | None = None

    def path(self, span: Span) -> Path:
        return self.folder / f"{span}.parquet"

    def write_spec(self, described: dict[str, Any]) -> None:
        """Unless it is there and whole."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            if key_of(read_json(self.folder / "spec.json")) == self.folder.name:
                return
        write_json(self.folder / "spec.json", described)

    def described(self) -> dict[str, Any]:
        stored = read_json(self.folder / "spec.json")
        return stored | {"spec": stored["spec"] | (self.unstored or {})}

    def read_spec(self) -> AnySpec:
        """Refuses if this installation would not give the key's numbers."""
        stored = self.described()
        spec = read_spec(stored["spec"])
        changed = objections(stored, spec, bayes_factors=False)
        if changed or key_of(read_json(self.folder / "spec.json")) != self.folder.name:
            what = f"software ({'; '.join(changed)})" if changed else "spec"
            raise RunError(
                f"the {what} changed after this job was planned. "
                "Nothing was stored; start the run again."
            )
        return spec

    def has(self, span: Span) -> bool:
        """Whether the block is there to its end."""
        try:
            with self.path(span).open("rb") as file:
                file.seek(-len(_PARQUET_END), os.SEEK_END)
                return file.read() == _PARQUET_END
        except OSError:
            return False

    def cover(self, reps: int) -> tuple[list[Span], list[Span]]:
        """The stored blocks that hold replications 1 to `reps`, and the gaps between them."""
        names = (re.fullmatch(r"(\d+)-(\d+)", file.stem) for file in self.folder.glob("*.parquet"))
        stored = sorted(Span(int(name[1]), int(name[2])) for name in names if name)
        used, gaps, following = [], [], 1
        for span in stored:
            if following <= min(span.last, reps) and span.first <= reps and self.has(span):
                if span.first > following:
                    gaps.append(Span(following, span.first - 1))
                used.append(span)
                following = span.last + 1
        return used, gaps + [Span(following, reps)] * (following <= reps)

    def write(self, span: Span, table: "pa.Table", seconds: float = 0) -> None:
        """`seconds` is how long the fits took."""
        import pyarrow.parquet as pq

        metadata = FORMAT_METADATA | {"fit_seconds": f"{seconds:.3f}"}
        if (self.folder / "spec.json").exists():
            described = read_json(self.folder / "spec.json")
            engine = described["spec"].get("fit", {}).get("engine")
            metadata["fitted_with"] = json.dumps(_installed(engine))
            if engine and table["engine"].unique().to_pylist() != [engine]:
                # From now on, these fits hold only while stan stays as it is.
                write_json(self.folder / "spec.json", described | {"handed_to": software("stan")})
        with atomically(self.path(span)) as unfinished:
            pq.write_table(
                table.replace_schema_metadata(metadata),
                unfinished,
                compression="zstd",
                write_page_checksum=True,
                use_dictionary=[field.name for field in table.schema if field.type == "string"],
                use_byte_stream_split=[
                    f"{field.name}.list.element" for field in table.schema if field.type.num_fields
                ],
            )

    def fitted_with(self, reps: int) -> list[dict[str, str]]:
        """For each block, the versions of prestudy and its libraries."""
        import pyarrow.parquet as pq

        # Release 0.1.0 had them in the key.
        in_key = self.described()["software"]
        first = {"prestudy": "0.1.0" + " with edits" * (not is_of_first_release(in_key))}
        first |= {name: stated for name, stated in in_key.items() if name != "code"}
        footers = (pq.read_metadata(self.path(span)).metadata for span in self.cover(reps)[0])
        return [json.loads(footer.get(b"fitted_with", "null")) or first for footer in footers]

    def used_files(self, reps: int) -> list[Path]:
        """The spec, then the blocks."""
        return [self.folder / "spec.json", *map(self.path, self.cover(reps)[0])]

    def read(self, reps: int, with_quantiles: bool) -> "pa.Table":
        """Replications 1 to `reps`, each once, in order. A damaged block is set aside."""
        table, stored = self.read_stored(reps, with_quantiles)
        if stored < reps:
            self._refuse(reps, reps - stored)
        return table

    def read_some(self, reps: list[int], with_quantiles: bool) -> "pa.Table":
        """Likewise, for these replications in rising order."""
        import pyarrow.compute as pc

        table = self.read_stored(reps[-1], with_quantiles)[0].filter(pc.field("rep").isin(reps))
        if missing := len(reps) - len(table["rep"].unique()):
            self._refuse(reps[-1], missing)
        return table

    def read_stored(self, reps: int, with_quantiles: bool) -> tuple["pa.Table", int]:
        """Those of 1 to `reps` that are there and whole, and their number."""
        import pyarrow as pa

        from prestudy.store.covariance import COLUMNS, with_derived_estimands
        from prestudy.store.estimates import SCHEMA

        skipped = () if with_quantiles else ("quantiles", *(() if self.unstored else COLUMNS))
        spans, tables, stored, following = self.cover(reps)[0], [], 0, 1
        spec = Spec.model_validate(self.described()["spec"]) if self.unstored and spans else None
        for span in spans:
            table = self.read_block(span, lambda name: name not in skipped)
            if table is None:
                continue
            rows_per_rep = len(table) // len(span.reps)
            wanted = Span(max(following, span.first), min(span.last, reps)).reps
            start = (wanted.start - span.first) * rows_per_rep
            table = table.slice(start, len(wanted) * rows_per_rep)
            table = with_derived_estimands(table, spec) if spec else table
            tables.append(table.select([c for c in table.column_names if c not in COLUMNS]))
            stored, following = stored + len(wanted), span.last + 1
        return pa.concat_tables(tables or [SCHEMA.empty_table()]), stored

    def read_block(self, span: Span, wanted: Callable[[str], bool]) -> "pa.Table | None":
        """None if it is damaged."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        content = pa.BufferReader(self.path(span).read_bytes())
        try:
            file = pq.ParquetFile(content, page_checksum_verification=True)
            return file.read(list(filter(wanted, file.schema_arrow.names)), use_threads=False)
        except (pa.ArrowInvalid, OSError):
            return None

    def set_aside_damaged(self, reps: int) -> None:
        for span in self.cover(reps)[0]:
            if self.read_block(span, lambda _: True) is None:
                self.path(span).rename(self.path(span).with_suffix(".damaged"))

    def _refuse(self, reps: int, missing: int) -> NoReturn:
        self.set_aside_damaged(reps)
        raise RunError(
            f"{missing} fits in {self.folder} are missing or damaged; run again to make them"
        )
