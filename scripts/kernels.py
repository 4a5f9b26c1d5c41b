"""Compile the named parts of the engines' numba core, or all, unless they are in the cache."""

import sys

from prestudy.runner.exits import as_program

with as_program():
    from prestudy.engines.setup import Needs, all_needs

    Needs(kernels=frozenset(sys.argv[1:]) or all_needs().kernels).set_up()
