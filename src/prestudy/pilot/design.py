"""The design that a pilot's rows show, as a study file's `design` section.

It keeps what sets the power: how many units there are, what varies between or within them, and
how many rows each gives. It does not keep how predictors are correlated.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from prestudy.arrays import Integers
from prestudy.model.formula import Formula
from prestudy.model.matrices import Coding, is_factor

# A number with more distinct values than this is a covariate, unless each unit has them all.
_FEW_VALUES = 5
# Levels whose counts differ by more than this factor are not one of each, with some lost.
_MOST_UNEVEN = 2.5


@dataclass
class _Units:
    # Each row's member, numbered from 0 across parents.
    members: dict[str, Integers] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)

    def count(self, unit: str) -> int:
        return int(self.members[unit].max()) + 1

    @property
    def leaves(self) -> list[str]:
        return sorted(self.members.keys() - self.parents.values())

    def holding(self, values: pd.Series) -> str | None:
        """The coarsest unit within whose members the values are constant."""
        units = sorted(sorted(self.members), key=self.count)
        return next((unit for unit in units if _constant_in(values, self.members[unit])), None)

    def sizes(self, unit: str) -> np.ndarray:
        """Its number of members in each parent."""
        if unit not in self.parents:
            return np.array([self.count(unit)])
        members = pd.Series(self.members[unit])
        return members.groupby(self.members[self.parents[unit]]).nunique().to_numpy()


def infer_design(
    data: pd.DataFrame, formula: Formula, codings: Mapping[str, Coding]
) -> dict[str, Any]:
    units = _find_units(data, formula)
    if not units.members:
        units.members[_free_name(data)] = np.arange(len(data))
    combination = _joint(*(units.members[leaf] for leaf in units.leaves))
    factors: dict[str, dict[str, Any]] = {}
    covariates: dict[str, dict[str, Any]] = {}
    # How many rows of a well-filled combination of units are not yet explained by within factors.
    room = float(np.quantile(np.bincount(combination), 0.9))
    names = dict.fromkeys(
        (*formula.predictors, *formula.offset_variables, *_others(formula, units))
    )
    # Earlier ones use up the room, so the formula's order must not decide: the richest go first.
    for name in sorted(names, key=lambda name: (-data[name].nunique(), name)):
        values, unit = data[name], units.holding(data[name])
        counts = values.value_counts(sort=False).to_numpy()
        # Uneven counts are lost rows only where no combination of units has a level twice.
        is_once = not pd.DataFrame({"units": combination, "level": values}).duplicated().any()
        is_even = counts.max() <= (_MOST_UNEVEN if is_once else 1.25) * counts.min()
        if unit is None and is_even and len(counts) <= room:
            factors[name] = _options(values)
            room /= len(counts)
        elif unit and (is_factor(values) or 1 < len(counts) <= _FEW_VALUES):
            factors[name] = _options(values) | _between(values, unit, units.members[unit])
        elif not is_factor(values) and len(counts) != 2:
            covariates[name] = _covariate(values, unit, units, name in formula.offset_variables)
        else:
            factors[name] = _options(values) | _spread(values, units, factors, room, data)
    for name in factors.keys() & codings.keys():
        factors[name]["coding"] = codings[name]
    design: dict[str, Any] = {"units": _sized(units)}
    for section, found in (("factors", factors), ("covariates", covariates)):
        design[section] = {name: found[name] for name in names if name in found}
    if isinstance(formula.trials, str):
        design["trials"] = max(1, round(data[formula.trials].mean()))
    return _with_rows(design, units, data, combination)


def _find_units(data: pd.DataFrame, formula: Formula) -> _Units:
    names = [name for name in formula.grouping_variables if name not in formula.predictors]
    units = _Units()
    for name in names:
        # In a/b, the same label of b under another a is another unit.
        above = set.intersection(
            *({*g.by[: g.by.index(name)]} for g in formula.groups if name in g.by)
        )
        units.members[name] = _joint(*(data[n].cat.codes.to_numpy() for n in [name, *above]))
    by_size = sorted(sorted(names), key=units.count)
    for position, name in enumerate(by_size):
        for coarser in by_size[:position]:
            if _constant_in(pd.Series(units.members[coarser]), units.members[name]):
                units.parents[name] = coarser
    return units


def _others(formula: Formula, units: _Units) -> list[str]:
    return [name for name in formula.grouping_variables if name not in units.members]


def _joint(*columns: np.ndarray) -> Integers:
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def _constant_in(values: pd.Series, members: Integers) -> bool:
    return bool(values.groupby(members).nunique().max() == 1)


def _free_name(data: pd.DataFrame) -> str:
    name = "observation"
    while name in data:
        name += "_"
    return name


def _options(values: pd.Series) -> dict[str, Any]:
    if is_factor(values):
        return {"levels": list(values.cat.categories)}
    return {"values": sorted(values.unique().tolist())}


def _between(values: pd.Series, unit: str, members: Integers) -> dict[str, Any]:
    return {"between": unit, **_allocation(values.groupby(members).first())}


def _allocation(values: pd.Series) -> dict[str, Any]:
    """The smallest whole shares that are near the pilot's, unless they are equal."""
    counts = values.value_counts(sort=False).sort_index().to_numpy()
    for smallest in range(1, 11):
        shares = np.clip(np.round(counts * smallest / counts.min()), 1, 1000)
        if np.allclose(shares / shares.sum(), counts / counts.sum(), rtol=0.12):
            break
    return {"allocation": shares.astype(int).tolist()} if shares.max() > 1 else {}


