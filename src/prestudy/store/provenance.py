"""What made a run's results. It holds no user name, host or absolute path."""

import platform
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from prestudy.resources import ROOT
from prestudy.store.fingerprints import fitting_code, fitting_libraries
from prestudy.store.format import FORMAT_VERSION
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import compiler_version


def provenance(study: dict[str, Any], cells: list[dict[str, Any]]) -> dict[str, Any]:
    others = {name: version(name) for name in ("pyarrow", "pydantic", "matplotlib", "snakemake")}
    return {
        "format": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "prestudy": {"version": version("prestudy"), "fitting_code": fitting_code(), **_commit()},
        "cmdstan": choose_cmdstan().version,
        "compiler": compiler_version(choose_cmdstan()),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": fitting_libraries() | others,
        "study": study,
        "cells": cells,
    }


def _commit() -> dict[str, Any]:
    """Of a clone; an installed package is known by its version and the digest of its code."""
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
