"""The fitted model's true values, when another formula generates the data.

They are what the fit estimates in a large sample of the design; `exactness.py` says where they
only approximate that, and one that is unknown is NaN. Names cannot be trusted: `armb` is a mean
under `0 + arm`, and a difference under `arm`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from prestudy.arrays import Floats
from prestudy.model.matrices import Grouping
from prestudy.model.model import group_covariance, lay_out
from prestudy.model.nesting import as_function
from prestudy.model.parameters import cor_names, sd_names
from prestudy.simulation.limit import Expectation
from prestudy.simulation.population import MOST_NODES, build_population, expected_rows
from prestudy.study.spec import Spec

_ROUNDING = 1e-9
# In SDs of what is omitted. The values that stand for a symmetric covariate pull by less.
_SLIGHT_PULL = 1e-3
# An ordinal fit's work grows with the square of its categories, so a long scale has fewer nodes.
_MANY_CATEGORIES, _FEW_NODES = 12, 4


@dataclass(frozen=True)
class Projection:
    """The generating linear predictor, split into what the fitted terms can take up and not."""

    # By least squares: of the fitted fixed columns, and of each fitted grouping's effects.
    coefficients: Floats
    covariances: Mapping[str, Floats]
    # For each row of the population: what the fitted fixed terms leave of the true ones; that,
    # less what the fitted group effects take up; and the variance of the omitted group effects.
    residual: Floats
    within: Floats
    noise: Floats


class Translation:
    """From values of the generating model's parameters to the fitted model's."""

    def __init__(self, spec: Spec, most_nodes: int = MOST_NODES) -> None:
        self.spec, self.rows = spec, expected_rows(spec.design)
        formulas = [spec.fitted.formula, spec.generating.formula]
        if spec.fitted.categories > _MANY_CATEGORIES:
            most_nodes = min(most_nodes, _FEW_NODES)
        self.population = build_population(spec.design, self.rows, formulas, most_nodes)
        self.fitted = lay_out(spec.fitted, self.population.table)
        self.generating = lay_out(spec.generating, self.population.table)
        # Only the design's own rows show how groupings lie within one another.
        self.fitted_rows = lay_out(spec.fitted, self.rows)
        self.generating_rows = lay_out(spec.generating, self.rows)

        coarsest_first = sorted(self.fitted_rows.matrices.groupings, key=lambda g: len(g.levels))
        self._columns = {g.name: g.columns.values for g in self.fitted.matrices.groupings}
        self._between = {g.name: self._constant_within(g) for g in coarsest_first}
        # For each true grouping, the fitted one that takes up its effects.
        self._homes = {
            true.name: next(
                (g.name for g in coarsest_first if as_function(g.index, true.index) is not None), ""
            )
            for true in self.generating_rows.matrices.groupings
        }

    def __call__(self, values: Mapping[str, float]) -> dict[str, float]:
        model, parts = self.spec.fitted, self.project(values)
        truth = dict(values)
        fixed = self.limit(values, parts)
        if fixed is None:
            fixed = self._by_least_squares(values, parts)
        truth |= zip(self.fixed_names, map(_tidy, fixed), strict=False)
        for grouping in self.fitted.matrices.groupings:
            truth |= _group_truth(grouping, parts.covariances[grouping.name])
        # The family's parameters take up what is omitted. Only normal noise says by how much.
        omitted = self.population.weights @ (parts.within**2 + parts.noise)
        for name in (kind.name for kind in model.family.parameters):
            if model.family.is_normal:
                truth[name] = _tidy(math.sqrt(values[name] ** 2 + omitted))
            elif omitted:
                truth[name] = math.nan
        return {name: float(truth[name]) for name in self.fitted.parameters}

    @property
    def fixed_names(self) -> list[str]:
        """The slopes, then any thresholds."""
        model = self.spec.fitted
        thresholds = model.auxiliary_names if model.is_ordinal else ()
        return [*model.slopes(self.fitted.matrices.fixed).names, *thresholds]

    def project(self, values: Mapping[str, float]) -> Projection:
        linear = self.generating.linear_predictor(values) - self.fitted.matrices.offset
        coefficients, residual = self._regress(self.fitted.matrices.fixed.values, linear)
        covariances = {name: np.zeros((z.shape[1],) * 2) for name, z in self._columns.items()}

        # What is omitted, and the same in all of a group's rows, acts as that group's intercept.
        within = residual
        for name, variables in self._between.items():
            intercept, rest = self._regress(self._columns[name], np.ones(len(linear)))
            if within.any() and not rest.any():
                between = _without_rounding(self.population.means_given(variables, within), linear)
                variance = self.population.weights @ between**2
                covariances[name] += variance * np.outer(intercept, intercept)
                within = _without_rounding(within - between, linear)

        noise = np.zeros(len(linear))
        for true in self.generating.matrices.groupings:
            covariance, rest = group_covariance(true, values), true.columns.values
            if home := self._homes[true.name]:
                weights, rest = self._regress(self._columns[home], rest)
                covariances[home] += weights @ covariance @ weights.T
            noise += ((rest @ covariance) * rest).sum(axis=1).clip(0)
        return Projection(coefficients, covariances, residual, within, noise)

    def limit(self, values: Mapping[str, float], parts: Projection) -> Floats | None:
        """The values of `fixed_names`; None if they cannot be found.

        A generalised linear model averages over what it omits on the response's scale.
        """
        model, start = self.spec.fitted, self._by_least_squares(values, parts)
        # A mixed model's limit is out of reach, so its effects stay those of a typical unit.
        noise = parts.noise * (not model.formula.groups)
        family = model.family
        if family.is_normal or not (parts.within.any() or noise.any()):
            return start
        if family.is_symmetric:
            return np.where(self._is_skewed(parts), math.nan, start)
        if not (family.is_multinomial or family.variance):
            return np.full(len(start), math.nan)
        matrices = self.fitted.matrices
        linear = matrices.fixed.values @ parts.coefficients + matrices.offset + parts.within
        thresholds = model.auxiliary_values(values) if model.is_ordinal else np.empty(0)
        parameters = np.array([values[kind.name] for kind in family.parameters])
        expectation = Expectation(self.fitted, self.population.weights, parameters)
        with np.errstate(all="ignore"):
            expected = expectation.of(linear, noise, thresholds)
            found = expectation.fit(expected, start) if np.isfinite(expected).all() else None
        if found is None:
            return None
        sizes = np.ones(len(found))
        columns = model.slopes(matrices.fixed).values
        sizes[: columns.shape[1]] = np.sqrt(self.population.weights @ columns**2)
        return np.where(sizes * np.abs(found) > _ROUNDING, found, 0)

    def _is_skewed(self, parts: Projection) -> np.ndarray:
        """For each fixed column, whether the skew of what is omitted changes along it.

        Where it does, a fit that discounts outliers moves away from least squares.
        """
        weights, columns = self.population.weights, self.fitted.matrices.fixed.values
        sd = np.sqrt(weights @ (parts.within**2 + parts.noise))
        # A bounded, odd score stands for the fit's, and two points for the normal noise.
        ends = (parts.within + side * np.sqrt(parts.noise) for side in (-1, 1))
        pulls = self._regress(columns, np.mean([np.tanh(end / sd) for end in ends], axis=0))[0]
        return np.abs(pulls) * np.sqrt(weights @ columns**2) > _SLIGHT_PULL

    def _by_least_squares(self, values: Mapping[str, float], parts: Projection) -> Floats:
        model = self.spec.fitted
        if not model.is_ordinal:
            return parts.coefficients
        return np.r_[parts.coefficients[1:], model.auxiliary_values(values) - parts.coefficients[0]]

    def _regress(self, columns: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Coefficients and residuals without rounding error, so that a truth of 0 has no sign."""
        weights = self.population.weights
        sizes = np.sqrt(weights @ columns**2)
        scaled, root = columns / np.where(sizes > 0, sizes, 1), np.sqrt(weights)
        found = np.linalg.lstsq((scaled.T * root).T, (targets.T * root).T)[0]
        residuals = _without_rounding(targets - scaled @ found, targets)
        found = np.where(np.abs(found) > _ROUNDING * np.sqrt(weights @ targets**2), found, 0)
        return (found.T / np.where(sizes > 0, sizes, 1)).T, residuals

    def _constant_within(self, grouping: Grouping) -> list[str]:
        """The design's variables that have one value in each of its levels."""
        design = self.spec.design
        sources = {name: name for name in design.factors}
        sources |= {name: c.per for name, c in design.covariates.items() if c.per != "row"}
        return [
            name
            for name, source in sources.items()
            if as_function(grouping.index, pd.factorize(self.rows[source])[0]) is not None
        ]


def _group_truth(grouping: Grouping, covariance: Floats) -> dict[str, float]:
    sds = np.sqrt(covariance.diagonal().clip(0))
    truth = dict(zip(sd_names(grouping), map(_tidy, sds), strict=True))
    for (first, second), name in cor_names(grouping).items():
        scale = sds[first] * sds[second]
        truth[name] = round(covariance[first, second] / scale, 9) + 0.0 if scale else np.nan
    return truth


def _without_rounding(small: Floats, large: Floats) -> Floats:
    """Zeros in place of a column that is all rounding error beside `large`."""
    return small * (np.abs(small).max(axis=0) > _ROUNDING * np.abs(large).max(axis=0))


def _tidy(value: float) -> float:
    """As a user would type it, if only rounding error is lost; thirds must still cancel."""
    short = float(f"{value:.6g}")
    return short if math.isclose(short, value, rel_tol=_ROUNDING) else float(f"{value:.13g}")
