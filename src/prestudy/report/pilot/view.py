"""What the figures of one fitted data set are drawn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

# A number with no more values than this is shown at each of them.
FEW_ON_X = 12


@dataclass(frozen=True)
class Comparison:
    """One panel: the outcome along one predictor, perhaps split by another."""

    heading: str
    x_name: str
    # For a factor, whose `x` is then a position in these; None for a number.
    x_levels: Sequence[str] | None
    # The labels of the positions in `series`; empty if there is no second predictor.
    series_labels: Sequence[str]
    # `x`, `series` and `y`; for a model's expectation, also `lower` and `upper`.
    means: pd.DataFrame
    # `x`, `series` and `y` of the observations.
    points: pd.DataFrame | None = None


@dataclass(frozen=True)
class Comparisons:
    y_label: str
    panels: Sequence[Comparison]
    note: str
    share_y: bool = True


@dataclass(frozen=True)
class PredictiveCheck:
    outcome: str
    # `left`, `right`, the `observed` share of rows, and the replicated data sets' `median`,
    # `lower` and `upper` (5% and 95%).
    bins: pd.DataFrame
    # Whether each bin is one whole number.
    is_discrete: bool
    # A column for each statistic, and a row for each replicated data set.
    replicated: pd.DataFrame
    observed: Mapping[str, float]
    note: str


@dataclass(frozen=True)
class Shrinkage:
    group: str
    term: str
    # The effect of a typical level.
    population: float
    # `level`, `unpooled` (NaN where there is none), `estimate`, `lower` and `upper`.
    levels: pd.DataFrame


@dataclass(frozen=True)
class PilotView:
    # The model, the data and the fit's status, for every caption.
    description: str
    is_bayesian: bool
    # Of the linear predictor, such as "log-odds".
    scale: str
    raw: Comparisons
    check: PredictiveCheck
    # Indexed by label: `section`, `estimate`, `lower`, `upper`, `q25` and `q75`.
    coefficients: pd.DataFrame
    effects: Comparisons
    shrinkage: Sequence[Shrinkage]
