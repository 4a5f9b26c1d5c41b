"""What a coefficient's true value means, as an effect between named conditions.

A coefficient's size depends on the coding. So it only chooses which conditions to compare, and
the effect is read from the linear predictor in those conditions.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from prestudy.model.distributions import Distribution
from prestudy.model.matrices import build_columns, build_matrices, factors_coded_in_full
from prestudy.model.model import Layout, group_covariance, lay_out
from prestudy.report.description import listed, number
from prestudy.simulation.exactness import exact_truths
from prestudy.simulation.population import build_population, expected_rows
from prestudy.simulation.translation import Translation
from prestudy.study.design import Design, Factor
from prestudy.study.spec import Spec

# With more other levels than this, they are not compared one by one.
_FEW_LEVELS = 4
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Setting:
    """What a comparison does with one predictor."""

    name: str
    # By level or value. They sum to 0 if the predictor is compared, and to 1 if it is held.
    weights: Mapping[Any, float]
    words: str


@dataclass(frozen=True)
class Comparison:
    compared: tuple[Setting, ...]
    # The other predictors on which the effect depends.
    held: tuple[Setting, ...]


def effect_words(spec: Spec, parameters: Iterable[str]) -> dict[str, str]:
    """Each fitted parameter's true value and, for a slope, the effects that go with it."""
    truth, kinds = spec.typical_truth, spec.parameters
    if spec.truth_formula:
        translation = Translation(spec)
        truth, exact = translation(truth), exact_truths(translation)
        words = {name: _translated(spec, name, truth[name], name in exact) for name in parameters}
    else:
        words = {name: f"{name} = {number(spec.truth[name])}" for name in parameters}
    slopes = [name for name in words if kinds[name] == "b" and name != "Intercept"]
    sd, link = total_sd(spec) if slopes else math.inf, spec.fitted.family.link
    for name in (name for name in slopes if not math.isnan(truth[name])):
        if not _own_settings(spec, name)[0]:
            words[name] += ", which is a condition's own level and not an effect"
        sizes = (
            f"{_label(spec, one)} is {_size_words(spec, one, effect(spec, one, truth), sd)}"
            for one in comparisons(spec, name)
        )
        words[name] += f". {_opening(spec)} of {'; that of '.join(sizes)}"
        if math.isfinite(sd):
            what = "a single observation" + f"'s {link.name}" * (not link.is_identity)
            words[name] += f". The SD of {what} within a condition is {number(sd, 3)}"
    return words


def comparisons(spec: Spec, parameter: str) -> Iterator[Comparison]:
    """First the one to which the coefficient is proportional, if any; then plainer ones."""
    design = spec.design
    compared, held = _own_settings(spec, parameter)
    if not compared:
        # A condition's mean is set against the other conditions, one factor at a time.
        for setting in held:
            (level,) = setting.weights
            rest = tuple(other for other in held if other is not setting)
            for against in _against_others(setting.name, level, design.factors[setting.name]):
                yield from _with_moderators(spec, (against,), rest)
        return
    yield from _with_moderators(spec, compared, held)
    for at, setting in enumerate(compared):
        if len(compared) == 1 and 2 < len(setting.weights) <= _FEW_LEVELS + 1:
            level = max(setting.weights, key=setting.weights.__getitem__)
            for against in _against_others(setting.name, level, design.factors[setting.name]):
                yield from _with_moderators(spec, (against,), held)
        if per_sd := _per_sd(design, setting.name):
            yield from _with_moderators(spec, (*compared[:at], per_sd, *compared[at + 1 :]), held)


def effect(spec: Spec, comparison: Comparison, truth: Mapping[str, float]) -> float:
    """On the link scale; NaN if it rests on a coefficient that has no true value."""
    model, design = spec.fitted, spec.design
    reference = design.reference()
    weights: dict[str, Mapping[Any, float]] = {
        name: {reference[name][0]: 1.0} for name in model.formula.fixed.predictors
    }
    settings = (*comparison.compared, *comparison.held)
    weights |= {setting.name: setting.weights for setting in settings}
    grid: dict[str, Any] = {}
    for name, values in zip(weights, zip(*product(*weights.values()), strict=True), strict=True):
        is_text = isinstance(values[0], str)
        grid[name] = pd.Categorical(values, reference[name]) if is_text else np.array(values)
    shares = np.prod(list(product(*(by_level.values() for by_level in weights.values()))), axis=1)
    slopes = model.slopes(build_columns(model.formula.fixed, grid, model.codings))
    weighted = shares[:, None] * slopes.values
    coefficients = np.array([truth[name] for name in slopes.names])
    takes_part = np.abs(weighted.sum(axis=0)) > _ROUNDING * np.abs(weighted).sum(axis=0)
    if np.isnan(coefficients[takes_part]).any():
        return math.nan
    terms = weighted * np.nan_to_num(coefficients)
    total = math.fsum(terms.ravel())
    # Of the terms that take part: a baseline, however large, cancels column by column.
    return total if abs(total) > _ROUNDING * np.abs(terms.sum(axis=0)).sum() else 0.0


