"""Digests of the code behind each stage, so that an edit reruns that stage and no earlier one."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from prestudy.files import digest
from prestudy.resources import PACKAGE, ROOT

_FITTING = (
    "arrays.py",
    "families/*.py",
    "model/*.py",
    "study/design.py",
    "study/engines.py",
    "study/spec.py",
    "study/truth.py",
    "simulation/*.py",
    "numerics/*.py",
    "engines/**/*.py",
    "inference/*.py",
    "store/covariance.py",
    "store/estimates.py",
    "runner/replicate.py",
)
# These refuse input or print, and so decide no stored number.
_NOT_FITTING = (
    "model/effect_sizes.py",
    "simulation/check.py",
    "simulation/loading.py",
    "engines/costs.py",
    "engines/setup.py",
    "simulation/size.py",
)
_FITTING_LIBRARIES = ("numpy", "numba", "scipy", "pandas", "cmdstanpy", "arviz-stats")


@cache
def fitting_code() -> str:
    files = [file for file in _files(*_FITTING) if file not in _files(*_NOT_FITTING)]
    return _code_digest([*files, *sorted((ROOT / "stan").rglob("*.stan"))])


@cache
def test_code() -> str:
    """Of the simple tests' trajectories."""
    model = ("arrays.py", "model/arithmetic.py", "model/distributions.py", "model/hypotheses.py")
    return _code_digest(
        _files("inference/bayes/*.py", "study/evidence.py", "simulation/streams.py", *model)
    )


@cache
def fitting_libraries() -> dict[str, str]:
    return {name: version(name) for name in _FITTING_LIBRARIES}


def table_code() -> str:
    stored = ("store/tables.py", "store/provenance.py", "study/plans.py", "study/goals.py")
    return _code_digest(_files("planning/*.py", *stored))


def figure_code() -> str:
    return _code_digest(_files("report/**/*.py", "report/templates/*", "store/results.py"))


@cache
def _files(*patterns: str) -> list[Path]:
    found = [list(PACKAGE.glob(pattern)) for pattern in patterns]
    # A file that has moved must not quietly stop counting.
    assert all(found), patterns
    return sorted(file for files in found for file in files)


def _code_digest(files: list[Path]) -> str:
    return digest([_statements(file) for file in files])


def _statements(file: Path) -> list[str]:
    """The lines that are neither blank nor comments."""
    comment = "#" if file.suffix == ".py" else "//"
    lines = file.read_text("utf-8").splitlines()
    return [line for line in lines if line.strip() and not line.lstrip().startswith(comment)]
