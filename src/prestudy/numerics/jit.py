"""The decorators that compile a function and keep its machine code in the user's cache."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.caching import InTreeCacheLocator

from prestudy.toolchain.kernels import kernel_folder, kernel_mark

Function = TypeVar("Function", bound=Callable[..., Any])

_jit: Any = numba.jit
# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def compiled(function: Function) -> Function:
    """For a function that only other compiled ones call."""
    return _jit(function, no_cpython_wrapper=True, _nrt=True, **_OPTIONS)


def in_place(function: Function) -> Function:
    """For such a one that makes no array. It counts no references, which small fits would feel."""
    return _jit(function, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)


def inlined(function: Function) -> Function:
    """For a small one: a view, or a function of numbers around which a loop should vectorise."""
    return _jit(function, no_cpython_wrapper=True, forceinline=True, _nrt=True, **_OPTIONS)


def pasted(function: Function) -> Function:
    """For a part of a large function. On its own, all that it calls would be optimised again."""
    return _jit(function, inline="always", **_OPTIONS)


class _Locator(InTreeCacheLocator):
    """By the source's content and not its path, so that a new installation compiles nothing."""

    def get_cache_path(self) -> str:
        return str(kernel_folder())

    def ensure_cache_path(self) -> None:
        """numba tries a write here, though a cache that is complete need only be read."""
        if not kernel_mark().exists():
            super().ensure_cache_path()


def entry_point(function: Function) -> Function:
    """For one that Python calls."""
    # numba chooses the folder now, and the setting is shared with the user's own code.
    config: Any = numba.config
    usual, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{__name__}._Locator"
    try:
        return _jit(function, cache=True, **_OPTIONS)
    finally:
        config.CACHE_LOCATOR_CLASSES = usual
