"""How large must a study be? Power and precision for multilevel models, by simulation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from prestudy.errors import InputError, RunError
from prestudy.resources import SNAKEFILE

if TYPE_CHECKING:
    from prestudy.api import fit, load, run, simulate
    from prestudy.inference.bayes.observed import log_bayes_factor

__all__ = [
    "SNAKEFILE",
    "InputError",
    "RunError",
    "fit",
    "load",
    "log_bayes_factor",
    "run",
    "simulate",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `prestudy --help` and each job load only what they need."""
    if name not in __all__:
        raise AttributeError(f"module 'prestudy' has no attribute '{name}'")
    module = "inference.bayes.observed" if name == "log_bayes_factor" else "api"
    return getattr(import_module(f"prestudy.{module}"), name)
