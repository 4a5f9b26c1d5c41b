"""Where numba keeps the machine code of the engines' core."""

import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from prestudy.families.family import Family
from prestudy.files import digest
from prestudy.resources import PACKAGE
from prestudy.toolchain.cache import cache_folder


@cache
def kernel_folder() -> Path:
    """A new one after any edit: numba itself notices none in a function that another calls."""
    texts = [file.read_text("utf-8") for file in sorted(PACKAGE.glob("numerics/*.py"))]
    return cache_folder() / "kernels" / digest([texts, version("numba"), sys.version])


def kernel_name(family: Family) -> str:
    """Of the module with its general kernel."""
    return f"{family.name}_{family.link.name}_{_families_digest()}"


@cache
def _families_digest() -> str:
    return digest([file.read_text("utf-8") for file in sorted(PACKAGE.glob("families/*.py"))])


def kernel_mark(part: str) -> Path:
    """Is there once that part has been compiled, and has this SciPy's Sobol points."""
    return kernel_folder() / f"complete-{part}-{_scipy_version()}"


@cache
def _scipy_version() -> str:
    return version("scipy")
