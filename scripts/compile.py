"""Compile the Stan program, unless it is in the cache."""

from prestudy.pipeline.exits import reporting_errors
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import ensure_program

with reporting_errors():
    ensure_program(choose_cmdstan())
