"""Which CmdStan to use: the one that $CMDSTAN names, or a pinned one in the user's cache."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from prestudy.errors import RunError
from prestudy.systems import require_unix
from prestudy.toolchain.cache import cache_folder, is_there, require_writable, unusable

PINNED_VERSION = "2.39.0"
# CmdStanPy refuses older ones.
OLDEST_VERSION = (2, 37)
# It brings make, and the compiler that it was built with.
_PACKAGES = (f"cmdstan=={PINNED_VERSION}",)
_COMPLETE = ".complete"


@dataclass(frozen=True)
class CmdStan:
    path: Path
    version: str
    # The environment that holds it, with its compiler and make, if we are the ones who install it.
    prefix: Path | None = None


def choose_cmdstan() -> CmdStan:
    """`$CMDSTAN`, else the pinned one, which may not be installed yet."""
    if named := os.environ.get("CMDSTAN"):
        found = _usable(Path(named).absolute())
        if found is None:
            oldest = ".".join(map(str, OLDEST_VERSION))
            raise RunError(
                f"CMDSTAN is set to {named}, which is not a built CmdStan {oldest} or later. "
                "Unset it, and prestudy installs its own."
            )
        return found
    prefix = cache_folder() / f"cmdstan-{PINNED_VERSION}"
    return CmdStan(prefix / "bin" / "cmdstan", PINNED_VERSION, prefix)


def usable_cmdstan() -> CmdStan | None:
    """For reading results, which a wrong `$CMDSTAN` must not stop."""
    try:
        return choose_cmdstan()
    except RunError:
        return None


def is_installed(cmdstan: CmdStan) -> bool:
    return cmdstan.prefix is None or is_there(cmdstan.prefix / _COMPLETE)


def require_installable(cmdstan: CmdStan) -> None:
    require_unix("fitting with Stan (the engines stan and laplace)", "the engine ml")
    if cmdstan.prefix and not is_installed(cmdstan):
        _require_system_headers()
        require_writable(cmdstan.prefix.parent)
        if " " in str(cmdstan.prefix):
            raise unusable("make cannot build in a path with a space")


def _require_system_headers() -> None:
    """conda-forge may not ship Apple's, so its clang takes them from the command line tools."""
    if platform.system() != "Darwin" or os.environ.get("SDKROOT"):
        return
    if subprocess.run(["xcrun", "--show-sdk-path"], capture_output=True).returncode:
        raise RunError("compiling Stan needs Apple's command line tools: xcode-select --install")


def install(cmdstan: CmdStan) -> None:
    """Fetch CmdStan, a compiler and make, if they are ours to fetch and not yet there."""
    require_installable(cmdstan)
    if cmdstan.prefix is None:
        return
    try:
        create_environment(cmdstan.prefix, _PACKAGES)
    except Exception as error:  # rattler's exceptions have no common base
        raise RunError(
            f"could not install CmdStan {PINNED_VERSION} from conda-forge: {error}\n"
            "This needs a network once. Or set CMDSTAN to a CmdStan of your own."
        ) from error


def create_environment(prefix: Path, packages: Sequence[str]) -> None:
    """Install conda-forge packages, once. They cannot be moved, so a mark says they are whole."""
    from filelock import FileLock

    complete = prefix / _COMPLETE
    if complete.exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            _fetch(prefix, packages)
            complete.touch()


def _fetch(prefix: Path, packages: Sequence[str]) -> None:
    import asyncio

    import rattler

    async def solve_and_install(downloads: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)

    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        asyncio.run(solve_and_install(Path(downloads)))


def _usable(path: Path) -> CmdStan | None:
    if not ((path / "makefile").is_file() and any(path.glob("bin/stanc*"))):
        return None
    makefile = (path / "makefile").read_text("utf-8")
    stated = re.search(r"^CMDSTAN_VERSION\s*:?=\s*(\S+)", makefile, re.M)
    if stated is None or _numbers(stated[1]) < OLDEST_VERSION:
        return None
    return CmdStan(path, stated[1])


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))