def _covariate(
    values: pd.Series, unit: str | None, units: _Units, is_offset: bool
) -> dict[str, Any]:
    observed = (values.groupby(units.members[unit]).first() if unit else values).to_numpy()
    draw = _lognormal(observed) if is_offset and observed.min() > 0 else _normal(observed)
    coarser = (
        units.leaves if unit is None else [units.parents[unit]] if unit in units.parents else []
    )
    rows = np.unique(units.members[unit], return_index=True)[1] if unit else slice(None)
    iccs = {other: _icc(observed, units.members[other][rows]) for other in coarser}
    strongest = max(iccs, key=iccs.__getitem__, default=None)
    clustered = (
        {"icc": {strongest: iccs[strongest]}} if strongest and iccs[strongest] >= 0.1 else {}
    )
    return {"draw": draw, "per": unit or "row", **clustered}


def _icc(values: np.ndarray, members: Integers) -> float:
    """One less the share of the variance that lies within members."""
    spare = len(values) - len(np.unique(members))
    if not spare or not values.var():
        return 0.0
    within = np.square(values - pd.Series(values).groupby(members).transform("mean")).sum() / spare
    return round(float(1 - within / values.var(ddof=1)), 3)


def _normal(values: np.ndarray) -> str:
    # A constant is a distribution too narrow to matter.
    spread = max(values.std(ddof=1), 1e-9)
    return f"normal({rounded(values.mean(), spread)}, {rounded(spread, spread)})"


def _lognormal(values: np.ndarray) -> str:
    """With their mean and variance."""
    variance = max(math.log1p(values.var() / values.mean() ** 2), 1e-18)
    return f"lognormal({math.log(values.mean()) - variance / 2:.4g}, {math.sqrt(variance):.3g})"


def rounded(value: float, spread: float) -> float | int:
    """To a ten-thousandth or less of the spread."""
    number = round(float(value), 4 - math.floor(math.log10(spread)))
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def _spread(
    values: pd.Series, units: _Units, factors: dict[str, Any], room: float, data: pd.DataFrame
) -> dict[str, Any]:
    """For a factor that varies within units, though not every unit meets each level equally."""
    within = [name for name, factor in factors.items() if factor.keys() <= {"levels", "values"}]
    leaves = units.leaves
    if len(leaves) == 1 and room >= 2:
        return _between(values, _free_name(data), np.arange(len(values)))
    over = [*leaves, *within][:2]
    return {"counterbalance": over, **_allocation(values)} if len(over) == 2 else {}


def _sized(units: _Units) -> dict[str, dict[str, Any]]:
    parents = {unit: {"in": parent} for unit, parent in units.parents.items()}
    return {
        unit: {"n": _size(units.sizes(unit)), **parents.get(unit, {})} for unit in units.members
    }


def _size(sizes: np.ndarray) -> int | str:
    """Their number if they are equal, else a distribution."""
    if np.ptp(sizes) == 0:
        return max(1, round(float(sizes[0])))
    return _lognormal(sizes)


def _with_rows(
    design: dict[str, Any], units: _Units, data: pd.DataFrame, combination: Integers
) -> dict[str, Any]:
    """Add the repeats, lost rows or innermost unit that give the pilot's number of rows."""
    factors = design["factors"].values()
    within = [f for f in factors if not f.keys() & {"between", "counterbalance"}]
    conditions = math.prod(len(factor.get("levels") or factor["values"]) for factor in within)
    sizes = np.bincount(combination) / conditions
    innermost = _free_name(data)
    is_needed = innermost not in units.members and any(
        f.get("between") == innermost for f in factors
    )
    if is_needed or (len(units.leaves) == 1 and not within and np.ptp(sizes) > 0):
        design["units"][innermost] = {"n": _size(sizes), "in": units.leaves[0]}
        return design
    complete = conditions * math.prod(units.sizes(unit).mean() for unit in units.members)
    repeats = max(1, math.ceil(len(data) / complete - 0.02))
    missing = float(f"{1 - len(data) / (complete * repeats):.4f}")
    if repeats > 1:
        design["repeats"] = repeats
    if missing > 0.002:
        design["missing"] = missing
    return design
