"""Where numba keeps the machine code of the engines' core."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from prestudy.families.family import Family
from prestudy.files import digest
from prestudy.resources import PACKAGE
from prestudy.toolchain.cache import cache_folder, is_there, require_writable

# With these, numba compiles for another CPU than the one that it finds.
_CPU_VARIABLES = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")


@cache
def kernel_folder() -> Path:
    """One for each kind of CPU, since a cluster's nodes differ and share the cache."""
    from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

    try:
        features = get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell, and numba then uses none
        features = ""
    cpu = [get_host_cpu_name(), features, *map(os.environ.get, _CPU_VARIABLES)]
    return cache_folder() / "kernels" / f"{_code_digest()}-{digest(cpu)[:8]}"


@cache
def _code_digest() -> str:
    """A new one after any edit: numba itself notices none in a function that another calls."""
    texts = [file.read_text("utf-8") for file in sorted(PACKAGE.glob("numerics/*.py"))]
    return digest([texts, version("numba"), sys.version])


@contextmanager
def kernel_lock(name: str) -> Iterator[None]:
    """Among all who use this kind of CPU."""
    require_writable(kernel_folder())
    kernel_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(kernel_folder() / f"{name}.lock").acquire(poll_interval=1):
        yield


def kernel_name(family: Family) -> str:
    """Of the module with its general kernel."""
    return f"{family.name}_{family.link.name}_{_families_digest()}"


@cache
def _families_digest() -> str:
    return digest([file.read_text("utf-8") for file in sorted(PACKAGE.glob("families/*.py"))])


def kernel_mark(part: str) -> Path:
    """Is there once that part has been compiled, and has this SciPy's Sobol points."""
    return kernel_folder() / f"complete-{part}-{_scipy_version()}"


def is_compiled(part: str, on_any_cpu: bool = False) -> bool:
    mark = kernel_mark(part)
    if is_there(mark):
        return True
    kernels = mark.parents[1]
    return on_any_cpu and is_there(kernels) and any(kernels.glob(f"{_code_digest()}-*/{mark.name}"))


@cache
def _scipy_version() -> str:
    return version("scipy")
