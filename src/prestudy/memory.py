"""How much memory work may take on this machine, in megabytes."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from prestudy.errors import InputError

# Address space that a job's libraries reserve and never fill: at most, and for those that are
# loaded only to fit.
_MOST_RESERVED, _RESERVED_LATER = 1700, 250
# By the version of control groups: their controller's name, their folder, and the limit's file.
_CGROUPS = (("", "", "memory.max"), ("memory", "memory", "memory.limit_in_bytes"))


class Limit(NamedTuple):
    megabytes: float
    # What sets it, to go before the amount in a sentence.
    source: str


def require_memory(megabytes: float, work: str, advice: str) -> None:
    """Refuse work that one process cannot hold here."""
    limit = min(_shared_limit(), _address_limit())
    if megabytes > limit.megabytes:
        raise InputError(
            f"{work} needs about {_gigabytes(megabytes)} of memory, but {limit.source} "
            f"{_gigabytes(limit.megabytes)}. {advice}"
        )


def free_megabytes() -> float:
    """For all the processes that this one starts, together."""
    # As much again for a process that has started this one.
    own = 2 * psutil.Process().memory_info().rss / 1e6
    return max(min(psutil.virtual_memory().available / 1e6, cgroup_megabytes() - own), 1)


def cgroup_megabytes(root: Path = Path("/")) -> float:
    """The least limit of this process's control groups, as a container or a SLURM job has."""
    limits = [math.inf]
    for file in _limit_files(root):
        # The file of a group without a limit is absent, or says "max".
        with suppress(OSError, ValueError):
            limits.append(int(file.read_bytes()) / 1e6)
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        group = Path(path.lstrip("/"))
        for controller, folder, name in _CGROUPS:
            if controller in controllers.split(","):
                mount = root / "sys/fs/cgroup" / folder
                yield from (mount / own / name for own in (group, *group.parents))


def _shared_limit() -> Limit:
    return min(
        Limit(psutil.virtual_memory().total / 1e6, "this machine has"),
        Limit(cgroup_megabytes(), "this container or batch job may use"),
    )


def _address_limit() -> Limit:
    """Each process has this one to itself. macOS and Windows set none."""
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else None
    if limit is None or limit == psutil.RLIM_INFINITY:
        return Limit(math.inf, "")
    own = psutil.Process().memory_info()
    reserved = min((own.vms - own.rss) / 1e6 + _RESERVED_LATER, _MOST_RESERVED)
    source = f"the address-space limit (ulimit -v) of {_gigabytes(limit / 1e6)} leaves"
    return Limit(max(limit / 1e6 - reserved, 0), source)


def _gigabytes(megabytes: float) -> str:
    return f"{megabytes / 1000:,.1f} GB"
