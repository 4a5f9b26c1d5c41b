"""Compile the engines' numba core, unless it is in the cache."""

from prestudy.runner.exits import as_program

with as_program():
    from prestudy.engines.setup import ensure_kernels

    ensure_kernels()
