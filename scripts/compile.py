"""Compile the Stan program, unless it is in the cache."""

from prestudy.runner.exits import as_program

with as_program():
    from prestudy.toolchain.cmdstan import choose_cmdstan
    from prestudy.toolchain.program import ensure_program

    ensure_program(choose_cmdstan())
