"""A model, and the same model laid over the rows of one data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from prestudy.errors import InputError, unknown_name
from prestudy.model.arithmetic import Floats
from prestudy.model.distributions import Distribution
from prestudy.model.families import Family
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

MAX_ROWS = 2_000_000
MAX_CATEGORIES = 101

# brms's classes of parameters, which are also the keys of priors.
ParameterClass = Literal["Intercept", "b", "sd", "cor", "sigma", "shape"]
FIXED_CLASSES = ("Intercept", "b")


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
                f"the binomial family needs the trials: {formula.response} | trials(trials) ~ ... "
                "For an outcome of 0 or 1, use bernoulli"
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
        return self.family.auxiliary == "thresholds"

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        """The parameters that the family's functions take as `auxiliary`."""
        if self.is_ordinal:
            return tuple(f"Intercept[{number}]" for number in range(1, self.categories))
        return (self.family.auxiliary,) if self.family.auxiliary else ()

    def stated_prior(self, name: str, kind: ParameterClass) -> Distribution | None:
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
    # 1 in every row, unless the family is binomial.
    trials: Floats

    @cached_property
    def parameters(self) -> dict[str, ParameterClass]:
        """Every parameter's name and class, in the order of brms's summary."""
        model = self.model
        listed: list[tuple[str, ParameterClass]] = []
        if model.is_ordinal:
            listed += [(name, "Intercept") for name in model.auxiliary_names]
        for name in model.slopes(self.matrices.fixed).names:
            is_intercept = name == "Intercept" and model.formula.centered
            listed.append((name, "Intercept" if is_intercept else "b"))
        for grouping in self.matrices.groupings:
            listed += [(name, "sd") for name in sd_names(grouping)]
            listed += [(name, "cor") for name in cor_names(grouping).values()]
        if model.family.auxiliary in ("sigma", "shape"):
            listed.append((model.family.auxiliary, model.family.auxiliary))
        parameters = dict(listed)
        if len(parameters) < len(listed):
            names = [name for name, _ in listed]
            repeated = next(name for name in names if names.count(name) > 1)
            raise InputError(f"two parameters would be called '{repeated}'; rename the variable")
        return parameters

    @cached_property
    def column_means(self) -> Floats:
        """What brms centres the fixed columns on: 0 for the intercept's, or without one for all."""
        values = self.matrices.fixed.values
        means = np.zeros(values.shape[1])
        if self.model.formula.centered:
            means[1:] = (np.ones(len(values)) @ values)[1:] / len(values)
        return means

    def linear_predictor(self, values: Mapping[str, Any], effects: Mapping[str, Floats]) -> Floats:
        """For one value of each parameter, and a (levels, columns) matrix for each grouping."""
        slopes = self.model.slopes(self.matrices.fixed)
        linear = slopes.values @ np.array([values[name] for name in slopes.names], dtype=float)
        for grouping in self.matrices.groupings:
            columns, own = grouping.columns.values, effects[grouping.name]
            linear = linear + sum(
                columns[..., at] * own[..., at].take(grouping.index, axis=-1)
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
    invalid = ~(np.isfinite(response) & family.accepts(response, layout.trials).astype(bool))
    if invalid.any():
        raise InputError(
            f"for the {family.name} family, '{name}' must be {family.expects}, but "
            f"{invalid.sum():,} of its values are not, such as {response[invalid][0]:g}"
        )
    return response


def sd_names(grouping: Grouping) -> tuple[str, ...]:
    return tuple(f"sd_{grouping.name}__{name}" for name in grouping.columns.names)


def cor_names(grouping: Grouping) -> dict[tuple[int, int], str]:
    """The correlations' names by their pair of columns, the lower number first."""
    names = grouping.columns.names
    pairs = [pair for block in grouping.blocks for pair in combinations(block, 2)]
    return {
        (first, second): f"cor_{grouping.name}__{names[first]}__{names[second]}"
        for first, second in sorted(pairs, key=lambda pair: pair[::-1])
    }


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
