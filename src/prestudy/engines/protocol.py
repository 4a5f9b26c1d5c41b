"""What an engine does, and the table of them.

Planning needs only their costs, so each imports its fitting code, and numba, when it first fits.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from prestudy.engines import costs
from prestudy.engines.record import Fit, Problem
from prestudy.simulation.size import Size
from prestudy.study.spec import FitSettings, Spec


class Engine(ABC):
    def __init__(self, settings: FitSettings) -> None:
        self.settings = settings

    @abstractmethod
    def fit(self, problems: Sequence[Problem], seeds: Sequence[int]) -> list[Fit]:
        """Data sets of one model. A fault of the data gives a failed fit; any other raises."""

    @staticmethod
    @abstractmethod
    def cost(spec: Spec, size: Size) -> costs.Usage:
        """Of one replication."""


class Stan(Engine):
    cost = staticmethod(costs.of_stan)

    def fit(self, problems: Sequence[Problem], seeds: Sequence[int]) -> list[Fit]:
        from prestudy.engines.stan.engine import fit_with_stan

        pairs = zip(problems, seeds, strict=True)
        return [fit_with_stan(problem, self.settings, seed) for problem, seed in pairs]


class Laplace(Engine):
    cost = staticmethod(costs.of_laplace)

    def fit(self, problems: Sequence[Problem], seeds: Sequence[int]) -> list[Fit]:
        from prestudy.engines.laplace.engine import fit_with_laplace

        return list(map(fit_with_laplace, problems, seeds))


class MaximumLikelihood(Engine):
    cost = staticmethod(costs.of_ml)

    def fit(self, problems: Sequence[Problem], seeds: Sequence[int]) -> list[Fit]:
        from prestudy.engines.ml.engine import fit_with_ml

        return fit_with_ml(problems, seeds)


ENGINES: dict[str, type[Engine]] = {"stan": Stan, "laplace": Laplace, "ml": MaximumLikelihood}
