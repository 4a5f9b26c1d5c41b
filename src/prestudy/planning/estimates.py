"""One cell's stored estimates, arranged by parameter."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from prestudy.arrays import Floats
from prestudy.inference.estimates import PROBABILITIES
from prestudy.study.goals import DEFAULT_LEVEL

# In the log Bayes factor.
_ROUGH, _OVERWHELMING = 0.15, 7.0
# In standard errors.
_ROUNDING = 1e-7


@dataclass(frozen=True)
class CellEstimates:
    """`table` has the same parameters, in the same order, for each of `reps` replications."""

    table: pa.Table
    reps: int

    @cached_property
    def parameters(self) -> list[str]:
        return self.table["parameter"][: len(self.table) // self.reps].to_pylist()

    def by_replication(self, column: str) -> np.ndarray:
        """Of a column that is the same for all of a replication's rows."""
        first_rows = np.arange(self.reps) * len(self.parameters)
        return self.table[column].take(first_rows).to_numpy()

    @cached_property
    def status(self) -> np.ndarray:
        return self.by_replication("status")

    @cached_property
    def failed(self) -> np.ndarray:
        return self.status == "failed"

    @property
    def counts(self) -> dict[str, int]:
        """Of the fits that a reader should know about."""
        return {
            "flagged": int((self.status == "flagged").sum()),
            "failed": int(self.failed.sum()),
            "singular": int(self.by_replication("singular").sum()),
        }

    def values(self, column: str, parameter: str) -> Floats:
        """One for each replication; NaN where the fit failed."""
        first, step = self.parameters.index(parameter), len(self.parameters)
        return self.table[column].to_numpy()[first::step]

    def interval(self, parameter: str, level: float) -> tuple[Floats, Floats]:
        if level == DEFAULT_LEVEL:
            return self.values("lower", parameter), self.values("upper", parameter)
        rows = np.arange(self.parameters.index(parameter), len(self.table), len(self.parameters))
        flat = self.table["quantiles"].take(rows).combine_chunks().flatten().to_numpy()
        quantiles = flat.reshape(self.reps, len(PROBABILITIES))
        lower, upper = (1 - level) / 2, (1 + level) / 2
        return stored_quantile(quantiles, lower), stored_quantile(quantiles, upper)

    def rounding(self, parameter: str) -> float:
        """By how much a truth that is computed may miss its exact value."""
        errors = self.values("se", parameter)
        errors = errors[np.isfinite(errors)]
        return _ROUNDING * float(np.median(errors)) if len(errors) else 0.0

    def has_rough_bayes_factor(self, parameter: str) -> np.ndarray:
        """Whether its Monte Carlo error is large where the evidence is not overwhelming."""
        errors = self.values("log_bf10_mcse", parameter)
        return (errors > _ROUGH) & (self.values("log_bf10", parameter) < _OVERWHELMING + 2 * errors)


def stored_quantile(quantiles: Floats, probability: float) -> Floats:
    """From rows of stored quantiles. Between two, a normal posterior's is interpolated exactly."""
    probit = NormalDist().inv_cdf
    grid = [probit(stored) for stored in PROBABILITIES]
    position = float(np.interp(probit(probability), grid, np.arange(len(grid))))
    below = min(int(position), len(grid) - 2)
    share = position - below
    return (1 - share) * quantiles[:, below] + share * quantiles[:, below + 1]
