"""The paragraph that says how a study was planned, to paste into a preregistration."""

from collections.abc import Mapping, Sequence

from prestudy.report.description import (
    SIDES,
    analysis_words,
    design_clauses,
    listed,
    number,
)
from prestudy.study.evidence import AnySpec
from prestudy.study.goals import Goal
from prestudy.study.plans import Monitoring, Plan, describe_boundary
from prestudy.study.study import Coordinate


def plan_words(plan: Plan, looks: tuple[int, ...]) -> str:
    taken = looks[plan.span(looks)]
    if len(taken) == 1:
        return f"one look at n = {taken[0]:,}, with evidence at {describe_boundary(plan.boundary)}"
    between = f"{len(taken):,} looks from n = {taken[0]:,} to {taken[-1]:,}"
    return f"up to {between}, stopping at {describe_boundary(plan.boundary)}"


def axes_words(axes: Mapping[str, Sequence[Coordinate]]) -> str:
    def values(points: Sequence[Coordinate]) -> str:
        texts = [value if isinstance(value, str) else number(value) for value in points]
        return (
            ", ".join(texts)
            if len(texts) <= 12
            else f"{len(texts)} values from {texts[0]} to {texts[-1]}"
        )

    return listed([f"{axis} ({values(points)})" for axis, points in axes.items()])


def data_words(spec: AnySpec) -> str:
    if spec.fit is None:
        test, kind = spec.test, (spec.test.effect_type or "effect").replace("_", " ")
        kind = kind.replace("absolute risk", "risk difference")
        baseline = f" and a control probability of {number(test.control_chance)}"
        baseline *= test.type == "ab"
        return f"the true {kind} was {number(test.effect)}{baseline}"
    truth = listed([f"{name} = {number(value)}" for name, value in spec.truth.items()])
    source = f" of the model {spec.truth_formula}" if spec.truth_formula else ""
    design = listed(design_clauses(spec.design))
    return f"the design had {design}; the true values{source} were {truth}"


def methods_paragraph(
    opening: str,
    label: str,
    spec: AnySpec,
    goals: Mapping[str, Goal],
    monitoring: Monitoring | None,
) -> str:
    """For one cell, which `label` names."""
    data = data_words(spec)
    said = [opening, f"At {label}, {data}." if label else f"{data[0].upper()}{data[1:]}."]
    said.append(f"Each simulated study was analysed with {analysis_words(spec)}.")
    if monitoring and monitoring.parameter:
        side = SIDES[monitoring.alternative]
        said.append(
            f"The Bayes factor for {monitoring.parameter} was {side}, by the Savage-Dickey ratio."
        )
    if monitoring and monitoring.plans:
        plans = (
            f"{name} ({plan_words(plan, monitoring.looks)})"
            for name, plan in monitoring.plans.items()
        )
        said.append(f"With n the number {monitoring.counts}, the plans were {listed(list(plans))}.")
    if goals:
        described = [f"{name} ({goal.describe()})" for name, goal in goals.items()]
        said.append(f"Success was defined as {listed(described)}.")
    return " ".join(said)