def total_sd(spec: Spec) -> float:
    """Of one observation within a condition, on the link scale; infinite if there is none.

    It holds the residual, every group effect and the covariates' effects. Its square is averaged
    over the conditions by their allocations, since slopes make it differ between them.
    """
    model, design, truth = spec.generating, spec.design, spec.typical_truth
    drawn = [c.draw for name, c in design.covariates.items() if name in model.formula.inputs]
    if not model.family.residual_sd or any(math.isinf(draw.sd()) for draw in drawn):
        return math.inf
    population = build_population(design, expected_rows(design), [model.formula])
    matrices = build_matrices(model.formula, population.table, model.codings)
    linear = Layout(model, matrices, np.ones(1)).linear_predictor(truth)
    factors = [name for name in design.factors if name in model.formula.inputs]
    variance = (linear - population.means_given(factors, linear)) ** 2
    for grouping in matrices.groupings:
        columns = grouping.columns.values
        variance += ((columns @ group_covariance(grouping, truth)) * columns).sum(axis=1)

    # An odd participant goes to the first level, which must not make the levels' order matter.
    weights = population.weights / population.share_of(factors)
    for name in factors:
        weights *= (
            pd.Series(population.table[name]).map(_shares(design.factors[name])).to_numpy(float)
        )
    residual_sd = model.family.residual_sd(model.auxiliary_values(truth))
    return math.sqrt(residual_sd**2 + np.average(variance, weights=weights))


def _own_settings(spec: Spec, parameter: str) -> tuple[tuple[Setting, ...], tuple[Setting, ...]]:
    """Of the predictors in the coefficient's term: those that it compares, and that it holds."""
    design, terms = spec.design, spec.fitted.formula.fixed
    columns = lay_out(spec.fitted, design.example_row()).matrices.fixed
    term = columns.terms[columns.names.index(parameter)]
    position = columns.names.index(parameter) - columns.terms.index(term)
    factors = {name: factor for name, factor in design.factors.items() if factor.levels}
    in_full = factors_coded_in_full(terms, set(factors))[terms.terms.index(term)]
    compared, held = [], []
    for name in term:
        if name not in factors:
            compared.append(_per_unit(design, name))
            continue
        # A term's first predictor varies fastest among its columns.
        levels = factors[name].options
        position, at = divmod(position, len(levels) - (name not in in_full))
        if name in in_full:
            held.append(_at(name, levels[at]))
        elif factors[name].coding == "sum":
            compared.append(_against_average(name, levels[at], factors[name]))
        else:
            compared.append(_against(name, levels[at + 1], levels[0]))
    return tuple(compared), tuple(held)


def _with_moderators(
    spec: Spec, compared: tuple[Setting, ...], held: tuple[Setting, ...]
) -> Iterator[Comparison]:
    """Where the coefficient has them; then, if that differs, with numeric ones at their means."""
    design, varied = spec.design, {setting.name for setting in compared}
    above = (name for term in spec.fitted.formula.fixed.terms if varied <= {*term} for name in term)
    settled = varied | {setting.name for setting in held}
    means = {}
    for name in dict.fromkeys(name for name in above if name not in settled):
        factor = design.factors.get(name)
        if factor is None or not factor.levels:
            means[name] = _mean(design, name)
        elif factor.coding in ("centered", "sum"):
            held += (Setting(name, dict.fromkeys(factor.levels, 1 / len(factor.levels)), name),)
        else:
            held += (_at(name, factor.levels[0]),)
    yield Comparison(compared, (*held, *(_at(name, 0.0) for name in means)))
    if any(means.values()):
        centres = (_at(name, mean, " (its mean)") for name, mean in means.items())
        yield Comparison(compared, (*held, *centres))


def _at(name: str, value: str | float, note: str = "") -> Setting:
    shown = value if isinstance(value, str) else number(value)
    return Setting(name, {value: 1.0}, f"{name} = {shown}{note}")


def _against(name: str, level: Any, other: Any) -> Setting:
    return Setting(name, {level: 1.0, other: -1.0}, f"{name} ({level} against {other})")


