"""Raw views and calls into LAPACK, which cost no allocation and no reference count."""

from typing import Any

import numpy as np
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


def _borrowed(_: Any, value: Any) -> Any:
    """Arguments of an entry point, whose arrays Python keeps alive, without reference counts.

    Each call would count every array in a record up and down, which takes a fifth of a small fit.
    No such array may be returned.
    """

    def strip(context: Any, builder: Any, kind: Any, held: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, held)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        for at, member in enumerate(getattr(kind, "types", ())):
            own = strip(context, builder, member, builder.extract_value(held, at))
            held = builder.insert_value(held, own, at)
        return held

    return value(value), lambda context, builder, _, given: strip(context, builder, value, given[0])


borrowed: Any = intrinsic(_borrowed)


def bind(library: str, name: str, arguments: int) -> Any:
    """One of SciPy's routines; by name and not by address, which numba could not cache."""
    add_symbol(f"prestudy_{name}", get_cython_function_address(f"scipy.linalg.{library}", name))
    return types.ExternalFunction(f"prestudy_{name}", types.void(*[types.voidptr] * arguments))
