"""What made a run's results. It holds no user name, host or absolute path."""

import platform
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from prestudy.resources import ROOT
from prestudy.store.format import FORMAT_VERSION
from prestudy.toolchain.cmdstan import usable_cmdstan
from prestudy.toolchain.program import compiler_version

_PACKAGES = "numpy numba scipy pandas cmdstanpy arviz-stats pyarrow pydantic matplotlib snakemake"


def provenance(uses_cmdstan: bool) -> dict[str, Any]:
    """Of the installation that makes the tables."""
    cmdstan = usable_cmdstan() if uses_cmdstan else None
    return {
        "format": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "prestudy": {"version": version("prestudy"), **_commit()},
        "cmdstan": cmdstan.version if cmdstan else None,
        "compiler": compiler_version(cmdstan) if cmdstan else None,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": {name: version(name) for name in _PACKAGES.split()},
    }


def _commit() -> dict[str, Any]:
    """Of a clone; an installed package is known by its version, and each cell has its edits."""
    if not (ROOT / ".git").exists():
        return {}
    command = [
        "git",
        "-C",
        str(ROOT),
        "describe",
        "--always",
        "--abbrev=40",
        "--exclude=*",
        "--dirty",
    ]
    try:
        described = subprocess.run(
            command, capture_output=True, encoding="utf-8", check=True
        ).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return {}
    return {"commit": described.removesuffix("-dirty"), "dirty": described.endswith("-dirty")}
