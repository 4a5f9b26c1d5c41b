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
from prestudy.model.parameters import FIXED_CLASSES, cor_names, sd_names
from prestudy.numerics.parameters import PRIOR_KINDS
from prestudy.numerics.records import Coordinates, Entries, Likelihood, Tiers, Workspace
from prestudy.numerics.sketch import Sketch, sketch

_EVALUATIONS = 1000
_FIRST_WIDTHS = {"sd": 0.3, "cor": 0.4, "auxiliary": 0.15}


@dataclass(frozen=True)
class Posterior:
    problem: Problem
    # Whether a normal response may be condensed, which leaves no group effects to look at.
    condense: bool = False

    @cached_property
    def terms(self) -> Terms:
        layout = self.problem.layout
        return make_terms(layout, self.problem.response, layout.model.categories)

    @property
    def structure(self) -> Structure:
        return self.terms.structure

    @cached_property
    def coordinates(self) -> Coordinates:
        groupings, priors = self.structure.groupings, self.problem.priors
        places, units, shapes = [], [], []
        sds = [name for grouping in groupings for name in sd_names(grouping)]
        curvatures = self.terms.first_curvatures() / self._first_noise**2
        for at, information in enumerate(self.structure.arrangement.level_information(curvatures)):
            places += [(at, column, column) for column in range(len(information))]
            units += np.sqrt(np.linalg.inv(information).diagonal()).tolist()
        for at, grouping in enumerate(groupings):
            ends = {column: block.stop for block in grouping.blocks for column in block}
            for (column, row), name in cor_names(grouping).items():
                places.append((at, row, column))
                shapes.append(priors[name].arguments[0] + (ends[column] - column - 2) / 2)
        kinds = self.problem.layout.parameters
        names = [name for name, kind in kinds.items() if kind in FIXED_CLASSES]
        names += sds + [name for name, kind in kinds.items() if kind in ("sigma", "shape")]
        table = [
            [PRIOR_KINDS.index(priors[n].name), *priors[n].arguments, 0, 0, 0][:4] for n in names
        ]
        mirrored = [priors[name].name not in ("gamma", "inv_gamma", "lognormal") for name in sds]
        return Coordinates(
            np.array(places, dtype=np.int64).reshape(-1, 3),
            np.array(units),
            np.array(mirrored, dtype=bool),
            np.array(shapes),
            self._cut_weights,
            np.array(table, dtype=float),
            self.terms.origin,
        )

    def sketch(self, scan: bool = True) -> Sketch:
        """Without `scan`, the coordinates stay at their first guess: crude, but hard to break."""
        coordinates, auxiliary = self.coordinates, self._first_auxiliary()
        counts = [len(coordinates.units), len(coordinates.shapes), len(auxiliary)]
        centers = np.concatenate([np.ones(counts[0]), np.zeros(counts[1]), np.log(auxiliary)])
        widths = np.repeat(list(_FIRST_WIDTHS.values()), counts)
        tiers = self.arguments[0]
        return sketch(*self.arguments, new_roots(tiers), new_unknowns(tiers), centers, widths, scan)

    @cached_property
    def arguments(self) -> tuple[Tiers, Workspace, Entries, Likelihood, Coordinates]:
        """What the core's functions of the posterior take first."""
        terms = condensed(self.terms, _EVALUATIONS) if self.condense else self.terms
        work = new_workspace(terms.tiers)
        return terms.tiers, work, terms.entries, terms.likelihood, self.coordinates

    @cached_property
    def _first_noise(self) -> float:
        if not self.problem.layout.model.family.is_normal:
            return 1.0
        return float(np.sqrt(self.terms.likelihood.squares / len(self.problem.response))) or 1.0

    @cached_property
    def _cut_weights(self) -> Floats:
        if not self.problem.layout.model.is_ordinal:
            return np.empty(0)
        counts, below = self.terms.likelihood.tally_count, self.terms.below_cuts
        weights = (counts[:-1] + counts[1:] + 1) * below * (1 - below)
        return weights / weights.sum()

    def _first_auxiliary(self) -> Floats:
        match self.problem.layout.model.family.fast_path:
            case "normal":
                return np.array([self._first_noise])
            case "negbinomial":
                return np.exp(self.terms.first_cuts)
            case "cumulative":
                return np.diff(self.terms.first_cuts)
        return np.empty(0)
