"""How the fixed effects follow from the effects that the user states.

Putting a stated value in its coefficient's place would move much else: with years as the
predictor, a new slope turns the line about the year 0. So each effect moves the linear predictor
only where its own conditions differ from the baseline, and other coefficients make up for it.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from prestudy.arrays import Floats
from prestudy.errors import InputError
from prestudy.model.matrices import as_table, build_columns, is_factor
from prestudy.model.model import Layout
from prestudy.pilot.design import rounded

# What is left of a column, as a share of its length, when the others express it.
_EXPRESSED = 1e-7


@dataclass(frozen=True)
class StatedEffects:
    layout: Layout
    # Of the stated coefficients.
    names: tuple[str, ...]
    # For each of those: the means of its numeric moderators, where it is planned.
    planned_at: dict[str, dict[str, float]]
    # (effects, columns): each effect as a sum of the coefficients.
    weights: Floats
    # (columns, effects): how the coefficients change when one effect rises by 1, and no other.
    moves: Floats

    @classmethod
    def of(cls, layout: Layout, data: pd.DataFrame, names: Sequence[str]) -> Self:
        rows = _Rows(layout, data)
        planned_at = {
            name: {p: rows.centre(p) for p in moderators(layout, name) if not is_factor(data[p])}
            for name in names
        }
        weights = np.array([rows.weights(name, planned_at[name]) for name in names])
        directions = np.array([rows.direction(name) for name in names]).T
        moves = directions @ np.linalg.inv(weights @ directions)
        return cls(layout, tuple(names), planned_at, weights, _tidy(moves))

    @property
    def predictors(self) -> set[str]:
        fixed = self.layout.matrices.fixed
        return {p for name in self.names for p in fixed.terms[fixed.names.index(name)]}

    def coefficients(self, values: Mapping[str, Any]) -> Floats:
        """For each column; or (columns, draws). Thresholds leave the intercept's at 0."""
        names = self.layout.matrices.fixed.names
        return np.array(np.broadcast_arrays(*(values.get(name, 0.0) for name in names)))

    def lines(self, values: Mapping[str, float]) -> dict[str, Floats]:
        """Each fixed effect's and threshold's constant, then its slope in each stated effect."""
        fixed, model = self.layout.matrices.fixed, self.layout.model
        start = self.coefficients(values)
        constants = start - self.moves @ (self.weights @ start)
        # However large a predictor, rounding moves no mean by more than a trace of the noise.
        noise = model.auxiliary_values(values)[0] if model.family.has_scale else 1.0
        spreads = noise / np.abs(fixed.values).max(axis=0)
        table = np.column_stack([list(map(rounded, constants, spreads)), self.moves])
        # The stated coefficients take up that rounding, so that a stated 0 is exactly 0.
        places = [fixed.names.index(name) for name in self.names]
        table[places] = 0
        wanted = np.eye(len(places), len(places) + 1, 1) - self.weights @ table
        table[places] = _tidy(np.linalg.solve(self.weights[:, places], wanted), 14)
        lines = dict(zip(fixed.names, table, strict=True))
        if model.is_ordinal:
            intercept = lines.pop("Intercept")
            for name in model.auxiliary_names:
                lines[name] = np.array([rounded(values[name] - intercept[0], 1), *-intercept[1:]])
        return lines

    def truth(self, values: Mapping[str, float], effects: Sequence[float]) -> dict[str, float]:
        lines = self.lines(values)
        return {**values, **{name: float(line @ [1, *effects]) for name, line in lines.items()}}


def moderators(layout: Layout, name: str) -> list[str]:
    """The intercept depends on how every predictor is coded."""
    predictors = layout.model.formula.fixed.predictors
    return list(predictors) if name == "Intercept" else layout.matrices.fixed.moderators(name)