def _against_average(name: str, level: Any, factor: Factor) -> Setting:
    others = [str(other) for other in factor.options if other != level]
    if len(others) == 1:
        return _against(name, level, others[0])
    named = listed(others) if len(others) <= _FEW_LEVELS else f"the other {len(others)} levels"
    weights = {level: 1.0} | dict.fromkeys(others, -1 / len(others))
    return Setting(name, weights, f"{name} ({level} against the average of {named})")


def _against_others(name: str, level: Any, factor: Factor) -> list[Setting]:
    if len(factor.options) - 1 > _FEW_LEVELS:
        return [_against_average(name, level, factor)]
    return [_against(name, level, other) for other in factor.options if other != level]


def _per_unit(design: Design, name: str) -> Setting:
    if _is_binary(design, name):
        return _against(name, 1, 0)
    if name in design.factors and len(values := design.factors[name].values or ()) == 2:
        low, high = sorted(values)
        return Setting(
            name, {high: 1.0, low: -1.0}, f"{name} ({number(high)} against {number(low)})"
        )
    return Setting(name, {1.0: 1.0, 0.0: -1.0}, f"{name} (per unit)")


def _per_sd(design: Design, name: str) -> Setting | None:
    if name not in design.covariates or _is_binary(design, name):
        return None
    sd = design.covariates[name].draw.sd()
    if math.isinf(sd) or sd == 1:
        return None
    return Setting(name, {sd: 1.0, 0.0: -1.0}, f"{name} (per SD of {number(sd, 3)})")


def _is_binary(design: Design, name: str) -> bool:
    return name in design.covariates and design.covariates[name].draw.name == "bernoulli"


def _shares(factor: Factor) -> dict[Any, float]:
    shares = factor.shares
    return {level: part / sum(shares) for level, part in zip(factor.options, shares, strict=True)}


def _mean(design: Design, name: str) -> float:
    if name not in design.factors:
        return float(design.reference()[name][0])
    terms = [value * share for value, share in _shares(design.factors[name]).items()]
    return math.fsum(terms) * (abs(math.fsum(terms)) > _ROUNDING * max(map(abs, terms)))


def _is_drawn(spec: Spec) -> bool:
    return any(isinstance(value, Distribution) for value in spec.truth.values())


def _translated(spec: Spec, name: str, value: float, is_exact: bool) -> str:
    if math.isnan(value):
        return f"{name} has no true value"
    how = "translated" if is_exact else "translated approximately"
    source = f"{'typical values of ' * _is_drawn(spec)}{spec.truth_formula}"
    return f"{name} = {number(value, 3)}, {how} from {source}"


def _opening(spec: Spec) -> str:
    model, notes = spec.fitted, []
    if spec.truth_formula:
        notes.append("in the fitted model")
    elif _is_drawn(spec):
        notes.append("at typical values of what is drawn")
    if model.formula.groups and not model.family.link.is_identity:
        notes.append("for a typical unit")
    return ", ".join([*notes, "the effect"]).capitalize()


def _label(spec: Spec, comparison: Comparison) -> str:
    model = spec.fitted
    notes = []
    if fixed := [setting.words for setting in comparison.held if len(setting.weights) == 1]:
        notes.append(f"at {listed(fixed)}")
    if averaged := [setting.words for setting in comparison.held if len(setting.weights) > 1]:
        scale = f" on the {model.family.link.name} scale" * (not model.family.link.is_identity)
        notes.append(f"averaged equally over {listed(averaged)}{scale}")
    if any(setting.name in model.formula.offset_variables for setting in comparison.compared):
        notes.append("beyond the offset")
    compared = " by ".join(setting.words for setting in comparison.compared)
    return ", ".join([compared, *notes]) + "," * bool(notes)


def _size_words(spec: Spec, comparison: Comparison, value: float, sd: float) -> str:
    if math.isnan(value):
        return "unknown"
    model, link = spec.fitted, spec.fitted.family.link
    is_ratio = bool(link.ratio_name)
    # An interaction is a ratio of odds ratios, or a difference of differences.
    chain = ["ratio" if is_ratio else "difference"] * len(comparison.compared)
    chain[-1] = link.ratio_name or chain[-1]
    kind = " of ".join([chain[0], *(f"{word}s" for word in chain[1:])])
    shown = math.exp(min(value, 700)) if is_ratio else value
    # A ratio near 1 needs more digits to show its effect.
    digits = 3 - int(math.log10(abs(value))) if is_ratio and 0 < abs(value) < 0.1 else 3
    said = f"{'an' if kind[0] in 'aeiou' else 'a'} {kind} of {number(shown, digits)}"
    said += f" {link.units}" * (not (is_ratio or link.is_identity))
    said += " for a higher category" * model.is_ordinal
    return said + f", or {number(value / sd, 3)} SDs" * math.isfinite(sd)
