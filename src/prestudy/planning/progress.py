"""How far a study has come, from the blocks that are stored so far."""

import pandas as pd

from prestudy.planning import power
from prestudy.planning.estimates import CellEstimates
from prestudy.store.folder import ResultsFolder
from prestudy.store.manifest import Manifest

# With a space, so that no axis can have these names.
DONE, MISSING = "fits done", "fits missing"


def power_so_far(folder: ResultsFolder, manifest: Manifest) -> pd.DataFrame:
    """Like power.csv, for the stored fits. A cell without a result has an empty `goal`."""
    rows = []
    for listed in manifest.cells:
        blocks = folder.blocks(listed.key, listed.unstored)
        table, stored = blocks.read_stored(listed.reps, power.needs_quantiles(listed.goals))
        cell = CellEstimates(table, stored)
        counts = {DONE: stored, MISSING: listed.reps - stored, "flagged": 0, "failed": 0}
        found = [{"goal": ""}]
        if stored and not listed.is_simple_test:
            counts |= cell.counts
            found = power.power_rows(cell, listed.goals) or found
        rows += [listed.coordinates | counts | row for row in found]
    return pd.DataFrame(rows)