def check_codings(layout: Layout, data: pd.DataFrame, names: Collection[str]) -> None:
    for name in names:
        others = layout.matrices.fixed.moderators(name)
        if unstated := [p for p in others if is_factor(data[p]) and p not in layout.model.codings]:
            raise InputError(
                f"{name} is part of an interaction, so its meaning depends on the coding of "
                f"{' and '.join(unstated)}. Add --coding {unstated[0]}=centered for the average "
                f"over its levels, or --coding {unstated[0]}=treatment for its first level alone",
                ("effect",),
            )


class _Rows:
    """The pilot's model matrix, as it is and with some predictors held at one value."""

    def __init__(self, layout: Layout, data: pd.DataFrame) -> None:
        self._layout, self._data, self._fixed = layout, data, layout.matrices.fixed

    def centre(self, predictor: str) -> float:
        return rounded(self._data[predictor].mean(), self._data[predictor].std())

    def weights(self, name: str, centres: Mapping[str, float]) -> Floats:
        """With the moderators held, the columns that have them are multiples of the others."""
        terms, at = self._fixed.terms, self._fixed.names.index(name)
        held = self._columns(dict.fromkeys(centres, 1.0))
        plain = [column for column, term in enumerate(terms) if centres.keys().isdisjoint(term)]
        weights = np.eye(len(terms))[at]
        for column, term in enumerate(terms):
            if {*terms[at]} <= {*term} and column not in plain:
                share = _least_squares(held[:, plain], held[:, column])[0][plain.index(at)]
                weights[column] = round(share, 9) * math.prod(centres.get(p, 1) for p in term)
        return _tidy(weights)

    def direction(self, name: str) -> Floats:
        """The coefficient's own column, less its value at each of its predictors' baselines, and
        kept to the first level of a moderator that is coded so. A step that the model cannot
        express is left out, as under `0 + arm`."""
        at, codings = self._fixed.names.index(name), self._layout.model.codings
        direction, change = np.eye(len(self._fixed.names))[at], self._fixed.values[:, at]
        held: list[tuple[int, dict[str, Any]]] = [(1, {})]
        for predictor in self._fixed.terms[at]:
            more = [(-sign, given | {predictor: self._baseline(predictor)}) for sign, given in held]
            tried = change + sum(sign * self._columns(given)[:, at] for sign, given in more)
            if (found := self._expressed(tried, at)) is not None:
                direction, change, held = found, tried, held + more
        for predictor in moderators(self._layout, name):
            column = self._data[predictor]
            if is_factor(column) and codings.get(predictor, "treatment") == "treatment":
                tried = change * (column.cat.codes.to_numpy() == 0)
                if (found := self._expressed(tried, at)) is not None:
                    direction, change = found, tried
        return direction

    def _baseline(self, predictor: str) -> Any:
        """A number with two values, such as 0 and 1, stands for a factor."""
        column = self._data[predictor]
        if is_factor(column):
            return column.cat.categories[0]
        return column.min() if column.nunique() == 2 else self.centre(predictor)

    def _columns(self, held: Mapping[str, Any]) -> Floats:
        data, model = self._data, self._layout.model
        types = {name: data[name].dtype if is_factor(data[name]) else float for name in held}
        table = as_table(data.assign(**held).astype(types))
        return build_columns(model.formula.fixed, table, model.codings).values

    def _expressed(self, change: Floats, at: int) -> Floats | None:
        """The coefficients that make this change, if it raises the one `at` by 1."""
        found, left = _least_squares(self._fixed.values, change)
        return found if left < _EXPRESSED and math.isclose(found[at], 1, rel_tol=1e-4) else None


def _least_squares(columns: Floats, target: Floats) -> tuple[Floats, float]:
    """The coefficients, of which those that are rounding error are 0; and the share left over."""
    lengths, size = np.linalg.norm(columns, axis=0), float(np.linalg.norm(target)) or 1.0
    scaled = np.linalg.lstsq(columns / lengths, target)[0]
    left = np.linalg.norm(target - columns / lengths @ scaled) / size
    return np.where(np.abs(scaled) > _EXPRESSED * size, scaled, 0) / lengths, float(left)


def _tidy(values: Floats, digits: int = 10) -> Floats:
    return np.vectorize(lambda value: float(f"{value:z.{digits}g}"))(values)
