"""The Stan program, compiled once for each CmdStan and kept in the user's cache."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from prestudy.errors import RunError
from prestudy.files import atomically
from prestudy.resources import ROOT
from prestudy.toolchain.cache import cache_folder, is_there, require_writable
from prestudy.toolchain.cmdstan import CmdStan, install, is_installed

SOURCE = ROOT / "stan"
_NAME = "multilevel"
# No -march: a cluster's nodes differ. CmdStan's own STAN_NO_RANGE_CHECKS switch would rebuild its
# main.o, and precompiled headers are written into its folder too, which may be read-only.
_MAKE_SETTINGS = (
    "STANCFLAGS=--O1 --include-paths={folder}",
    "CXXFLAGS_OPTIM=-DSTAN_NO_RANGE_CHECKS -fno-math-errno",
    "PRECOMPILED_HEADERS=false",
)
# The activation scripts would keep these, as a cluster's module or another environment set them.
_OTHER_COMPILER = re.compile(r"AR|AS|CC|CPP|CXX|LD|(C|CPP|CXX|LD)FLAGS|CONDA_BUILD")


def program_path(cmdstan: CmdStan, source: Path = SOURCE) -> Path:
    """Where the executable is, or will be. It is tied to its CmdStan's path."""
    digest = hashlib.sha256(repr((str(cmdstan.path), cmdstan.version, _MAKE_SETTINGS)).encode())
    for file in sorted(source.rglob("*.stan")):
        digest.update(file.read_bytes())
    return cache_folder() / "programs" / digest.hexdigest()[:16] / _NAME


def ensure_program(cmdstan: CmdStan, source: Path = SOURCE) -> Path:
    """Install CmdStan and compile, as far as that is still needed."""
    from filelock import FileLock

    program = program_path(cmdstan, source)
    install(cmdstan)
    if is_there(program):
        return program
    require_writable(program.parent)
    program.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(program.with_suffix(".lock")):
        if not program.exists():
            _compile(cmdstan, source, program)
    return program


def build_environment(cmdstan: CmdStan) -> dict[str, str]:
    """The variables under which `make` finds this CmdStan's compiler."""
    return _activated(cmdstan.prefix) if cmdstan.prefix else dict(os.environ)


def _activated(prefix: Path) -> dict[str, str]:
    """As after `conda activate`, whose scripts name the compiler, its flags and Apple's headers."""
    from rattler.shell import ActivationVariables, Shell, activate

    script = activate(prefix, ActivationVariables(), Shell.bash).script
    report = [sys.executable, "-I", "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
    done = _run(
        ["bash", "-c", f'{{\n{script}\n}} >&2\nexec "$@"', "bash", *report],
        {name: value for name, value in os.environ.items() if not _OTHER_COMPILER.fullmatch(name)},
    )
    if done.returncode:
        raise RunError(f"the compiler in {prefix} could not be set up:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout)


def compiler_version(cmdstan: CmdStan) -> str | None:
    """None on a machine that has the results but no compiler."""
    if not is_installed(cmdstan):
        return None
    try:
        environment = build_environment(cmdstan)
        said = _run([environment.get("CXX", "c++"), "--version"], environment).stdout
    except OSError:
        return None
    return said.partition("\n")[0].rpartition("/")[2] or None


def _run(
    command: list[str], environment: dict[str, str], folder: Path | None = None
) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def _compile(cmdstan: CmdStan, source: Path, program: Path) -> None:
    # A scratch folder, since make cannot take a path with spaces and the source may be read-only.
    with tempfile.TemporaryDirectory(prefix="prestudy-") as scratch:
        folder = Path(scratch)
        for file in source.rglob("*.stan"):
            (folder / file.relative_to(source)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, folder / file.relative_to(source))
        settings = [setting.format(folder=folder) for setting in _MAKE_SETTINGS]
        command = ["make", *settings, str(folder / _NAME)]
        built = _run(command, build_environment(cmdstan), cmdstan.path)
        if built.returncode:
            raise RunError(f"CmdStan in {cmdstan.path} could not compile:\n{built.stderr[-3000:]}")
        with atomically(program) as unfinished:
            shutil.copy(folder / _NAME, unfinished)
