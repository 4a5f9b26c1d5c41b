"""What every engine is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.prepared import Designs
from prestudy.model.distributions import Distribution
from prestudy.model.estimands import Estimand
from prestudy.model.model import Layout

if TYPE_CHECKING:
    from prestudy.engines.structure import Structure

Status = Literal["ok", "flagged", "failed"]

# The most numbers that a fit keeps of its group effects' draws.
STORED_EFFECTS = 5_000_000
# Of `Coefficients`, in standard errors; and of `Edge`, as shares of a level's sampling variance.
STEP, EDGE_STEPS = 1e-3, np.array([1e-6, 4e-6])


@dataclass(frozen=True)
class Problem:
    layout: Layout
    response: Floats
    # For every parameter, by name.
    priors: Mapping[str, Distribution]
    estimands: Mapping[str, Estimand] = field(default_factory=dict)
    # Whether to return draws of the group effects, which a study does not need.
    keep_effects: bool = False
    designs: Designs = field(default_factory=Designs)

    @property
    def structure(self) -> "Structure":
        return self.designs.prepare(self.layout)

    @property
    def names(self) -> list[str]:
        """What a fit reports, in order."""
        return [*self.layout.parameters, *self.estimands]

    def with_estimands(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """From draws of the parameters, those of all `names`."""
        ordered = {name: values[name] for name in self.layout.parameters}
        return ordered | {name: estimand(ordered) for name, estimand in self.estimands.items()}


class AtZero(NamedTuple):
    """A slope's posterior there."""

    log_density: float
    # Its Monte Carlo standard error.
    error: float
    # The mass on the side of 0 that has less.
    log_tail: float
    is_positive: bool


# For a slope whose draws hardly reach 0. It takes the slope's place among the fixed effects, and a
# log density below which no precision is needed.
InTail = Callable[[int, float], AtZero | None]


class Draws(NamedTuple):
    """A posterior: chains of equally weighted draws, or weighted draws in small sets."""

    # For each parameter, (chains or sets, draws); or (sets, 1) if a set's draws share it.
    values: Mapping[str, Floats]
    # The weights, which sum to 1.
    shares: Floats | None
    # Such as `ess_bulk`, for each of the problem's names.
    diagnostics: Mapping[str, Floats]
    in_tail: InTail


class Edge(NamedTuple):
    """A singular fit's errors in its variances and covariances, which can move only one way."""

    # For each parameter: its estimate, then its value at each of `EDGE_STEPS` in each direction.
    values: Floats
    # Of the steps' sampling covariance. NaN if the rows cannot tell the variances apart.
    root: Floats
    # For each estimand, whether it needs these.
    is_needed: Sequence[bool]


class Coefficients(NamedTuple):
    """Estimates with their normal sampling distribution. Several fits' may be along a first axis.

    That distribution has independent standard normal dimensions, as many as there are parameters.
    """

    # For each parameter: its estimate, its value a `STEP` up each dimension, and one down each.
    values: Floats
    # For Satterthwaite's degrees of freedom, (variance parameters, fixed effects, fixed effects):
    # how the covariance of the first dimensions, which are then the fixed effects', changes with
    # one standard error of each. It is empty where tests are z tests.
    changes: Floats

    @classmethod
    def from_root(cls, estimates: Floats, root: Floats, changes: Floats) -> Self:
        moves = np.concatenate([np.zeros_like(root[..., :1]), root, -root], axis=-1)
        return cls(estimates[..., None] + STEP * moves, changes)

    @property
    def root(self) -> Floats:
        """Each parameter's slopes in the dimensions. The covariance is `root @ root.mT`."""
        up, down = np.split(self.values[..., 1:], 2, axis=-1)
        return (up - down) / (2 * STEP)


@dataclass(frozen=True)
class Fit:
    engine: str
    status: Status
    # Why the fit is flagged or failed, or was handed to another engine.
    reason: str = ""
    # Unless it failed, an engine returns one of these two.
    coefficients: Coefficients | None = None
    posterior: Draws | None = None
    # With the coefficients: lme4's logLik(), and whether a covariance is on the edge of what is
    # possible. `edge` is there only if an estimand needs it.
    log_likelihood: float | None = None
    singular: bool = False
    edge: Edge | None = None
    # Equally weighted, as (chains, draws). `laplace` and `ml` make them only with `keep_effects`.
    draws: Mapping[str, Floats] = field(default_factory=dict)
    # For each grouping, (all draws, levels, columns).
    effects: Mapping[str, Floats] = field(default_factory=dict)
    divergences: int = 0
    attempts: int = 1
