"""A finished run, as pandas frames."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from prestudy.store.tables import read_table


@dataclass(frozen=True)
class Results:
    folder: Path

    @cached_property
    def power(self) -> pd.DataFrame:
        return read_table(self.folder / "power.csv")

    @cached_property
    def width(self) -> pd.DataFrame:
        return read_table(self.folder / "width.csv")

    @cached_property
    def recovery(self) -> pd.DataFrame:
        return read_table(self.folder / "recovery.csv")

    @cached_property
    def audit(self) -> pd.DataFrame | None:
        """None unless some cell uses the `laplace` engine."""
        return self._optional("audit.csv")

    @cached_property
    def solved(self) -> pd.DataFrame | None:
        return self._optional("solved.csv")

    @cached_property
    def evidence(self) -> pd.DataFrame | None:
        return self._optional("evidence.csv")

    @cached_property
    def trajectories(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "trajectories.parquet")

    @cached_property
    def estimates(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "estimates.parquet")

    def headline_parameters(self) -> list[str]:
        """For a study without goals: its first few slopes, or else its first parameter."""
        names = list(self.width["parameter"].unique())
        others = ("Intercept", "sd_", "cor_", "sigma", "shape")
        return [name for name in names if not name.startswith(others)][:3] or names[:1]

    def _optional(self, name: str) -> pd.DataFrame | None:
        return read_table(self.folder / name) if (self.folder / name).exists() else None
