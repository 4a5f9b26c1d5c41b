"""Whether a stored replication and the same one made again agree, within their error."""

import math
from operator import itemgetter
from typing import Any

import numpy as np

from prestudy.inference.estimates import NAMED_QUANTILES, PROBABILITIES
from prestudy.study.engines import TRAITS

# Of Monte Carlo error, which a sound comparison passes all but once in a million times.
_LIMIT = 5
# The `ml` engine has no such error, only its optimiser's tolerance.
_ML_TOLERANCE = 0.02
# On this scale a rank's error is the same in the tails as in the middle.
_ANGLES = 2 * np.arcsin(np.sqrt(PROBABILITIES))
# A log Bayes factor is rough where it has no Monte Carlo error, and in its excess over this much.
_OVERWHELMING, _ROUGH_SHARE = 10.0, 0.15

OTHER_DATA = "the data set differs"

Row = dict[str, Any]


def trajectory_differences(stored: list[Row], again: list[Row]) -> list[str]:
    if [row["n"] for row in stored] != [row["n"] for row in again]:
        return ["the looks differ"]
    return [
        f"n={old['n']}: {column} was {old[column]:.4g}, and is now {new[column]:.4g}"
        for old, new in zip(stored, again, strict=True)
        for column in ("true_effect", "statistic", "log_bf10")
        if not math.isclose(old[column], new[column], rel_tol=1e-5, abs_tol=2e-3)
    ][:3]


def differences(stored: list[Row], again: list[Row]) -> list[str]:
    # A program that rewrites a table may store NaN as null.
    stored = [{c: math.nan if v is None else v for c, v in row.items()} for row in stored]
    stored, again = (sorted(rows, key=itemgetter("parameter")) for rows in (stored, again))
    if [row["parameter"] for row in stored] != [row["parameter"] for row in again]:
        return ["the parameters differ"]
    if stored[0]["data_digest"] != again[0]["data_digest"]:
        return [OTHER_DATA]
    failed = [rows[0]["status"] == "failed" for rows in (stored, again)]
    if any(failed):
        return [] if all(failed) else ["only one of the two fits failed"]
    return [
        f"{old['parameter']}: {column} was {old[column]:.4g}, and is now {new[column]:.4g}"
        for old, new in zip(stored, again, strict=True)
        for column, agrees in _agreement(old, new).items()
        if not agrees
    ]


def _agreement(old: Row, new: Row) -> dict[str, bool]:
    """By column. Each test asks for agreement, so that a NaN cannot pass by failing to differ."""
    truth = _is_near(old["truth"], new["truth"], 1e-9 + 1e-6 * abs(new["truth"]))
    if not TRAITS[new["engine"]].is_bayesian:
        return {"truth": truth} | _within_tolerance(old, new)
    # Not every archive of format 1 has the Bayes factors' columns.
    evidence = _evidence_within_error(old, new) if "log_bf10" in old else {}
    return {"truth": truth} | _within_error(old, new) | evidence


def _is_near(old: float, new: float, limit: float) -> bool:
    """What is no finite number matches only its like."""
    if math.isfinite(old) and math.isfinite(new):
        return abs(old - new) <= limit
    return old == new or (math.isnan(old) and math.isnan(new))


def _within_tolerance(old: Row, new: Row) -> dict[str, bool]:
    """An estimate without a standard error is held to its own size."""
    limit = _ML_TOLERANCE * (new["se"] if new["se"] > 0 else abs(new["estimate"]))
    return {c: _is_near(old[c], new[c], limit) for c in ("estimate", "se", *NAMED_QUANTILES)}


def _within_error(old: Row, new: Row) -> dict[str, bool]:
    """Quantiles are compared by their rank in the new posterior, whose error needs no shape."""
    sizes = np.array([np.fmin(row["ess_bulk"], row["ess_tail"]) for row in (old, new)])
    # Draws that never vary have no effective size, and no error either.
    error = _LIMIT * np.sqrt(np.nansum(1 / sizes))
    agree = {
        "estimate": _is_near(old["estimate"], new["estimate"], error * max(old["se"], new["se"])),
        # With heavy tails, two SDs of one posterior can be any distance apart.
        "se": _is_near(old["se"], new["se"], math.inf),
    }
    quantiles = np.array(new["quantiles"])
    # Few effective draws allow a rank beyond all quantiles. That ends twice as far out as they do.
    left, right = 2 * quantiles[[0, -1]] - new["median"]
    for column, at in NAMED_QUANTILES.items():
        ends = np.interp(_ANGLES[at] + np.array([-error, error]), _ANGLES, quantiles, left, right)
        reach = abs(ends[int(old[column] > new[column])] - quantiles[at])
        agree[column] = _is_near(old[column], new[column], reach)
    return agree


def _evidence_within_error(old: Row, new: Row) -> dict[str, bool]:
    """The Bayes factor, and the masses on each side of 0 that make it one-sided."""
    log_bf10, errors = new["log_bf10"], (old["log_bf10_mcse"], new["log_bf10_mcse"])
    rough = 1 + abs(log_bf10) if np.inf in errors else max(log_bf10 - _OVERWHELMING, 0)
    limit = _LIMIT * math.hypot(*filter(math.isfinite, errors), _ROUGH_SHARE * rough)
    # A tail's mass has up to twice the error of the density at its end.
    limits = {"log_bf10": limit, "log_below_0": 2 * limit, "log_above_0": 2 * limit}
    return {column: _is_near(old[column], new[column], own) for column, own in limits.items()}
