"""The decorators that compile a function and keep its machine code in the user's cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, InTreeCacheLocator

from prestudy.toolchain.kernels import kernel_folder, kernel_lock

Function = TypeVar("Function", bound=Callable[..., Any])

_jit: Any = numba.jit
# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
}
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """For a function that only other compiled ones call."""
    return _jit(function, _nrt=True, **_INTERNAL)


def in_place(function: Function) -> Function:
    """For such a one that makes no array. It counts no references, which small fits would feel."""
    return _jit(function, _nrt=False, **_INTERNAL)


def inlined(function: Function) -> Function:
    """For a small one: a view, or a function of numbers around which a loop should vectorise."""
    return _jit(function, forceinline=True, _nrt=True, **_INTERNAL)


def pasted(function: Function) -> Function:
    """For a part of a large function. On its own, all that it calls would be optimised again."""
    return _jit(function, inline="always", **_OPTIONS)


class _Locator(InTreeCacheLocator):
    """By the source's content and not its path, so that a new installation compiles nothing."""

    def get_cache_path(self) -> str:
        return str(kernel_folder())

    def ensure_cache_path(self) -> None:
        """numba tries a write here, though what is compiled already need only be read."""
        kernel_folder().mkdir(parents=True, exist_ok=True)


class _Cache(FunctionCache):
    def save_overload(self, sig: Any, data: Any) -> None:
        """numba takes the first free file number, so two processes could swap their code."""
        with kernel_lock("saving"):
            super().save_overload(sig, data)


@contextmanager
def _in_our_cache() -> Iterator[None]:
    """numba chooses the folder as it decorates, and the setting is shared with the user's code."""
    config: Any = numba.config
    usual, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{__name__}._Locator"
    try:
        yield
    finally:
        config.CACHE_LOCATOR_CLASSES = usual


@_in_our_cache()
def entry_point(function: Function) -> Function:
    """For one that Python calls."""
    dispatcher = _jit(function, no_cfunc_wrapper=True, **_OPTIONS)
    dispatcher._cache = _Cache(function)
    return dispatcher


@_in_our_cache()
def c_function(function: Callable[..., None]) -> Any:
    """For a family's kernel. The rest calls it by its address, and so compiles once for all."""
    signature = "void(int64, int64, CPointer(float64), CPointer(float64), CPointer(float64))"
    return numba.cfunc(signature, cache=True, **_OPTIONS)(function)
