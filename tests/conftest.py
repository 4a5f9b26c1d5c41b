import os

# Tests run side by side, so threads would only get in each other's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings
from stan_functions import stan  # noqa: F401

from prestudy.engines.setup import all_needs
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import ensure_program

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def program():
    """The real Stan program, installed and compiled on first use, as is the numba core."""
    all_needs().set_up()
    return ensure_program(choose_cmdstan())
