"""A family's general kernel: written and compiled when it is first used, and kept in the cache."""

import sys
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location

from prestudy.families.family import Family
from prestudy.files import atomically
from prestudy.toolchain.kernels import kernel_folder, kernel_name


@cache
def kernel_address(family: Family) -> int:
    file = kernel_folder() / f"{kernel_name(family)}.py"
    if not file.exists():
        from prestudy.numerics.symbolic import kernel_source

        lower_bounds = [0, 0] if family.is_ordinal else [kind.lower for kind in family.parameters]
        with atomically(file) as unfinished:
            unfinished.write_text(kernel_source(family.log_density, lower_bounds), "utf-8")
    found = spec_from_file_location(file.stem, file)
    assert found and found.loader
    # There numba finds the module of what it has cached, and the machine code stays alive.
    module = sys.modules.setdefault(file.stem, module_from_spec(found))
    if not hasattr(module, "kernel"):
        found.loader.exec_module(module)
    return module.kernel.address
