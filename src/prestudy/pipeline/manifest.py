"""The current study, as the jobs that make tables and figures see it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from prestudy.store.files import digest, read_json, write_json
from prestudy.store.fingerprints import figure_code, table_code
from prestudy.store.folder import ResultsFolder
from prestudy.study.goals import Goal
from prestudy.study.study import Coordinate, cell_label


class ListedAudit(NamedTuple):
    # Of the same cell on the `stan` engine.
    key: str
    fits: int


@dataclass(frozen=True)
class ListedCell:
    coordinates: dict[str, Coordinate]
    key: str
    goals: dict[str, Goal]
    # For the `laplace` engine.
    audit: ListedAudit | None = None

    @property
    def label(self) -> str:
        return cell_label(self.coordinates)

    def described(self) -> dict[str, Any]:
        goals = {
            name: g.model_dump(mode="json", exclude_none=True) for name, g in self.goals.items()
        }
        audit = {"audit": self.audit._asdict()} if self.audit else {}
        return {"coordinates": self.coordinates, "key": self.key, "goals": goals, **audit}


@dataclass(frozen=True)
class Manifest:
    name: str
    reps: int
    axes: dict[str, list[Coordinate]]
    cells: list[ListedCell]

    @classmethod
    def read(cls, folder: ResultsFolder) -> Self:
        content = read_json(folder.manifest)
        cells = [
            ListedCell(
                cell["coordinates"],
                cell["key"],
                {name: Goal.model_validate(goal) for name, goal in cell["goals"].items()},
                ListedAudit(**cell["audit"]) if "audit" in cell else None,
            )
            for cell in content["cells"]
        ]
        return cls(content["name"], content["reps"], content["axes"], cells)

    def write(self, folder: ResultsFolder) -> None:
        write_json(folder.manifest, self._content())

    def tables_fingerprint(self) -> str:
        return digest([self._content(), table_code()])

    def figures_fingerprint(self) -> str:
        return digest([self.tables_fingerprint(), figure_code()])

    def _content(self) -> dict[str, Any]:
        return vars(self) | {"cells": [cell.described() for cell in self.cells]}
