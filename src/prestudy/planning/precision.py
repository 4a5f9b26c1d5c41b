"""How wide the 95% intervals are, and how well the estimates recover the truth.

Both leave out fits without such a result, and say in `reps_used` how many are left.
"""

from typing import Any

import numpy as np

from prestudy.planning import monte_carlo
from prestudy.planning.estimates import CellEstimates


def width_rows(cell: CellEstimates) -> list[dict[str, Any]]:
    rows = []
    for parameter in cell.parameters:
        widths = (cell.values("upper", parameter) - cell.values("lower", parameter))[~cell.failed]
        widths = widths[~np.isnan(widths)]
        mean, mcse = monte_carlo.mean(widths)
        quantiles = {f"width_q{p}": monte_carlo.quantile(widths, p / 100) for p in (50, 80, 95)}
        leading = {"parameter": parameter, "reps_used": len(widths)}
        rows.append(
            leading | {"mean_width": mean, "mcse": mcse} | monte_carlo.with_errors(quantiles)
        )
    return rows


def recovery_rows(cell: CellEstimates) -> list[dict[str, Any]]:
    return [_recovery(cell, parameter) for parameter in cell.parameters]


def _recovery(cell: CellEstimates, parameter: str) -> dict[str, Any]:
    is_estimated = ~np.isnan(cell.values("estimate", parameter))
    truth, estimate, se, lower, upper = (
        cell.values(column, parameter)[is_estimated]
        for column in ("truth", "estimate", "se", "lower", "upper")
    )
    # A computed truth of 0 may have rounding error.
    truth = np.where(np.abs(truth) < cell.rounding(parameter), 0.0, truth)
    is_fixed = len(np.unique(truth)) == 1
    is_known = ~np.isnan(truth + lower)
    statistics = {
        "truth": (truth[0], 0.0) if is_fixed else monte_carlo.mean(truth),
        "mean_estimate": monte_carlo.mean(estimate),
        "median_estimate": monte_carlo.quantile(estimate, 0.5),
        "estimate_q2.5": monte_carlo.quantile(estimate, 0.025),
        "estimate_q97.5": monte_carlo.quantile(estimate, 0.975),
        "bias": monte_carlo.mean(estimate - truth),
        # Of the errors where the truth is drawn, so that its own spread does not count.
        "empirical_se": monte_carlo.standard_deviation(estimate if is_fixed else estimate - truth),
        "mean_se": monte_carlo.mean(se[~np.isnan(se)]),
        "rmse": monte_carlo.root_mean((estimate - truth) ** 2),
        "coverage": monte_carlo.share(((lower <= truth) & (truth <= upper))[is_known]),
    }
    return {"parameter": parameter, "reps_used": len(estimate)} | monte_carlo.with_errors(
        statistics
    )
