"""The Stan program, compiled once for each CmdStan and kept in the user's cache."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from prestudy.errors import RunError
from prestudy.files import atomically
from prestudy.resources import ROOT
from prestudy.toolchain.cache import cache_folder, is_there, require_writable
from prestudy.toolchain.cmdstan import CmdStan, install

SOURCE = ROOT / "stan"
_NAME = "multilevel"
# No -march: a cluster's nodes differ. CmdStan's own STAN_NO_RANGE_CHECKS switch would rebuild its
# main.o, and precompiled headers are written into its folder too, which may be read-only.
_MAKE_SETTINGS = (
    "STANCFLAGS=--O1 --include-paths={folder}",
    "CXXFLAGS_OPTIM=-DSTAN_NO_RANGE_CHECKS -fno-math-errno",
    "PRECOMPILED_HEADERS=false",
)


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
    if cmdstan.prefix is None:
        return dict(os.environ)
    path = f"{cmdstan.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return dict(os.environ, PATH=path, CXX="c++")


def compiler_version(cmdstan: CmdStan) -> str | None:
    """None on a machine that has the results but no compiler."""
    environment = build_environment(cmdstan)
    command = [environment.get("CXX", "c++"), "--version"]
    try:
        said = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    except OSError:
        return None
    return said.partition("\n")[0].rpartition("/")[2] or None


def _compile(cmdstan: CmdStan, source: Path, program: Path) -> None:
    # A scratch folder, since make cannot take a path with spaces and the source may be read-only.
    with tempfile.TemporaryDirectory(prefix="prestudy-") as scratch:
        folder = Path(scratch)
        for file in source.rglob("*.stan"):
            (folder / file.relative_to(source)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, folder / file.relative_to(source))
        settings = [setting.format(folder=folder) for setting in _MAKE_SETTINGS]
        built = subprocess.run(
            ["make", *settings, str(folder / _NAME)],
            cwd=cmdstan.path,
            env=build_environment(cmdstan),
            capture_output=True,
            text=True,
        )
        if built.returncode:
            raise RunError(f"CmdStan in {cmdstan.path} could not compile:\n{built.stderr[-3000:]}")
        with atomically(program) as unfinished:
            shutil.copy(folder / _NAME, unfinished)
