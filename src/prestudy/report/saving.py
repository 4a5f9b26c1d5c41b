"""A figure as PNG and PDF."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from prestudy.files import atomically
from prestudy.report.style import styled

_DOTS_PER_INCH = 200
_LONGEST_STEM = 60
# Without a date, the same figure gives the same bytes.
_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
}


@styled()
def save_figure(figure: Figure, folder: Path, name: str) -> list[Path]:
    paths = [folder / f"{name}.{suffix}" for suffix in _FORMATS]
    for path, (suffix, options) in zip(paths, _FORMATS.items(), strict=True):
        with atomically(path) as unfinished:
            figure.savefig(unfinished, format=suffix, dpi=_DOTS_PER_INCH, **options)
    return paths


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """For each name, ASCII that no other has, even on a file system that ignores case."""
    stems: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = base = re.sub(r"\W+", "_", plain)[:_LONGEST_STEM].strip("_") or "parameter"
        taken, number = {other.lower() for other in stems.values()}, 1
        while stem.lower() in taken:
            number += 1
            stem = f"{base}_{number}"
        stems[name] = stem
    return stems
