"""What an installation asks for: Python's version, and the packages."""

import ast
import os
import subprocess
import sys
import tomllib
from importlib.metadata import metadata, packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
REQUIRED = [Requirement(text) for text in PROJECT["dependencies"]]
NEWEST = max(
    int(line.rpartition(".")[2])
    for line in metadata("numba").get_all("Classifier")
    if line.startswith("Programming Language :: Python :: 3.")
)


def test_every_imported_package_is_declared():
    imported = set()
    for file in (*ROOT.glob("src/**/*.py"), *ROOT.glob("scripts/*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert not imported & {"fcntl", "grp", "pwd", "resource", "termios"}, "Windows has none"
    providers, declared = packages_distributions(), {package.name for package in REQUIRED}
    for module in imported - sys.stdlib_module_names - {"prestudy"}:
        assert declared & set(map(canonicalize_name, providers[module])), module


def test_windows_gets_no_slurm_plugin_whose_import_would_stop_snakemake():
    [marker] = [package.marker for package in REQUIRED if "slurm" in package.name]
    assert marker.evaluate() and not marker.evaluate({"sys_platform": "win32"})


@pytest.mark.parametrize("minor", range(11, NEWEST + 1))
def test_each_python_has_one_pin_of_each_dependency(minor):
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    pins = [p for p in pins if not p.marker or p.marker.evaluate({"python_version": f"3.{minor}"})]
    for package in REQUIRED:
        [[pinned]] = [pin.specifier for pin in pins if pin.name == package.name]
        assert pinned.version in package.specifier


@pytest.mark.parametrize(
    ("minor", "machine", "refusal"),
    [
        (10, "arm64", f"needs Python 3.11 to 3.{NEWEST}, not 3.10"),
        (11, "arm64", None),
        (NEWEST, "arm64", None),
        (NEWEST + 1, "arm64", f"needs Python 3.11 to 3.{NEWEST}, not"),
        (11, "x86_64", "Intel"),
    ],
)
def test_make_and_pip_take_the_pythons_that_numba_supports(tmp_path, minor, machine, refusal):
    (tmp_path / "sitecustomize.py").write_text(
        f"import platform, sys; sys.version_info = (3, {minor}, 0)\n"
        f"platform.system, platform.machine = lambda: 'Darwin', lambda: '{machine}'"
    )
    done = subprocess.run(
        ["make", "--silent", f"PYTHON={sys.executable}", "check-python"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode and refusal in done.stderr) if refusal else not done.returncode
    assert (f"3.{minor}" in SpecifierSet(PROJECT["requires-python"])) == (11 <= minor <= NEWEST)
