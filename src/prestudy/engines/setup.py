"""What is installed and compiled once, before any fit."""

from collections.abc import Collection

from prestudy.study.spec import FitSettings
from prestudy.toolchain.cache import is_there, require_writable
from prestudy.toolchain.cmdstan import choose_cmdstan, require_installable
from prestudy.toolchain.kernels import kernel_mark
from prestudy.toolchain.program import ensure_program, program_path


def lacks_stan(settings: Collection[FitSettings]) -> bool:
    is_needed = any(s.traits.needs_cmdstan for s in settings)
    return is_needed and not is_there(program_path(choose_cmdstan()))


def lacks_kernels(settings: Collection[FitSettings]) -> bool:
    return bool(settings) and not is_there(kernel_mark())


def require_cache(settings: Collection[FitSettings]) -> None:
    """Refuse a cache that cannot take what it lacks. One that lacks nothing may be read-only."""
    if lacks_kernels(settings):
        require_writable(kernel_mark().parent)
    if lacks_stan(settings):
        require_installable(choose_cmdstan())
        require_writable(program_path(choose_cmdstan()).parent)


def set_up(settings: FitSettings) -> None:
    require_cache([settings])
    if settings.traits.needs_cmdstan:
        ensure_program(choose_cmdstan())
    ensure_kernels()


def ensure_kernels() -> None:
    """Under a lock, so that jobs neither compile side by side nor write over one another."""
    from filelock import FileLock

    if is_there(kernel_mark()):
        return
    require_writable(kernel_mark().parent)
    kernel_mark().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(kernel_mark().with_suffix(".lock")):
        from prestudy.engines.warm_up import warm_up

        warm_up()
        kernel_mark().touch()
