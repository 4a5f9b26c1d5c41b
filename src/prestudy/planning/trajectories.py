"""A cell's trajectories as a table, from a model's estimates at each look, and as arrays."""

import numpy as np
import pyarrow as pa
from scipy.special import ndtr

from prestudy.planning.estimates import CellEstimates
from prestudy.planning.evidence import Trajectories
from prestudy.study.plans import Monitoring

_SIDES = {"greater": "log_above_0", "less": "log_below_0"}


def model_look(cell: CellEstimates, monitoring: Monitoring, n: int) -> pa.Table:
    """`statistic` is the posterior mean over its SD, and `p` a normal test's of that."""
    parameter, side = str(monitoring.parameter), _SIDES.get(monitoring.alternative)
    log_bf10 = cell.values("log_bf10", parameter)
    if side:
        log_bf10 = log_bf10 + cell.values(side, parameter) - monitoring.log_prior_share
    z = cell.values("estimate", parameter) / cell.values("se", parameter)
    p = {"greater": ndtr(-z), "less": ndtr(z)}.get(monitoring.alternative, 2 * ndtr(-np.abs(z)))
    return pa.table(
        {
            "rep": cell.by_replication("rep"),
            "n": np.full(cell.reps, n, dtype=np.int32),
            "true_effect": cell.values("truth", parameter),
            "log_bf10": log_bf10,
            "statistic": z,
            "p": p,
            "status": np.where(cell.has_rough_bayes_factor(parameter), "flagged", cell.status),
        }
    )


def as_arrays(table: pa.Table, monitoring: Monitoring) -> Trajectories:
    """`table` is in the order of replications, then looks."""
    log_bf10 = table["log_bf10"].to_numpy().reshape(-1, len(monitoring.looks))
    flagged = np.zeros(log_bf10.shape, dtype=bool)
    if "status" in table.column_names:
        flagged = (table["status"].to_numpy() == "flagged").reshape(log_bf10.shape)
    effects = table["true_effect"].to_numpy()[:: len(monitoring.looks)]
    return Trajectories(monitoring, effects, log_bf10, flagged)
