"""The tables of a Bayes factor design: its trajectories, and what each plan makes of them."""

from typing import Any

import pyarrow as pa

from prestudy.planning.estimates import CellEstimates
from prestudy.planning.evidence import evidence_rows, solved_look
from prestudy.planning.trajectories import as_arrays, model_look
from prestudy.store.manifest import ListedCell, Manifest
from prestudy.study.plans import Monitoring
from prestudy.study.study import Coordinate


class Sequences:
    """Takes the manifest's cells in order. A model's looks are cells that follow one another."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._looks: list[pa.Table] = []
        self.evidence: list[dict[str, Any]] = []
        self._solved: list[list[dict[str, Any]]] = [[] for _ in manifest.solve]

    def add_look(
        self, listed: ListedCell, monitoring: Monitoring, cell: CellEstimates
    ) -> pa.Table | None:
        """The trajectories, if that look was their last."""
        self._looks.append(model_look(cell, monitoring, int(listed.coordinates["n"])))
        if len(self._looks) < len(monitoring.looks):
            return None
        table = pa.concat_tables(self._looks).sort_by([("rep", "ascending"), ("n", "ascending")])
        self._looks = []
        return self.add(listed.place, monitoring, table)

    def add(
        self, place: dict[str, Coordinate], monitoring: Monitoring, table: pa.Table
    ) -> pa.Table:
        cell = as_arrays(table, monitoring)
        self.evidence += [place | row for row in evidence_rows(cell)]
        for entry, rows in zip(self._manifest.solve, self._solved, strict=True):
            rows.append(place | solved_look(cell, entry))
        return table

    def solved(self) -> list[dict[str, Any]]:
        return [row for rows in self._solved for row in rows]
