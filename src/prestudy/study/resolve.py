"""From a study file's sections to one cell's spec and goals, checking that they fit together."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from prestudy.errors import InputError, at_key, require, require_known
from prestudy.model.distributions import Distribution
from prestudy.model.estimands import free_names
from prestudy.model.model import Layout, Model, lay_out
from prestudy.model.parameters import FIXED_CLASSES
from prestudy.model.priors import check_priors
from prestudy.model.spelling import spell, spell_expression
from prestudy.model.syntax import quote
from prestudy.study.design import Design
from prestudy.study.fields import Axes, validate
from prestudy.study.goals import Goal, in_dependency_order
from prestudy.study.plans import Monitoring
from prestudy.study.schema import StudyFile
from prestudy.study.spec import Spec
from prestudy.study.truth import complete_truth


class Resolved(NamedTuple):
    spec: Any
    goals: dict[str, Goal]
    # Its size, if that is stated.
    audit: int | None
    monitoring: Monitoring | None = None


def resolve_cell(data: Mapping[str, object], axes: Axes) -> Resolved:
    file = validate(StudyFile, data, axes)
    truth = dict(file.truth)
    formula = truth.pop("formula", None)
    sections = {"seed": file.seed, "design": file.design, "model": file.model}
    try:
        draft = validate(Spec, sections | {"truth": truth, "truth_formula": formula}, axes)
    except InputError as error:
        key = ("truth", "formula") if error.key == ("truth_formula",) else error.key
        raise InputError(error.problem, key) from None

    with at_key("model", "formula"):
        fitted = generating = _example_layout(draft.fitted, file.design)
    with at_key("model", "priors"):
        stated_priors = check_priors(fitted)
    if formula:
        with at_key("truth", "formula"):
            generating = _example_layout(draft.generating, file.design)
            response = fitted.model.formula.response
            require(generating.model.formula.response == response, f"must also predict {response}")
            same_trials = generating.model.formula.trials == fitted.model.formula.trials
            require(same_trials, "must have the same trials() as the model")
    if file.design.trials:
        uses_trials = "trials" in fitted.model.formula.inputs
        require(
            uses_trials, "is for the binomial family, with `| trials(trials)`", "design", "trials"
        )
    with at_key("truth"):
        complete = complete_truth(draft.truth, generating)

    priors = sorted(stated_priors.items()) if file.fit.is_bayesian else []
    estimands = _spelled_estimands(file.estimands, fitted, axes)
    spec = Spec(
        seed=file.seed,
        design=file.design,
        model=file.model.model_copy(update={"priors": dict(priors)}),
        truth_formula=draft.truth_formula,
        truth=complete,
        fit=file.fit.settings,
        estimands=estimands,
        constants=_constants(estimands, fitted, axes),
    )
    _check_estimands(spec, fitted)
    goals = _spelled_goals(file.goals, spec, fitted)
    _check_goals(goals, spec, fitted)
    return Resolved(spec, goals, file.fit.audit)


def _example_layout(model: Model, design: Design) -> Layout:
    formula = model.formula
    require(
        formula.response not in design.columns,
        f"'{formula.response}' is a column of the design, so it cannot be the response",
    )
    if formula.trials == "trials" and not design.trials:
        raise InputError("trials(trials) needs `trials` in the design, such as trials: 20")
    for name in formula.inputs:
        require_known("variable", name, design.columns)
    for name in (*formula.predictors, *formula.offset_variables):
        problem = f"'{name}' is a unit: write (1 | {quote(name)}), or declare it as a factor"
        require(name not in design.units, problem)
    for name in formula.grouping_variables:
        require(name not in design.covariates, f"effects cannot vary by the covariate '{name}'")
    layout = lay_out(model, design.example_row())
    _ = layout.parameters
    return layout


def _spelled_estimands(estimands: Mapping[str, str], fitted: Layout, axes: Axes) -> dict[str, str]:
    spelled = {}
    for name, text in estimands.items():
        with at_key("estimands", name):
            spelled[name] = spell_expression(text, fitted.matrices, [*axes, *fitted.parameters])
    return spelled


def _spelled_goals(goals: Mapping[str, Goal], spec: Spec, fitted: Layout) -> dict[str, Goal]:
    spelled, valid = dict(goals), [*fitted.parameters, *spec.estimands]
    for name, goal in goals.items():
        if goal.parameter is not None:
            with at_key("goals", name, "parameter"):
                parameter = spell(goal.parameter, fitted.matrices, valid)
            spelled[name] = goal.model_copy(update={"parameter": parameter})
    return spelled


def _constants(estimands: Mapping[str, str], fitted: Layout, axes: Axes) -> dict[str, float]:
    constants: dict[str, float] = {}
    for name, text in estimands.items():
        with at_key("estimands", name):
            named = [n for n in free_names(text) if n in axes and n not in fitted.parameters]
        constants |= {axis: axes[axis] for axis in named}
    return constants


def _check_estimands(spec: Spec, fitted: Layout) -> None:
    for name, estimand in spec.fitted_estimands.items():
        with at_key("estimands", name):
            estimand.check(name, fitted.parameters)


def _check_goals(goals: Mapping[str, Goal], spec: Spec, fitted: Layout) -> None:
    in_dependency_order(goals)
    for name, goal in goals.items():
        if goal.parameter is None:
            continue
        key = ("goals", name, "parameter")
        if goal.needs_bayes_factor:
            with at_key(*key):
                check_bayes_factor(goal.parameter, spec)
        has_interval = fitted.parameters.get(goal.parameter, "b") in FIXED_CLASSES
        require(
            has_interval or spec.fit.is_bayesian,
            f"like lme4, the ml engine gives no interval for {goal.parameter}. Use laplace, or "
            f"make it an estimand, as in {{spread: {quote(goal.parameter)}}}, for a Wald one",
            *key,
        )
        with at_key(*key):
            _check_coding(goal.parameter, spec, fitted)


def check_bayes_factor(parameter: str, spec: Spec) -> tuple[str, Distribution]:
    """Refuse all but one slope with a proper prior. Returns its own name, and that prior."""
    require(spec.fit.is_bayesian, "the ml engine has no Bayes factors; use laplace or stan")
    fitted = lay_out(spec.fitted, spec.design.example_row())
    parameter = spell(parameter, fitted.matrices, [*fitted.parameters, *spec.estimands])
    slopes = [name for name, kind in fitted.parameters.items() if kind == "b"]
    hint = " To test the intercept, write 0 + Intercept." * (parameter == "Intercept")
    require(
        parameter in slopes,
        f"only a slope has a Bayes factor: {', '.join(slopes) or 'there is none'}.{hint}",
    )
    prior = spec.fitted.stated_prior(parameter, "b") or Distribution("flat")
    require(
        prior.name != "flat",
        f"{parameter} has a flat prior, and so no Bayes factor. In model.priors, give it the "
        "effects that you expect, such as normal(0, 0.5)",
    )
    _check_coding(parameter, spec, fitted)
    return parameter, prior


def _check_coding(parameter: str, spec: Spec, fitted: Layout) -> None:
    factors = spec.design.factors
    unstated = {name for name, factor in factors.items() if factor.levels and not factor.coding}
    if open_codings := [n for n in fitted.matrices.fixed.moderators(parameter) if n in unstated]:
        raise InputError(
            f"{parameter} is part of an interaction, so its meaning depends on the coding "
            f"of {' and '.join(open_codings)}. In design.factors, state `coding: centered` for "
            "the average over its levels, or `coding: treatment` for its first level alone"
        )
