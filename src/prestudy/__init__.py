"""How large must a study be? Power and precision for multilevel models, by simulation."""

from typing import TYPE_CHECKING, Any

from prestudy.errors import InputError, RunError

if TYPE_CHECKING:
    from prestudy.api import fit, load, run, simulate

__all__ = ["InputError", "RunError", "fit", "load", "run", "simulate"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `prestudy --help` and each job load only what they need."""
    if name not in __all__:
        raise AttributeError(f"module 'prestudy' has no attribute '{name}'")
    from prestudy import api

    return getattr(api, name)
