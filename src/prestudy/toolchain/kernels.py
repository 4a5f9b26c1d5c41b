"""Where numba keeps the machine code of the engines' core."""

import hashlib
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from prestudy.resources import PACKAGE
from prestudy.toolchain.cache import cache_folder


@cache
def kernel_folder() -> Path:
    """A new one after any edit: numba itself notices none in a function that another calls."""
    sources = sorted((PACKAGE / "numerics").glob("*.py"))
    texts = [file.read_bytes() for file in sources]
    digest = hashlib.sha256(repr((texts, version("numba"), sys.version)).encode())
    return cache_folder() / "kernels" / digest.hexdigest()[:16]


def kernel_mark() -> Path:
    """Is there once all of the core has been compiled, and this SciPy's Sobol points are stored."""
    return kernel_folder() / f"complete-{_scipy_version()}"


@cache
def _scipy_version() -> str:
    return version("scipy")
