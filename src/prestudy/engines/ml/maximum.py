"""Find one data set's maximum of the likelihood."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.ml.boundary import Boundary, measure_boundary, uses_covariances
from prestudy.engines.ml.recoding import recode, stacked
from prestudy.engines.ml.runaway import find_runaway
from prestudy.engines.ml.search import Search, laplace_search, reml_search
from prestudy.engines.record import Problem
from prestudy.engines.structure import Structure
from prestudy.engines.terms import make_terms
from prestudy.numerics.optimizer import Optimum

# Residuals this much smaller than the group effects, or than the response, are rounding error.
_NO_NOISE, _NO_DIGITS = 1e-6, 1e-12


class Peak(NamedTuple):
    """Small arrays, which can be stacked with those of other fits. See `numerics/optimizer.py`."""

    hessian: Floats
    scales: Floats
    variance_slopes: Floats
    matrix_slopes: Floats
    beyond: Floats
    fixed_matrix: Floats
    fixed_vector: Floats
    # The fixed effects, from their `origin`, then any auxiliary coordinates.
    unknowns: Floats
    origin: Floats
    # Of `Recoded`.
    fixed_back: Floats
    column_means: Floats
    # Of the `Covariances`, for the model's own columns.
    basis: Floats
    units: Floats


class Maximum(NamedTuple):
    problem: Problem
    structure: Structure
    # Which categories of an ordinal response occur; only those were fitted.
    used: tuple[bool, ...]
    optimum: Optimum
    peak: Peak
    # Describes an SD or a scale that has run away.
    runaway: str
    # Only for a singular fit, and if an estimand needs it.
    boundary: Boundary | None
    # Only with `keep_effects`, since its workspace can be large.
    search: Search | None

    @property
    def shape(self) -> object:
        """Maxima of one model can be stacked if this is equal."""
        return self.used, *(grouping.name for grouping in self.structure.groupings)


def find_maximum(problem: Problem) -> Maximum:
    """Raises LinAlgError if there is none."""
    recoded, back, fixed_back, column_means = problem.structure.once(recode)
    structure = recoded or problem.structure
    layout = structure.layout
    response, used = problem.response, ()
    if layout.model.is_ordinal:
        category = response.astype(np.int64) - 1
        occurs = np.bincount(category, minlength=layout.model.categories) > 0
        response, used = np.cumsum(occurs)[category].astype(float), tuple(occurs.tolist())
        if not all(used):
            model = replace(layout.model, categories=sum(used))
            structure = Structure(replace(layout, model=model), structure.arrangement)
    terms, is_normal = make_terms(structure, response), layout.model.family.is_normal
    search = reml_search(terms, not problem.keep_effects) if is_normal else laplace_search(terms)
    optimum = search.run()
    deviance = optimum.at.deviance
    if is_normal:
        size = np.abs(layout.model.family.on_link_scale(response)).max()
        rounding = _NO_NOISE**2 * terms.likelihood.squares / len(response)
        if not deviance.fixed_vector[0] > max(rounding, (_NO_DIGITS * size) ** 2):
            raise np.linalg.LinAlgError("the fit is exact")
    basis, units = search.covariances.basis, search.covariances.units
    needs_boundary = bool(problem.estimands) and any(uses_covariances(problem))
    boundary = measure_boundary(search, optimum) if needs_boundary else None
    if back:
        matrices = stacked(back, structure.groupings)
        basis, units = matrices @ basis, np.linalg.norm(matrices * units[:, None], axis=2)
        if boundary:
            directions = np.einsum("gij,kgj->kgi", matrices, boundary.directions)
            boundary = boundary._replace(directions=directions)
    peak = Peak(
        *optimum.curvature,
        optimum.beyond,
        deviance.fixed_matrix,
        deviance.fixed_vector,
        search.unknowns(optimum.at),
        terms.origin,
        fixed_back,
        column_means,
        basis,
        units,
    )
    runaway = "" if is_normal else find_runaway(search, optimum)
    kept = search if problem.keep_effects else None
    return Maximum(problem, structure, used, optimum, peak, runaway, boundary, kept)
