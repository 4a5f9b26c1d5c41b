"""The core's sketch of the posterior, and each grouping's part of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from prestudy.arrays import Floats, products_by
from prestudy.engines.arrangement import new_unknowns, new_workspace
from prestudy.engines.stan.system import System
from prestudy.model.matrices import Grouping
from prestudy.numerics.deviance import draw_effects
from prestudy.numerics.elimination import assemble
from prestudy.numerics.sketch import Sketch


@dataclass(frozen=True)
class Bordered:
    """The likelihood of the fixed effects and one grouping, with the groupings nested in it
    integrated out and all others held at their mode."""

    # (levels, columns, columns)
    information: Floats
    # Between the unknowns up to this grouping's and the fixed effects, (unknowns, fixed).
    with_fixed: Floats
    # Between this grouping's effects and the earlier groupings', (effects, earlier effects).
    with_earlier: sparse.csr_array
    # The likelihood's slope in this grouping's effects where they are 0, (levels, columns).
    score: Floats
    # Its slope in the fixed effects there.
    fixed_score: Floats
    # For each of the model's SDs, the share of this grouping's noise that it makes up.
    noise_shares: Floats


@dataclass(frozen=True)
class Approximation:
    """The sketch as a quadratic log likelihood with Gaussian priors, about their joint mode."""

    system: System
    sketch: Sketch
    mode: Floats
    # The likelihood's slope in each unknown at the mode, and its curvature in each row.
    slope: Floats
    weights: Floats
    # For each grouping, the precision of one level's prior.
    precisions: list[Floats]
    # The slope of each fixed effect's log prior at the mode.
    prior_score: Floats

    @cached_property
    def residuals(self) -> Floats:
        """Of a normal response, from the fixed effects alone."""
        system, layout = self.system, self.system.problem.layout
        response = layout.model.family.on_link_scale(system.problem.response)
        return response - layout.matrices.offset - system.fixed @ self.mode[: system.n_fixed]

    @property
    def noise(self) -> float:
        """The sigma at which it was made; 1 for a family without one."""
        return self.sketch.sigma

    @property
    def spread(self) -> float:
        """The typical posterior SD of a row's linear predictor."""
        return float(np.sqrt(np.square(self.sketch.spreads).mean()))

    def bordered(self, position: int) -> Bordered:
        """Integrating effects out leaves the cross products of the other columns with their own
        residuals, from a penalised regression on those effects."""
        system = self.system
        n_fixed, span, grouping = system.n_fixed, system.spans[position], system.groupings[position]
        residuals = np.hstack([system.fixed, grouping.columns.values])
        absorbed = [np.zeros((len(grouping.columns.names), len(p))) for p in self.precisions]
        for at, coefficients in self._regress_on_nested(position).items():
            inner = system.groupings[at]
            for values, by_column in zip(inner.columns.values.T, coefficients.T, strict=True):
                residuals -= values[:, None] * by_column.take(inner.index, axis=0)
            squares = np.square(coefficients[n_fixed:]).sum(axis=1)
            absorbed[at] = squares * self.precisions[at].diagonal()
        on_fixed, on_effects = np.hsplit(self.weights[:, None] * residuals, [n_fixed])

        information = products_by(grouping.index, on_effects, grouping.columns.values)
        with_fixed = (system.design.T @ on_fixed)[: span.stop]
        effects = self.mode[span].reshape(len(information), -1, 1)
        totals = information.sum(axis=0).diagonal().clip(1e-300)
        return Bordered(
            information,
            with_fixed,
            with_earlier=_by_level(grouping, on_effects) @ system.design[:, n_fixed : span.start],
            score=(self.slope[span].reshape(effects.shape) + information @ effects)[..., 0],
            fixed_score=self.slope[:n_fixed] + self.mode[span] @ with_fixed[span],
            noise_shares=(np.hstack(absorbed) / totals[:, None]).mean(axis=0),
        )

    def _regress_on_nested(self, position: int) -> dict[int, Floats]:
        """The fixed columns, then this grouping's. No nested level has two parents, so one
        regression serves a column of all the levels. Gives (regressions, levels, columns)."""
        system, curvatures = self.system, self.sketch.curvatures
        if not (nested := system.nested_in(position)):
            return {}
        terms, columns = system.terms, system.groupings[position].columns.values
        strata, work = terms.strata, new_workspace(terms.strata)
        # A covariance of 0 holds a grouping still.
        roots = np.zeros_like(self.sketch.roots)
        roots[nested] = self.sketch.roots[nested]
        # Where a column's coefficient is -1, the effects' conditional mean is its regression.
        of_fixed = -np.eye(system.n_fixed, len(self.sketch.x), strata.n_effects)
        of_group = np.tile(new_unknowns(strata), (columns.shape[1], 1, 1))
        for response, x in zip(columns[terms.row].T, of_group, strict=True):
            assemble(strata, terms.entries, curvatures, curvatures * response, 0.0, work.matrix)
            draw_effects(strata, work, roots, x)
        draw_effects(strata, work, roots, of_fixed)
        effects = terms.structure.arrangement.effects(np.vstack([of_fixed, *of_group]))
        return {at: effects[system.groupings[at].name] for at in nested}


def approximate(system: System, scan: bool) -> Approximation:
    sketch, terms, structure = system.sketch(scan), system.terms, system.structure
    fixed = sketch.x[structure.fixed_in_x]
    effects = (levels.ravel() for levels in structure.arrangement.effects(sketch.x).values())
    inverses = (
        np.linalg.inv(sketch.sigma * root[:width, :width])
        for root, width in zip(sketch.roots, structure.strata.widths, strict=True)
    )
    return Approximation(
        system,
        sketch,
        mode=np.concatenate([terms.origin + fixed, *effects]),
        slope=terms.by_row(sketch.slopes) / sketch.sigma**2 @ system.design,
        weights=terms.by_row(sketch.curvatures) / sketch.sigma**2,
        precisions=[inverse.T @ inverse for inverse in inverses],
        prior_score=sketch.prior_score - sketch.prior_precision * fixed,
    )


def _by_level(grouping: Grouping, values: Floats) -> sparse.csr_array:
    """(effects, rows), with each row's values at its level's effects."""
    rows, width = values.shape
    effects = (grouping.index[:, None] * width + np.arange(width)).ravel()
    return sparse.csc_array((values.ravel(), effects, np.arange(rows + 1) * width)).tocsr()
