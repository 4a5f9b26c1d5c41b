"""A model, and the same model laid over the rows of one data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from prestudy.arrays import Floats
from prestudy.errors import InputError, unknown_name
from prestudy.families.family import Family
from prestudy.model.distributions import Distribution
from prestudy.model.formula import Formula
from prestudy.model.matrices import (
    Coding,
    Columns,
    Grouping,
    Matrices,
    Table,
    as_table,
    build_matrices,
    count_rows,
    is_factor,
)
from prestudy.model.parameters import Parameter, cor_names, list_parameters, sd_names

MAX_ROWS = 2_000_000
MAX_CATEGORIES = 101


@dataclass(frozen=True)
class Model:
    formula: Formula
    family: Family
    # By class or parameter name, as the user gave them.
    priors: Mapping[str, Distribution] = field(default_factory=dict)
    codings: Mapping[str, Coding] = field(default_factory=dict)
    # Of an ordinal response; 0 for the other families.
    categories: int = 0

    def __post_init__(self) -> None:
        formula, family = self.formula, self.family
        if family.needs_trials and formula.trials is None:
            raise InputError(
                f"the {family.name} family needs the trials: {formula.response} | trials(trials) "
                "~ ... For an outcome of 0 or 1, use bernoulli"
            )
        if formula.trials is not None and not family.needs_trials:
            raise InputError(f"trials() is for the binomial family, not for {family.name}")
        if not (formula.fixed.intercept or formula.fixed.terms):
            raise InputError("the formula needs an intercept or a fixed effect")
        if self.is_ordinal and not formula.centered:
            raise InputError("an ordinal model's intercepts are its thresholds; drop the '0 +'")
        if self.is_ordinal and not 2 <= self.categories <= MAX_CATEGORIES:
            raise InputError(
                f"an ordinal outcome needs 2 to {MAX_CATEGORIES} categories, not {self.categories}"
            )

    @property
    def is_ordinal(self) -> bool:
        return self.family.is_ordinal

    @property
    def threshold_names(self) -> tuple[str, ...]:
        return tuple(f"Intercept[{number}]" for number in range(1, self.categories))

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        """The parameters that the family's functions take as `auxiliary`."""
        return self.threshold_names + tuple(kind.name for kind in self.family.parameters)

    def stated_prior(self, name: str, kind: str) -> Distribution | None:
        return self.priors.get(name) or self.priors.get(kind)

    def slopes(self, fixed: Columns) -> Columns:
        """The fixed columns that have a coefficient: thresholds take the intercept's place."""
        if not self.is_ordinal:
            return fixed
        return replace(
            fixed, names=fixed.names[1:], values=fixed.values[..., 1:], terms=fixed.terms[1:]
        )

    def auxiliary_values(self, values: Mapping[str, Any]) -> Floats:
        """The family's parameters along a last axis, from numbers or from arrays of draws."""
        chosen = [values[name] for name in self.auxiliary_names]
        return np.stack(chosen, axis=-1) if chosen else np.empty(0)


@dataclass(frozen=True, eq=False)
class Layout:
    """A model's matrices and parameters for given rows: all but the response."""

    model: Model
    matrices: Matrices
    # 1 in every row, unless the family needs trials.
    trials: Floats

    @cached_property
    def table(self) -> dict[str, Parameter]:
        model = self.model
        return list_parameters(
            self.matrices, model.family, model.threshold_names, model.formula.centered
        )

    @cached_property
    def parameters(self) -> dict[str, str]:
        """Every parameter's name, and its class's."""
        return {name: parameter.kind.name for name, parameter in self.table.items()}

    @cached_property
    def column_means(self) -> Floats:
        """What brms centres the fixed columns on: 0 for the intercept's, or without one for all."""
        values = self.matrices.fixed.values
        means = np.zeros(values.shape[1])
        if self.model.formula.centered:
            means[1:] = (np.ones(len(values)) @ values)[1:] / len(values)
        return means

    def linear_predictor(
        self, values: Mapping[str, Any], effects: Mapping[str, Floats] | None = None
    ) -> Floats:
        """For one value of each parameter, and a (levels, columns) matrix for each grouping.

        Without those, the group effects are 0.
        """
        slopes = self.model.slopes(self.matrices.fixed)
        linear = slopes.values @ np.array([values[name] for name in slopes.names], dtype=float)
        if effects is None:
            return linear + self.matrices.offset
        for grouping in self.matrices.groupings:
            columns, by_level = grouping.columns.values, effects[grouping.name]
            linear = linear + sum(
                columns[..., at] * by_level[..., at].take(grouping.index, axis=-1)
                for at in range(columns.shape[-1])
            )
        return linear + self.matrices.offset


def lay_out(model: Model, data: pd.DataFrame | Table, known: Sequence[Grouping] = ()) -> Layout:
    data = as_table(data)
    rows = count_rows(data)
    if rows > MAX_ROWS:
        raise InputError(f"the data have {rows:,} rows; the limit is {MAX_ROWS:,}")
    matrices = build_matrices(model.formula, data, model.codings, known)
    trials = model.formula.trials
    if not isinstance(trials, str):
        return Layout(model, matrices, np.full(rows, float(trials or 1)))
    counts = _numbers(data, trials)
    if not ((counts >= 0) & (counts <= 1e9) & (counts == np.floor(counts))).all():
        raise InputError(f"the trials in '{trials}' must be whole numbers from 0 to 1,000,000,000")
    return Layout(model, matrices, counts)


def read_response(layout: Layout, data: pd.DataFrame | Table) -> Floats:
    """The response column as numbers, checked against the family."""
    name, family = layout.model.formula.response, layout.model.family
    response = _numbers(data, name)
    invalid = ~(np.isfinite(response) & family.support.accepts(response, layout.trials))
    if invalid.any():
        raise InputError(
            f"for the {family.name} family, '{name}' must be {family.support.expects}, but "
            f"{invalid.sum():,} of its values are not, such as {response[invalid][0]:g}"
        )
    return response


def correlation_matrix(grouping: Grouping, values: Mapping[str, float]) -> Floats:
    matrix = np.eye(len(grouping.columns.names))
    for (first, second), name in cor_names(grouping).items():
        matrix[first, second] = matrix[second, first] = values[name]
    return matrix


def group_covariance(grouping: Grouping, values: Mapping[str, Any]) -> Floats:
    """From numbers, or with a first axis from arrays of draws."""
    sds = np.stack([values[name] for name in sd_names(grouping)], axis=-1)
    covariance = sds[..., :, None] * sds[..., None, :]
    correlations = np.zeros_like(covariance, dtype=float) + np.eye(sds.shape[-1])
    for (first, second), name in cor_names(grouping).items():
        correlations[..., first, second] = correlations[..., second, first] = values[name]
    return covariance * correlations


def correlation_root(grouping: Grouping, values: Mapping[str, float]) -> Floats:
    matrix = correlation_matrix(grouping, values)
    # The small ridge admits correlations of exactly 1.
    matrix += 1e-11 * np.eye(len(matrix))
    is_diagonal = len(matrix) == len(grouping.blocks)
    return np.sqrt(matrix) if is_diagonal else np.linalg.cholesky(matrix)


def _numbers(data: pd.DataFrame | Table, name: str) -> Floats:
    if name not in data:
        raise InputError(unknown_name("variable", name, map(str, data)))
    if is_factor(data[name]):
        raise InputError(f"'{name}' must hold numbers, but it is a factor")
    return np.asarray(data[name], float)
