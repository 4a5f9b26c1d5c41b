"""Compile the engines' numba core, unless it is in the cache."""

from prestudy.pipeline.exits import as_program

with as_program():
    from prestudy.pipeline.setup import ensure_kernels

    ensure_kernels()
