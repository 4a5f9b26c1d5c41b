"""How the `laplace` engine's fits compare with `stan`'s on the same data."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from prestudy.planning import monte_carlo
from prestudy.planning.estimates import CellEstimates
from prestudy.planning.power import goals_met
from prestudy.study.engines import TRAITS
from prestudy.study.goals import Goal

# The audit agrees once each difference's 95% interval lies within these.
SHIFT_BOUND, WIDTH_BOUND = 0.1, 0.05
# It fails if a difference is clearly beyond these.
MOST_SHIFT, MOST_WIDTH_ERROR = 0.05, 0.02
# The share of rounds in which an engine at those limits would still fail.
_FALSE_ALARMS = 0.001
# An SD, and a difference of medians, in widths of the 95% interval; and the log of a width's ratio.
_HEAVY, _GROSS, _COLLAPSED = 0.5, 0.25, -5.0


def approximated(engines: np.ndarray) -> np.ndarray:
    """For each fit, whether the engine that made it is one that another audits."""
    return np.isin(engines, [name for name, traits in TRAITS.items() if traits.reference])


class Audit:
    """Pools the cells that are added to it."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, list[np.ndarray]]] = {}
        self.handed_over = self.fits = 0

    def count(self, cell: CellEstimates) -> None:
        """Every cell on the `laplace` engine, compared or not."""
        self.handed_over += int((~approximated(cell.by_replication("engine"))).sum())
        self.fits += cell.reps
        for parameter in cell.parameters:
            self._values.setdefault(parameter, defaultdict(list))

    def compare(self, fast: CellEstimates, exact: CellEstimates, goals: Mapping[str, Goal]) -> None:
        """For the same replications. One that `stan` itself doubts is no yardstick."""
        sound = exact.status == "ok"
        met = [goals_met(cell, goals) for cell in (fast, exact)]
        for parameter in fast.parameters:
            pooled = self._values.setdefault(parameter, defaultdict(list))
            lower, median, upper, mean, se = (
                np.array([cell.values(column, parameter) for cell in (fast, exact)])
                for column in ("lower", "median", "upper", "estimate", "se")
            )
            width = upper[1] - lower[1]
            # Where the tails are so heavy that the mean is noise, the median stands in for it.
            shift = np.where(
                se.max(axis=0) < _HEAVY * width,
                (mean[0] - mean[1]) / se[1],
                (median[0] - median[1]) / (width / 3.92),
            )
            about_it = [name for name, goal in goals.items() if goal.parameter == parameter]
            decisions: list[Any] = [[found[name] for found in met] for name in about_it] or [
                lower > 0,
                upper < 0,
            ]
            compared = {
                "shift": shift,
                "log_ratio": np.log(np.maximum((upper[0] - lower[0]) / width, 1e-6)),
                "gross": np.abs(median[0] - median[1]) > _GROSS * width,
                "agrees": np.mean([ours == theirs for ours, theirs in decisions], axis=0),
            }
            for name, values in compared.items():
                pooled[name].append(values[sound])

    def rows(self) -> list[dict[str, Any]]:
        handed, rows = self.handed_over / max(self.fits, 1), []
        handed_error = np.sqrt(handed * (1 - handed) / max(self.fits, 1))
        for parameter in self._values:
            shift, log_ratio, alike, gross = (
                np.concatenate([[], *self._values[parameter][name]])
                for name in ("shift", "log_ratio", "agrees", "gross")
            )
            mean_log, error = monte_carlo.mean(log_ratio)
            statistics = {
                "shift_in_sd": monte_carlo.mean(shift),
                "width_ratio": (np.exp(mean_log), np.exp(mean_log) * error),
                "decisions_agree": monte_carlo.mean(alike),
                "handed_to_stan": (handed, handed_error),
            }
            rows.append(
                {"parameter": parameter, "fits": len(shift)}
                | monte_carlo.with_errors(statistics)
                | {
                    "of_fits": self.fits,
                    "far_off": int((gross + (log_ratio < _COLLAPSED) > 0).sum()),
                }
            )
        return rows


class Difference(NamedTuple):
    """Between the engines, for one parameter, with its 95% interval."""

    parameter: str
    value: float
    lower: float
    upper: float
    # How far the interval reaches from no difference, as a multiple of the bound.
    reach: float


def least_bounded(rows: list[dict[str, Any]]) -> tuple[Difference, Difference]:
    """Among the ratios of widths, and among the shifts. One without an interval has no bound."""
    from scipy.special import stdtrit

    def difference(row: dict[str, Any], column: str, none: float, bound: float) -> Difference:
        value, half = row[column], stdtrit(row["fits"] - 1, 0.975) * row[f"{column}_mcse"]
        reach = np.nan_to_num((abs(value - none) + half) / bound, nan=np.inf, posinf=np.inf)
        return Difference(row["parameter"], value, value - half, value + half, float(reach))

    ratios = [difference(row, "width_ratio", 1, WIDTH_BOUND) for row in rows]
    shifts = [difference(row, "shift_in_sd", 0, SHIFT_BOUND) for row in rows]
    return max(ratios, key=lambda found: found.reach), max(shifts, key=lambda found: found.reach)


def agrees(rows: list[dict[str, Any]]) -> bool:
    """Whether the fits rule out a difference that matters, for every parameter."""
    return all(difference.reach <= 1 for difference in least_bounded(rows))


def clear_differences(rows: list[dict[str, Any]]) -> list[str]:
    """In words, those that pass their limit by more than Monte Carlo error can explain."""
    from scipy.special import stdtrit

    found = []
    for row in rows:
        errors = stdtrit(row["fits"] - 1, 1 - _FALSE_ALARMS / (2 * len(rows)))
        shift, excess = row["shift_in_sd"], row["width_ratio"] - 1
        # One wild fit inflates the mean's error as much as the mean.
        if row["far_off"]:
            found.append(f"{row['far_off']} of the fits of {row['parameter']} are far off")
        if abs(shift) > MOST_SHIFT + errors * row["shift_in_sd_mcse"]:
            found.append(f"the means of {row['parameter']} are {shift:+.2f} SD off")
        if abs(excess) > MOST_WIDTH_ERROR + errors * row["width_ratio_mcse"]:
            found.append(f"the widths of {row['parameter']} are {excess:+.1%} off")
    return found
