"""How many replications the audit refits where the study does not say.

It doubles them while it can neither bound the engines' difference nor show one. Each round follows
from the fits of the rounds before it alone, so the count is the same whatever else is stored.
"""

import math
from collections.abc import Sequence

from prestudy.errors import RunError
from prestudy.planning.refits import audited, compare_refits, unaudited
from prestudy.store.folder import ResultsFolder
from prestudy.store.manifest import ListedCell

# In the first round: for each cell, and in all.
_FIRST_IN_CELL, _FIRST_IN_STUDY = 3, 20
# No round follows one that reaches this many in all.
_ENOUGH = 320


def first_audit(n_cells: int) -> int:
    """For each of that many cells on the `laplace` engine."""
    return max(_FIRST_IN_CELL, math.ceil(_FIRST_IN_STUDY / max(n_cells, 1)))


def audit_for_now(
    folder: ResultsFolder, cells: list[ListedCell], may_grow: Sequence[bool]
) -> tuple[list[ListedCell], bool]:
    """From the first round's cells, the current round's; and whether no round can follow it."""
    while True:
        doubled = [_doubled(c) if grows else c for c, grows in zip(cells, may_grow, strict=True)]
        # Of cells that resolve alike, the tables audit the first.
        distinct = list({cell.key: cell for cell in reversed(cells) if cell.audit}.values())
        if doubled == cells or sum(cell.audit.fits for cell in distinct if cell.audit) >= _ENOUGH:
            return cells, True
        if any(folder.blocks(c.key).cover(c.reps)[1] or unaudited(folder, c) for c in distinct):
            return cells, False
        try:
            is_in_doubt = _is_in_doubt(folder, distinct)
        except RunError:  # a damaged block, which is now a gap
            return cells, False
        if not is_in_doubt or all(
            audited(folder, now) == audited(folder, then)
            for now, then in zip(cells, doubled, strict=True)
        ):
            return cells, True
        cells = doubled


def audit_as_stored(folder: ResultsFolder, cell: ListedCell) -> ListedCell:
    """With the refits up to the first that is missing, if there are any."""
    missing = unaudited(folder, cell)
    fits = audited(folder, cell).index(missing[0]) if missing else 0
    if not (cell.audit and fits):
        return cell
    return cell.model_copy(update={"audit": cell.audit.model_copy(update={"fits": fits})})


def _doubled(cell: ListedCell) -> ListedCell:
    if not cell.audit:
        return cell
    audit = cell.audit.model_copy(update={"fits": min(2 * cell.audit.fits, cell.reps)})
    return cell.model_copy(update={"audit": audit})


def _is_in_doubt(folder: ResultsFolder, cells: list[ListedCell]) -> bool:
    """Not if `stan` doubts every one of its refits: more of those would tell nothing."""
    from prestudy.planning.audit import Audit, agrees, clear_differences

    audit = Audit()
    for cell in cells:
        compare_refits(audit, folder, cell)
    rows = audit.rows()
    return any(row["fits"] for row in rows) and not agrees(rows) and not clear_differences(rows)
