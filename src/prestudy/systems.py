"""What native Windows cannot do, said before any work starts."""

import platform
import re
from pathlib import Path

from prestudy.errors import RunError, require

_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)
# Unless long paths are switched on; a folder's may be no longer.
_LONGEST_PATH = 247


def is_windows() -> bool:
    return platform.system() == "Windows"


def require_unix(work: str, otherwise: str) -> None:
    if is_windows():
        raise RunError(f"{work} needs Linux or macOS, so on Windows use WSL, or {otherwise}.")


def require_folder_name(name: str) -> None:
    is_device = is_windows() and _DEVICE.fullmatch(name)
    require(not is_device, f"Windows allows no folder called '{name}'; choose another", "name")


def is_too_long(path: Path) -> bool:
    return is_windows() and len(str(path.absolute())) > _LONGEST_PATH
