"""Whether a stated truth is what the fit estimates, so that its coverage is a check of the test."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from prestudy.arrays import Floats
from prestudy.model.matrices import Matrices
from prestudy.model.parameters import sd_names
from prestudy.simulation.response import draw_truth
from prestudy.simulation.streams import Streams
from prestudy.simulation.translation import Projection, Translation
from prestudy.study.spec import Spec

# With fewer values for each covariate, an average on the response's scale is too rough.
_ENOUGH_NODES = 8
# On the link scale: how far half as many may move the predictor, a few times the error left.
_SETTLED = 0.01
_ROUNDING = 1e-7


def exact_among(spec: Spec, names: Collection[str]) -> set[str]:
    """The parameters and estimands whose estimates tend to their truth as the sample grows.

    For them, low coverage is the interval's fault; for others, the truth may be to blame. One that
    cannot be shown to be exact is left out.
    """
    if not (spec.truth_formula and names):
        return set(names)
    return exact_truths(Translation(spec)).intersection(names)


def exact_truths(translation: Translation) -> set[str]:
    spec = translation.spec
    # A drawn value is almost never special, so one draw stands for all.
    values = draw_truth(spec, translation.generating, Streams(spec.seed, 1))
    exact = _exact_parameters(translation, values)
    # An estimand is exact unless it uses a parameter that is not.
    truth = {n: value if n in exact else math.nan for n, value in translation(values).items()}
    truth |= {name: estimand(truth) for name, estimand in spec.fitted_estimands.items()}
    return {name for name, value in truth.items() if math.isfinite(value)}


def _exact_parameters(translation: Translation, values: Mapping[str, float]) -> set[str]:
    spec, parts = translation.spec, translation.project(values)
    model, design = spec.fitted, spec.design
    everything, fixed = set(translation.fitted.parameters), set(translation.fixed_names)
    if not parts.residual.any() and _has_all_group_effects(translation, values, parts):
        return everything
    drawn = [c.draw for n, c in design.covariates.items() if n in spec.generating.formula.inputs]
    if parts.residual.any() and any(math.isinf(draw.sd()) for draw in drawn):
        return set()

    if model.family.is_normal:
        if not (model.formula.groups or design.dropout):
            return everything
        return fixed if _weights_do_not_matter(translation, values, parts) else set()
    # However the rows are weighted, omitted group effects only add symmetric noise.
    if model.family.is_symmetric and not parts.residual.any():
        return fixed

    if model.formula.groups or design.dropout or translation.population.nodes < _ENOUGH_NODES:
        return set()
    if model.family.is_symmetric:
        return fixed
    # The family's parameters take up what is omitted, by an unknown amount; it must not matter.
    smaller = {kind.name: values[kind.name] / 10 for kind in model.family.parameters}
    first, second = (translation.limit({**values, **moved}, parts) for moved in ({}, smaller))
    if first is None or second is None or not _has_settled(translation, values):
        return set()
    is_same = np.isclose(first, second, rtol=_ROUNDING, atol=0)
    return {name for name, same in zip(translation.fixed_names, is_same, strict=True) if same}


def _has_settled(translation: Translation, values: Mapping[str, float]) -> bool:
    """Whether a coarser population agrees. It does not where a covariate's far tail sets a mean."""
    coarser = Translation(translation.spec, translation.population.nodes // 2)
    first, second = (
        translation.fitted.linear_predictor(each(values)) for each in (translation, coarser)
    )
    return bool(translation.population.weights @ (first - second) ** 2 < _SETTLED**2)


def _has_all_group_effects(
    translation: Translation, values: Mapping[str, float], parts: Projection
) -> bool:
    """Whether the fitted group terms can give the data their true covariance."""
    fitted = translation.fitted_rows.matrices.groupings
    for true in translation.generating_rows.matrices.groupings:
        varies = any(values[name] for name in sd_names(true))
        if varies and not any(map(true.groups_like, fitted)):
            return False
    for grouping in fitted:
        covariance = parts.covariances[grouping.name]
        unfitted = np.abs(covariance)
        for block in grouping.blocks:
            unfitted[np.ix_(block, block)] = 0
        sds = np.sqrt(covariance.diagonal().clip(0))
        if (unfitted > _ROUNDING * np.outer(sds, sds)).any():
            return False
    return not parts.noise.any()


def _weights_do_not_matter(
    translation: Translation, values: Mapping[str, float], parts: Projection
) -> bool:
    """Whether a normal fit has the least-squares limit however it weights the rows.

    Dropout weights them, and so does a mixed model, by variances that are only estimated.
    """
    spec, population = translation.spec, translation.population
    design, formula = spec.design, spec.fitted.formula
    seen = [name for name in design.covariates if name in formula.inputs]
    bias = population.means_given([*design.factors, *seen], parts.residual)
    by_condition = population.means_given(design.factors, parts.residual)
    negligible = _ROUNDING * np.abs(parts.residual).max()
    if np.abs(bias).max() <= negligible:
        return True
    varying = {name for group in formula.groups for name in group.effects.predictors}
    if design.dropout or varying & {*seen} or np.abs(bias - by_condition).max() > negligible:
        return False
    layout = translation.fitted_rows
    fitted = layout.matrices.fixed.values @ parts.coefficients + layout.matrices.offset
    return _is_balanced(
        layout.matrices, translation.generating_rows.linear_predictor(values) - fitted
    )


def _is_balanced(matrices: Matrices, residual: Floats) -> bool:
    """Whether X'V^k r = 0 for the first powers of an arbitrary covariance V of the fitted form.

    Then generalised least squares, whose V^-1 is a polynomial in V, equals ordinary.
    """
    arbitrary, columns = np.random.default_rng(0), matrices.fixed.values
    mixes = [arbitrary.uniform(1, 2, (len(g.columns.names),) * 2) for g in matrices.groupings]
    bound = np.abs(residual)
    for _ in range(3):
        residual, bound = (
            _times_covariance(matrices, mixes, residual),
            _times_covariance(matrices, mixes, bound, np.abs),
        )
        if (np.abs(residual @ columns) > _ROUNDING * (bound @ np.abs(columns))).any():
            return False
    return True


def _times_covariance(
    matrices: Matrices, mixes: Sequence[Floats], values: Floats, change: np.ufunc = np.positive
) -> Floats:
    """The sum over groupings of Z mix Z' values, with `change` applied to each entry of Z."""
    total = np.zeros(len(values))
    for grouping, mix in zip(matrices.groupings, mixes, strict=True):
        columns = change(grouping.columns.values)
        sums = np.stack([np.bincount(grouping.index, z * values) for z in columns.T], axis=1)
        total += ((sums @ mix)[grouping.index] * columns).sum(axis=1)
    return total
