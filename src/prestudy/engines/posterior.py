"""A problem's posterior in the core's coordinates, and its sketch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.arrangement import new_roots, new_unknowns, new_workspace
from prestudy.engines.condensing import condensed
from prestudy.engines.record import Problem
from prestudy.engines.structure import Structure
from prestudy.engines.terms import Terms, make_terms
from prestudy.model.parameters import CORRELATION, FIXED_CLASSES, SD, Parameter
from prestudy.numerics.conditional import State
from prestudy.numerics.parameters import PRIOR_KINDS
from prestudy.numerics.records import FREQUENCY, Coordinates, Entries, Likelihood, Strata, Workspace
from prestudy.numerics.sketch import Sketch, sketch

# The coordinate of a parameter in which the likelihood levels off, such as a shape.
LONG_TAILED = -1
_EVALUATIONS = 1000
_FIRST_WIDTHS = {"sd": 0.3, "cor": 0.4, "auxiliary": 0.15}
# Priors that vanish or explode at 0, and those that fall at least exponentially.
_NOT_MIRRORED = ("gamma", "inv_gamma", "lognormal")
_LIGHT_TAILED = ("normal", "exponential", "gamma")


@dataclass(frozen=True)
class Posterior:
    problem: Problem
    # Whether a normal response may be condensed, which leaves no group effects to look at.
    condense: bool = False

    @cached_property
    def terms(self) -> Terms:
        return make_terms(self.problem.structure, self.problem.response)

    @property
    def structure(self) -> Structure:
        return self.terms.structure

    @cached_property
    def coordinates(self) -> Coordinates:
        structure, priors = self.structure, self.problem.priors
        numbers = {grouping.name: at for at, grouping in enumerate(structure.groupings)}
        by_level = structure.arrangement.level_information(self.terms.first_curvatures())
        covariances = [p for p in structure.coordinates if p.part == "covariance"]
        places = [(numbers[parameter.grouping], *parameter.place) for parameter in covariances]
        sds = [parameter for parameter in covariances if parameter.kind is SD]
        with_prior = [p for p in structure.layout.table.values() if p.kind.name in FIXED_CLASSES]
        with_prior += [p for p in structure.coordinates if p.kind is not CORRELATION]

        def prior_row(parameter: Parameter) -> list[float]:
            prior = priors[parameter.name]
            arguments = [*prior.arguments, 0, 0, 0][:3]
            return [PRIOR_KINDS.index(prior.name), *arguments, max(parameter.kind.lower, 0)]

        def lkj_shape(correlation: Parameter) -> float:
            grouping, column = numbers[correlation.grouping], correlation.place[1]
            end = next(b.stop for b in structure.groupings[grouping].blocks if column in b)
            return priors[correlation.name].arguments[0] + (end - column - 2) / 2

        return Coordinates(
            places=np.array(places, dtype=np.int64).reshape(-1, 3),
            units=np.sqrt([v for level in by_level for v in np.linalg.inv(level).diagonal()]),
            mirrored=np.array([priors[sd.name].name not in _NOT_MIRRORED for sd in sds], bool),
            shapes=np.array([lkj_shape(p) for p in covariances if p.kind is CORRELATION]),
            threshold_weights=self._threshold_weights(),
            priors=np.array([prior_row(parameter) for parameter in with_prior], dtype=float),
            origin=self.terms.origin,
        )

    @property
    def has_long_tail(self) -> bool:
        """Whether there is a `LONG_TAILED` coordinate whose prior falls slowly."""
        return any(
            kind.levels_off and self.problem.priors[kind.name].name not in _LIGHT_TAILED
            for kind in self.terms.family.parameters
        )

    def sketch(self, scan: bool = True) -> Sketch:
        """Without `scan`, the coordinates stay at their first guess: crude, but hard to break."""
        coordinates, auxiliary = self.coordinates, self.terms.first_auxiliary
        logs = np.log(np.diff(auxiliary) if self.terms.family.is_ordinal else auxiliary)
        counts = [len(coordinates.units), len(coordinates.shapes), len(logs)]
        centers = np.concatenate([np.ones(counts[0]), np.zeros(counts[1]), logs])
        widths, strata = np.repeat(list(_FIRST_WIDTHS.values()), counts), self.arguments[0]
        start = State(new_unknowns(strata), new_roots(strata), auxiliary.copy())
        return sketch(*self.arguments, start, centers, widths, scan)

    @cached_property
    def arguments(self) -> tuple[Strata, Workspace, Entries, Likelihood, Coordinates]:
        """What the core's functions of the posterior take first."""
        terms = condensed(self.terms, _EVALUATIONS) if self.condense else self.terms
        work = new_workspace(terms.strata)
        return terms.strata, work, terms.entries, terms.likelihood, self.coordinates

    def _threshold_weights(self) -> Floats:
        if not self.terms.family.is_ordinal:
            return np.empty(0)
        counts, below = self.terms.likelihood.frequencies[FREQUENCY], self.terms.below_thresholds
        weights = (counts[:-1] + counts[1:] + 1) * below * (1 - below)
        return weights / weights.sum()
