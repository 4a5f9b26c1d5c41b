"""The one way from data sets to estimates: fit, hand over what fails, and summarise."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prestudy.engines.protocol import ENGINES
from prestudy.engines.record import Problem
from prestudy.inference.estimates import Result
from prestudy.inference.wald import summarize_coefficients
from prestudy.interrupts import deferring_interrupts
from prestudy.study.spec import FitSettings


class Fitter:
    """Makes a job's fits. What the engine needs must have been set up."""

    def __init__(self, settings: FitSettings) -> None:
        self._engine, reference = ENGINES[settings.engine](settings), settings.traits.reference
        self._reference = ENGINES[reference](settings) if reference else None

    @deferring_interrupts()
    def __call__(self, problems: Sequence[Problem], seeds: Sequence[int]) -> list[Result]:
        """Data sets of one model."""
        if not self._engine.settings.is_bayesian:
            return summarize_coefficients(problems, self._engine.fit(problems, seeds))
        return list(map(self._posterior, problems, seeds))

    def _posterior(self, problem: Problem, seed: int) -> Result:
        from prestudy.inference.posterior import summarize_posterior

        # Cells share a replication's seed, but their fits' Monte Carlo errors should not add up.
        seed = zlib.crc32(problem.response.astype(np.float32).data, seed) % 2**31
        first = summarize_posterior(problem, *self._engine.fit([problem], [seed]))
        if first.status != "failed" or not self._reference:
            return first
        second = summarize_posterior(problem, *self._reference.fit([problem], [seed]))
        return replace(second, reason=second.reason or f"handed to {second.engine}: {first.reason}")


def fit_problem(problem: Problem, settings: FitSettings, seed: int) -> Result:
    (result,) = Fitter(settings)([problem], [seed])
    return result
