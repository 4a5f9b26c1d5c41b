"""The sketch as a quadratic log likelihood with Gaussian priors, about their joint mode."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.stan.system import System
from prestudy.numerics.sketch import Sketch


@dataclass(frozen=True)
class Quadratic:
    system: System
    mode: Floats
    # The likelihood's slope in each unknown at the mode, and its curvature in each row.
    slope: Floats
    weights: Floats
    # For each grouping, the precision of one level's prior.
    precisions: list[Floats]
    # The precision of each fixed effect's prior, and its slope at the mode.
    fixed_precision: Floats
    prior_score: Floats

    @cached_property
    def residuals(self) -> Floats:
        """Of a normal response, from the fixed effects alone."""
        system, layout = self.system, self.system.problem.layout
        response = layout.model.family.on_link_scale(system.problem.response)
        return response - layout.matrices.offset - system.fixed @ self.mode[: system.n_fixed]


def quadratic_of(system: System, sketch: Sketch) -> Quadratic:
    terms, strata = system.posterior.terms, system.posterior.structure.strata
    fixed = sketch.x[terms.structure.fixed_in_x]
    effects = (levels.ravel() for levels in terms.structure.arrangement.effects(sketch.x).values())
    inverses = (
        np.linalg.inv(sketch.sigma * root[:width, :width])
        for root, width in zip(sketch.roots, strata.widths, strict=True)
    )
    return Quadratic(
        system,
        mode=np.concatenate([terms.origin + fixed, *effects]),
        slope=terms.by_row(sketch.slopes) / sketch.sigma**2 @ system.design,
        weights=terms.by_row(sketch.curvatures) / sketch.sigma**2,
        precisions=[inverse.T @ inverse for inverse in inverses],
        fixed_precision=sketch.prior_precision,
        prior_score=sketch.prior_score - sketch.prior_precision * fixed,
    )
