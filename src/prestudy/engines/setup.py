"""What is installed and compiled once, before any fit. Each study waits only for its own part."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from prestudy.families.family import Family
from prestudy.families.table import VARIANTS
from prestudy.study.spec import FitSettings
from prestudy.toolchain.cache import is_there, require_writable
from prestudy.toolchain.cmdstan import choose_cmdstan, require_installable
from prestudy.toolchain.kernels import (
    is_compiled,
    kernel_folder,
    kernel_lock,
    kernel_mark,
    kernel_name,
)
from prestudy.toolchain.program import ensure_program, program_path


@dataclass(frozen=True)
class Needs:
    cmdstan: bool = False
    # Parts of the core, as `warm_up.py` names them, and families' general kernels.
    kernels: frozenset[str] = frozenset()

    @classmethod
    def of(cls, fits: Iterable[tuple[FitSettings, Family]]) -> Self:
        cmdstan, kernels = False, set()
        for settings, family in fits:
            cmdstan |= settings.traits.needs_cmdstan
            if settings.is_bayesian:
                # Stan's whitening, and the power that no sample can pass, use REML's parts.
                kernels |= {"posterior", "reml"}
            else:
                kernels.add("reml" if family.is_normal else "laplace_deviance")
            if not family.fast_path:
                kernels.add(kernel_name(family))
        return cls(cmdstan, frozenset(kernels))

    @property
    def lacks_stan(self) -> bool:
        return self.cmdstan and not is_there(program_path(choose_cmdstan()))

    def lacking_kernels(self, on_any_cpu: bool = False) -> list[str]:
        """For this machine's CPU, or else those that no kind of CPU has."""
        return sorted(part for part in self.kernels if not is_compiled(part, on_any_cpu))

    def require_cache(self, on_any_cpu: bool = False) -> None:
        """Refuse a cache that cannot take what it lacks. A complete one may be read-only."""
        if self.lacking_kernels(on_any_cpu):
            require_writable(kernel_folder())
        if self.lacks_stan:
            require_installable(choose_cmdstan())
            require_writable(program_path(choose_cmdstan()).parent)

    def set_up(self) -> None:
        self.require_cache()
        if self.cmdstan:
            ensure_program(choose_cmdstan())
        self.compile_kernels()

    def compile_kernels(self) -> None:
        """Under a lock, so that of the jobs on one kind of CPU only the first compiles."""
        for part in self.lacking_kernels():
            with kernel_lock("compiling"):
                if not is_compiled(part):
                    from prestudy.engines.warm_up import warm_up

                    warm_up(part)
                    kernel_mark(part).touch()


def set_up(settings: FitSettings, family: Family) -> None:
    Needs.of([(settings, family)]).set_up()


def all_needs() -> Needs:
    return Needs.of((FitSettings(engine=e), family) for e in ("ml", "stan") for family in VARIANTS)
