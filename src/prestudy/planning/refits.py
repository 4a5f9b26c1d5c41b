"""Which approximated replications `stan` refits as an audit.

They are stored as that cell's blocks on the `stan` engine, so either kind of run reuses them.
"""

from typing import TYPE_CHECKING

from prestudy.store.folder import ResultsFolder
from prestudy.store.manifest import ListedCell

if TYPE_CHECKING:
    from prestudy.planning.audit import Audit


def audited(folder: ResultsFolder, cell: ListedCell) -> list[int]:
    """The first stored replications that were approximated, as many as the audit wants."""
    from prestudy.planning.audit import approximated

    blocks, count = folder.blocks(cell.key), cell.audit.fits if cell.audit else 0
    found: set[int] = set()
    for span in blocks.cover(cell.reps)[0]:
        if len(found) >= count:
            break
        if table := blocks.read_block(span, ("rep", "engine", "status").__contains__):
            rep, engine, status = (column.to_numpy() for column in table.columns)
            found |= set(rep[approximated(engine) & (status == "ok") & (rep <= cell.reps)].tolist())
    return sorted(found)[:count]


def unaudited(folder: ResultsFolder, cell: ListedCell) -> list[int]:
    gaps = folder.blocks(cell.audit.key).cover(cell.reps)[1] if cell.audit else []
    return [rep for rep in audited(folder, cell) if any(rep in gap.reps for gap in gaps)]


def compare_refits(audit: "Audit", folder: ResultsFolder, cell: ListedCell) -> None:
    """Add the cell's audited replications. A damaged block is set aside, and raises."""
    from prestudy.planning.estimates import CellEstimates
    from prestudy.planning.power import needs_quantiles

    if cell.audit and (reps := audited(folder, cell)):
        fast, exact = (
            CellEstimates(
                folder.blocks(key).read_some(reps, needs_quantiles(cell.goals)), len(reps)
            )
            for key in (cell.key, cell.audit.key)
        )
        audit.compare(fast, exact, cell.goals)
