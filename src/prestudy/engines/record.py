"""What every engine is given, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from prestudy.model.arithmetic import Floats
from prestudy.model.distributions import Distribution
from prestudy.model.estimands import Estimand
from prestudy.model.model import Layout

Status = Literal["ok", "flagged", "failed"]


@dataclass(frozen=True)
class Problem:
    layout: Layout
    response: Floats
    # For every parameter, by name.
    priors: Mapping[str, Distribution]
    estimands: Mapping[str, Estimand] = field(default_factory=dict)
    # Whether to return draws of the group effects, which a study does not need.
    keep_effects: bool = False


@dataclass(frozen=True)
class Diagnostics:
    rhat: float
    ess_bulk: float
    ess_tail: float


@dataclass(frozen=True)
class Fit:
    engine: str
    status: Status
    # Why the fit is flagged or failed.
    reason: str = ""
    # Parameters, then estimands, each as (chains, draws). Empty if the fit failed.
    draws: Mapping[str, Floats] = field(default_factory=dict)
    diagnostics: Mapping[str, Diagnostics] = field(default_factory=dict)
    divergences: int = 0
    attempts: int = 1
    # For each grouping, (all draws, levels, columns).
    effects: Mapping[str, Floats] = field(default_factory=dict)
