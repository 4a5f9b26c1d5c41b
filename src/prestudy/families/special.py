"""SciPy's special functions, imported at first use: reading a study file needs none of them."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    import scipy.special

    return getattr(scipy.special, name)
