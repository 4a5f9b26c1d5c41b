"""Raw views and calls into LAPACK and kernels, which cost no allocation and no reference count."""

from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.binding import add_symbol
from numba import carray, types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from prestudy.arrays import Floats
from prestudy.numerics.jit import inlined


def _address(_: Any, value: Any) -> Any:
    """Of an array's data, or of a copy of a number: Fortran takes everything so."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(value, types.Array):
            pointer = context.make_array(value)(context, builder, arguments[0]).data
        else:
            pointer = cgutils.alloca_once_value(builder, arguments[0])
        return builder.bitcast(pointer, cgutils.voidptr_t)

    return types.voidptr(value), generate


address: Any = intrinsic(_address)


@inlined
def view(array: Floats, shape: Any) -> Floats:
    """The start of a contiguous array, in another shape. It does not keep that array alive."""
    return carray(address(array), shape, np.float64)


def _call_kernel(_: Any, kernel: Any, task: Any, size: Any, a: Any, b: Any, c: Any) -> Any:
    """Call the `c_function` at the address `kernel`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments[1:]])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.void(*[types.int64] * 3, *[types.voidptr] * 3), generate


call_kernel: Any = intrinsic(_call_kernel)


def bind(library: str, name: str, arguments: int) -> Any:
    """One of SciPy's routines; by name and not by address, which numba could not cache."""
    add_symbol(f"prestudy_{name}", get_cython_function_address(f"scipy.linalg.{library}", name))
    return types.ExternalFunction(f"prestudy_{name}", types.void(*[types.voidptr] * arguments))
