"""The numerics that all engines share, compiled by numba."""
