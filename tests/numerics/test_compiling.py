"""What we rely on of numba beyond its usual interface. `pyproject.toml` bounds its version."""

import math
import os
import subprocess
import sys
from textwrap import dedent

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special as scipy_special

from prestudy.numerics import special, stacks
from prestudy.numerics.general import run_kernel
from prestudy.numerics.jit import compiled, in_place
from prestudy.numerics.newton import expand_at
from prestudy.numerics.pointers import view
from prestudy.toolchain.kernels import kernel_folder


def test_a_function_that_counts_no_references_cannot_allocate():
    def make():
        return np.zeros(3).sum()

    with_counts, without = compiled(make), in_place(make)
    assert numba.njit(lambda: with_counts())() == 0
    with pytest.raises(numba.NumbaError, match="NRT"):
        numba.njit(lambda: without())()


def test_machine_code_goes_to_our_cache_and_the_users_setting_stays(program):
    assert expand_at.stats.cache_path == str(kernel_folder())
    assert any(kernel_folder().glob("newton.expand_at-*.nbc"))
    assert not numba.config.CACHE_LOCATOR_CLASSES


def test_a_view_shares_its_arrays_memory():
    @numba.njit
    def fill(array):
        view(array[1:], (2, 2))[1, 0] = 7

    fill(array := np.zeros(6))
    assert array.tolist() == [0, 0, 0, 7, 0, 0]


def test_lapack_is_called_by_name():
    columns = np.random.default_rng(0).normal(size=(60, 40))
    stack = (columns.T @ columns)[..., None].copy()
    numba.njit(lambda stack: stacks.cholesky(stack))(stack)
    np.testing.assert_allclose(np.tril(stack[..., 0]), np.linalg.cholesky(columns.T @ columns))


def test_a_kernel_is_called_by_its_address():
    @numba.cfunc("void(int64, int64, CPointer(float64), CPointer(float64), CPointer(float64))")
    def kernel(task, size, eta, inputs, outputs):
        for at in range(size):
            outputs[at] = task * eta[at] + inputs[at]

    outputs = np.empty(2)
    call = numba.njit(lambda a, b, c, d: run_kernel(a, 3, b, c, d))
    call(kernel.address, np.array([1.0, 2.0]), np.array([0.5, 0.25]), outputs)
    assert outputs.tolist() == [3.5, 6.25]


@numba.njit
def of_the_normal(x):
    return special.log_normal_cdf(x), special.inverse_mills(x), special.log1p(x)


@given(st.floats(-1e4, 35) | st.floats(-8, 8))
def test_special_functions_are_accurate(x):
    mills = math.sqrt(2 / math.pi) / scipy_special.erfcx(-x / math.sqrt(2))
    expected = [scipy_special.log_ndtr(x), mills, math.log1p(x) if x > -1 else math.nan]
    np.testing.assert_allclose(of_the_normal(x), expected, rtol=1e-10, atol=1e-300)


def test_machine_code_is_saved_by_one_process_at_a_time(tmp_path):
    """Two that compile on demand in step would take the same file for different argument types."""
    (tmp_path / "racer.py").write_text(
        dedent("""
        import sys, time
        from pathlib import Path
        from numba.core.caching import IndexDataCacheFile as Files
        from prestudy.numerics.jit import entry_point

        @entry_point
        def twice(x):
            return 2 * x

        def late(self, overloads, save=Files._save_index):
            time.sleep(1)
            save(self, overloads)

        Files._save_index = late
        twice.typingctx.refresh(), twice.targetctx.refresh()
        Path(f"ready{sys.argv[1]}").touch()
        while len(list(Path().glob("ready*"))) < 2:
            time.sleep(0.01)
        twice(eval(sys.argv[1]))
        """)
    )
    where = {"cwd": tmp_path, "env": os.environ | {"PRESTUDY_CACHE": str(tmp_path)}}
    racers = [subprocess.Popen([sys.executable, "racer.py", x], **where) for x in ("1", "1.5")]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert len(list(tmp_path.rglob("*.nbc"))) == 2
