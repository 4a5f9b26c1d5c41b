"""Where a run happens: on this machine's cores, or through a Snakemake profile."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from prestudy.errors import InputError, require
from prestudy.resources import ROOT
from prestudy.runner.sizing import Sizing


@dataclass(frozen=True)
class Venue:
    cores: int | None = None
    # A folder of the user's, or one of ours by name.
    profile: str | None = None
    block_size: int | None = None
    jobs: int | None = None
    job_minutes: int | None = None
    account: str | None = None
    partition: str | None = None
    # Passed on to Snakemake as they are.
    snakemake_options: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("cores", "block_size", "jobs", "job_minutes"):
            value = getattr(self, name)
            require(value is None or value >= 1, "must be at least 1", name)
        for name in ("jobs", "job_minutes", "account", "partition"):
            require(not getattr(self, name) or self.is_cluster, "needs a cluster's profile", name)

    @cached_property
    def profile_folder(self) -> Path | None:
        if self.profile is None:
            return None
        for folder in (Path(self.profile), ROOT / "profiles" / self.profile):
            if _settings_files(folder):
                return folder.absolute()
        ours = ", ".join(sorted(folder.name for folder in (ROOT / "profiles").iterdir()))
        raise InputError(
            f"there is no profile folder '{self.profile}' with a config.yaml. "
            f"Give a path, or one of: {ours}"
        )

    @cached_property
    def _settings(self) -> dict[str, Any]:
        if self.profile_folder is None:
            return {}
        file = _settings_files(self.profile_folder)[0]
        try:
            return dict(yaml.safe_load(file.read_bytes()) or {})
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise InputError(f"is not a Snakemake profile: {error}", place=str(file)) from None

    @property
    def is_cluster(self) -> bool:
        return self._settings.get("executor", "local") != "local"

    @property
    def is_plain(self) -> bool:
        """Whether nothing asks for Snakemake: neither a profile nor an option of its own."""
        return self.profile is None and not self.snakemake_options

    @property
    def sizing(self) -> Sizing:
        if not self.is_cluster:
            cores = self.cores or self._settings.get("cores")
            return Sizing(
                cores if isinstance(cores, int) else available_cores(), None, self.block_size
            )
        resources = self._settings.get("resources")
        # Each job has one core.
        jobs = self.jobs or self.cores or self._settings.get("jobs")
        stated = resources.get("job_minutes") if isinstance(resources, dict) else None
        minutes = self.job_minutes or stated or 10
        return Sizing(jobs if isinstance(jobs, int) else 100, minutes, self.block_size)

    @property
    def arguments(self) -> list[str]:
        """For Snakemake."""
        slots = ["--jobs" if self.is_cluster else "--cores", str(self.sizing.slots)]
        profile = ["--profile", str(self.profile_folder)] if self.profile else []
        return [*slots, *profile, *self.snakemake_options]

    @property
    def environment(self) -> dict[str, str]:
        """SLURM's own variables, which the rules read too."""
        stated = {"SBATCH_ACCOUNT": self.account, "SBATCH_PARTITION": self.partition}
        return os.environ | {name: value for name, value in stated.items() if value}


def _settings_files(folder: Path) -> list[Path]:
    """Under any of the names that Snakemake reads, such as config.v8+.yaml."""
    return [*sorted(folder.glob("profile*.yaml")), *sorted(folder.glob("config*.yaml"))]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
