"""Whether a folder's tables are a study's, by what they say of themselves."""

from typing import Any

from prestudy.store.folder import ResultsFolder
from prestudy.store.manifest import ListedCell, Manifest
from prestudy.store.tables import read_table
from prestudy.study.solving import Solve
from prestudy.study.study import Cell, Study


def are_tables_of(folder: ResultsFolder, manifest: Manifest, study: Study) -> bool:
    """Whichever code made them."""
    made = folder.provenance()
    if not (made and folder.is_whole("tables") and len(made["cells"]) == len(manifest.cells)):
        return False
    for shown, listed, cell in zip(made["cells"], manifest.cells, study.cells, strict=True):
        then = ListedCell.model_validate({"reps": made["study"]["reps"]} | shown)
        estimands = cell.spec.estimands if cell.spec.fit else {}
        has_estimands = estimands == shown["spec"].get("estimands", {})
        if _asked(then, cell) != _asked(listed, cell) or not has_estimands:
            return False
    if "solve" in made["study"]:
        return list(map(Solve.model_validate, made["study"]["solve"])) == manifest.solve
    # Release 0.1.0 has `solve` only in its answers.
    solved = folder.path / "solved.csv"
    rows = read_table(solved).to_dict("records") if solved in folder.outputs("tables") else []
    ends = ("boundary_h0", "boundary_h1")
    answered = {
        (row["target"], row["goal"], row["axis"], *(row[e] for e in ends if row.get(e, 0) > 0))
        for row in rows
    }
    return answered == {
        (entry.target, entry.goal or entry.evidence, entry.axis or "n", *(entry.boundary or ()))
        for entry in manifest.solve
    }


def _asked(listed: ListedCell, cell: Cell) -> tuple[Any, ...]:
    """Without what a release works out for itself, such as the size of an audit."""
    followed = listed.monitoring and listed.monitoring.model_dump(
        include={"looks", "plans", "alternative", "parameter"}
    )
    audit = listed.audit.fits if listed.audit and cell.audit is not None else None
    return listed.coordinates, listed.key, listed.reps, listed.goals, followed, audit
