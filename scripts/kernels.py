"""Compile the engines' numba core, unless it is in the cache."""

from prestudy.pipeline.exits import reporting_errors
from prestudy.pipeline.setup import ensure_kernels

with reporting_errors():
    ensure_kernels()
