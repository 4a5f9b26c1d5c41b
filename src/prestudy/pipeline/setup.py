"""What is installed and compiled once, before any fit."""

from collections.abc import Collection

from prestudy.study.spec import FitSettings
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.kernels import kernel_mark
from prestudy.toolchain.program import ensure_program, program_path


def lacks_stan(settings: Collection[FitSettings]) -> bool:
    return any(s.is_bayesian for s in settings) and not program_path(choose_cmdstan()).exists()


def lacks_kernels(settings: Collection[FitSettings]) -> bool:
    return bool(settings) and not kernel_mark().exists()


def set_up(settings: FitSettings) -> None:
    if settings.is_bayesian:
        ensure_program(choose_cmdstan())
    ensure_kernels()


def ensure_kernels() -> None:
    """Under a lock, so that jobs neither compile side by side nor write over one another."""
    from filelock import FileLock

    if kernel_mark().exists():
        return
    kernel_mark().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(kernel_mark().with_suffix(".lock")):
        from prestudy.engines.warm_up import warm_up

        warm_up()
        kernel_mark().touch()
