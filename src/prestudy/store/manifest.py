"""The current study, as the jobs that make tables and figures see it."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import BaseModel

from prestudy.files import digest, read_json, write_json
from prestudy.store.fingerprints import figure_code, table_code
from prestudy.store.folder import ResultsFolder
from prestudy.study.goals import Goal
from prestudy.study.plans import Monitoring
from prestudy.study.solving import Solve
from prestudy.study.study import Cell, Coordinate, cell_label


class ListedAudit(BaseModel, frozen=True):
    # Of the same cell on the `stan` engine.
    key: str
    fits: int


class ListedCell(BaseModel, frozen=True):
    coordinates: dict[str, Coordinate]
    key: str
    reps: int
    goals: dict[str, Goal]
    # For the `laplace` engine.
    audit: ListedAudit | None = None
    # For a Bayes factor design.
    monitoring: Monitoring | None = None
    # What its spec has beyond the one that the key names.
    unstored: dict[str, Any] | None = None

    @property
    def label(self) -> str:
        return cell_label(self.coordinates)

    @property
    def is_simple_test(self) -> bool:
        """Whether its blocks hold whole trajectories instead of fits."""
        return bool(self.monitoring and not self.monitoring.parameter)

    @property
    def place(self) -> dict[str, Coordinate]:
        """The coordinates, but for a model's look."""
        return {a: v for a, v in self.coordinates.items() if a != "n" or not self.monitoring}

    def described(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True, exclude={"unstored"})


def uses_bayes_factors(cells: Sequence[ListedCell | Cell]) -> bool:
    """Whether anything is decided by them."""
    return any(c.monitoring or any(g.needs_bayes_factor for g in c.goals.values()) for c in cells)


class Manifest(BaseModel, frozen=True):
    name: str
    axes: dict[str, list[Coordinate]]
    cells: list[ListedCell]
    solve: list[Solve] = []
    # What `reps` asks for, if it is no plain number.
    mcse: float | None = None

    @property
    def reps(self) -> int:
        """The most that a cell has."""
        return max(cell.reps for cell in self.cells)

    @property
    def places(self) -> int:
        """The number of cells as users count them: a model's looks are one."""
        return len({tuple(cell.place.values()) for cell in self.cells})

    @property
    def is_bayes_factor_design(self) -> bool:
        return self.cells[0].monitoring is not None

    @property
    def counts(self) -> dict[Coordinate | None, str]:
        """By scenario: what a look's n counts."""
        followed = ((cell.coordinates.get("scenario"), cell.monitoring) for cell in self.cells)
        return {scenario: own.counts for scenario, own in followed if own}

    @classmethod
    def read(cls, folder: ResultsFolder) -> Self:
        return cls.model_validate(read_json(folder.manifest))

    def write(self, folder: ResultsFolder) -> None:
        write_json(folder.manifest, self._content())

    def tables_fingerprint(self) -> str:
        return digest([self._content(), table_code()])

    def figures_fingerprint(self) -> str:
        return digest([self.tables_fingerprint(), figure_code()])

    def _content(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
