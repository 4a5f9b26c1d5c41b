"""A finished run, as pandas frames."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from prestudy.errors import InputError, RunError, require
from prestudy.store.folder import ResultsFolder
from prestudy.store.tables import read_table
from prestudy.study.spec import Spec


@dataclass(frozen=True)
class Results:
    folder: Path
    # What the tables were made from, if a later run's must not be taken for them.
    fingerprint: str | None = None

    def kept(self, fingerprint: str) -> "Results":
        """With the small tables read now, so that they outlast the folder's next run."""
        results = Results(self.folder, fingerprint)
        for name in ("power", "width", "recovery", "audit", "solved", "evidence"):
            with suppress(InputError):
                getattr(results, name)
        return results

    @cached_property
    def power(self) -> pd.DataFrame:
        return read_table(self._file("power.csv"))

    @cached_property
    def width(self) -> pd.DataFrame:
        return read_table(self._file("width.csv"))

    @cached_property
    def recovery(self) -> pd.DataFrame:
        return read_table(self._file("recovery.csv"))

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
        return pd.read_parquet(self._file("trajectories.parquet"))

    @cached_property
    def estimates(self) -> pd.DataFrame:
        return pd.read_parquet(self._file("estimates.parquet"))

    def _optional(self, name: str) -> pd.DataFrame | None:
        return read_table(self.folder / name) if (self.folder / name).exists() else None

    def _file(self, name: str) -> Path:
        require((self.folder / name).exists(), f"this kind of study makes no {name}")
        if self.fingerprint not in (None, ResultsFolder(self.folder).fingerprint("tables")):
            raise RunError(f"a later run has replaced {name}; run this study again to read it")
        return self.folder / name


def headline_parameters(specs: Sequence[Spec]) -> list[str]:
    """For a study without goals: its first few slopes and estimands, or its first parameter."""
    models = {(s.model.formula, str(s.design.factors), *s.estimands): s for s in specs}.values()
    slopes = [n for spec in models for n, kind in spec.parameters.items() if kind == "b"]
    names = dict.fromkeys([*slopes, *(name for spec in models for name in spec.estimands)])
    return [name for name in names if name != "Intercept"][:3] or list(specs[0].parameters)[:1]
