"""The commented study file that `--write-study` writes."""

import re
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from prestudy.families.table import stated_link
from prestudy.model.syntax import quote
from prestudy.pilot.design import rounded
from prestudy.pilot.nuisance import Nuisance
from prestudy.pilot.stated import StatedEffects
from prestudy.pilot.yaml_text import as_block, as_flow, as_text
from prestudy.study.solving import USUAL_TARGET

_TEMPLATE = """\
# A study like the pilot, at several sample sizes. Run it with: prestudy run {file}
# Check the design and the truth first: they are the pilot's, and a pilot is small.
seed: 1
reps: 400 # for each cell; power is then good to about 0.05, and to 0.02 with 2500

# Every combination is simulated.
grid:
{grid}

# Read from the pilot's {rows:,} rows. Predictors are simulated as independent of one another.
{notes}design:
{design}

# The analysis that will be run. A prior that is left out takes brms's default.
model:
{model}

# What generates the data, on the {link} scale, with the pilot's 95% intervals. Coefficients that
# name an axis keep the pilot's other means in place. SDs come from a posterior, so none is 0.
# To allow for a value's uncertainty, write a distribution such as normal(0.3, 0.1).
truth:
{truth}
{doubt}
# laplace is the posterior that brms gives, quickly; ml is what {peer} gives; stan is the reference.
fit: {{engine: {engine}}}
{estimands}
# What counts as success. For precision, add a goal such as {{parameter: ..., width_below: 0.5}}.
goals:
{goals}

# The question to answer.
solve:
{solve}
"""


@dataclass(frozen=True)
class Draft:
    nuisance: Nuisance
    stated: StatedEffects
    effects: Mapping[str, Sequence[float]]
    design: dict[str, Any]
    # The unit whose number is an axis, and its values.
    unit: str
    sizes: list[int]
    design_notes: list[str]
    # What the answer turns on most, and the true values at the worse end of that.
    doubt: str
    feared: dict[str, float]

    def text(self, file: str) -> str:
        pilot, units = self.nuisance.pilot, self.design["units"]
        size_axis = "n_" + re.sub(r"\W", "_", self.unit)[:70]
        grid = [f"  {size_axis}: {as_flow(self.sizes)} # the pilot had {units[self.unit]['n']}"]
        grid += [self._axis_line(name) for name in self.effects]
        sized = units | {self.unit: units[self.unit] | {"n": size_axis}}
        goals = {axis.replace("effect", "power"): name for name, axis in self._axes.items()}
        solve = ({"goal": goal, "target": USUAL_TARGET, "axis": size_axis} for goal in goals)
        return _TEMPLATE.format(
            file=as_text(file),
            grid="\n".join(grid),
            notes=_commented(self.design_notes),
            rows=len(pilot.data),
            design=as_block(self.design | {"units": sized}),
            model=as_block(self._analysis()),
            link=self.stated.layout.model.family.link.name,
            truth="\n".join(self._truth_lines()),
            doubt=self._doubt_block(),
            engine="laplace" if pilot.is_bayesian else "ml",
            peer="lme4" if self.stated.layout.model.family.fast_path else "glmmTMB",
            estimands=self._estimand_block(),
            goals="\n".join(
                f"  {goal}: {as_flow(self._goal(name))}" for goal, name in goals.items()
            ),
            solve="\n".join(f"  - {as_flow(entry)}" for entry in solve),
        )

    def planned_at_words(self) -> list[str]:
        lines = []
        for name, centres in self.stated.planned_at.items():
            if self._tested[name] != name:
                means = " and ".join(f"{other} ({centre:g})" for other, centre in centres.items())
                lines.append(f"{name} is planned at the mean of {means}, as {self._tested[name]}.")
        return lines

    @cached_property
    def _axes(self) -> dict[str, str]:
        if len(self.effects) == 1:
            return dict.fromkeys(self.effects, "effect")
        return {name: f"effect_{at}" for at, name in enumerate(self.effects, 1)}

    @cached_property
    def _tested(self) -> dict[str, str]:
        """For each stated coefficient: itself, or an estimand of it at its moderators' mean."""
        tested = {}
        for name, weights in zip(self.effects, self.stated.weights, strict=True):
            tested[name] = f"{self._axes[name]}_at_mean" if (weights != 0).sum() > 1 else name
            while tested[name] != name and tested[name] in self.nuisance.pilot.problem.names:
                tested[name] += "_"
        return tested

    def _axis_line(self, name: str) -> str:
        weights = self.stated.weights[self.stated.names.index(name)]
        fixed = self.nuisance.draws.filter(self.stated.layout.matrices.fixed.names).dropna()
        draws = weights @ self.stated.coefficients(fixed)
        estimate = weights @ self.stated.coefficients(self.nuisance.values)
        said = f"{name}{' at the mean' * (self._tested[name] != name)}; the pilot had "
        said += f"{estimate:.3g}, {_interval(draws)}"
        return (
            f"  {self._axes[name]}: {as_flow(list(self.effects[name]))} # {' '.join(said.split())}"
        )

    def _analysis(self) -> dict[str, Any]:
        model, formula = self.stated.layout.model, self.nuisance.pilot.formula
        if isinstance(model.formula.trials, str):
            formula = re.sub(r"trials\s*\([^~]*~", "trials(trials) ~", formula, count=1)
        priors = {key: str(prior) for key, prior in model.priors.items()}
        analysis = {"formula": " ".join(formula.split()), "family": model.family.name}
        if link := stated_link(model.family):
            analysis["link"] = link
        return {**analysis, "priors": priors}

    def _truth(self, values: Mapping[str, float]) -> dict[str, str]:
        lines, factors = self.stated.lines(values), ["", *self._axes.values()]
        return {
            name: _sum(lines[name], factors) if name in lines else _number(values[name])
            for name in self.stated.layout.parameters
        }

    def _truth_lines(self) -> Iterable[str]:
        for name, value in self._truth(self.nuisance.values).items():
            comment = (
                "" if "effect" in value else f" # {_interval(self.nuisance.draws[name].dropna())}"
            )
            yield f"  {as_text(name)}: {value}{comment}"

    def _doubt_block(self) -> str:
        if not self.feared:
            return ""
        planned, feared = self._truth(self.nuisance.values), self._truth(self.feared)
        changes = (
            f"#     {as_text(f'truth.{n}')}: {v}\n" for n, v in feared.items() if v != planned[n]
        )
        said = _commented(
            [f"{self.doubt} To simulate the worse end too, take the # off these lines."]
        )
        return f"\n{said}# scenarios:\n#   as_planned: {{}}\n#   worse:\n{''.join(changes)}"

    def _estimand_block(self) -> str:
        estimands = self.nuisance.pilot.problem.estimands
        texts = {name: estimand.text for name, estimand in estimands.items()}
        columns = list(map(quote, self.stated.layout.matrices.fixed.names))
        for name, weights in zip(self.effects, self.stated.weights, strict=True):
            if self._tested[name] != name:
                texts[self._tested[name]] = _sum(weights, columns)
        return f"\n{_commented(self.planned_at_words())}estimands:\n{as_block(texts)}\n" * bool(
            texts
        )

    def _goal(self, name: str) -> dict[str, Any]:
        values = self.effects[name]
        condition = "above" if min(values) >= 0 else "below" if max(values) <= 0 else "excludes"
        return {"parameter": self._tested[name], condition: 0}


def _sum(weights: Iterable[float], names: Iterable[str]) -> str:
    """Such as `1.2 - 0.5 * effect`; an empty name is the constant's."""
    text = ""
    for weight, name in zip(weights, names, strict=True):
        if weight:
            parts = [] if abs(weight) == 1 and name else [_number(abs(weight))]
            text += f" {'-' if weight < 0 else '+'} {' * '.join(filter(None, [*parts, name]))}"
    return re.sub(r"^ \+ |^ (-) ", r"\1", text) or "0"


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _interval(draws: Any) -> str:
    lower, upper = np.quantile(draws, [0.025, 0.975])
    return " to ".join(f"{rounded(end, 100 * (upper - lower)):.12g}" for end in (lower, upper))


def _commented(paragraphs: Collection[str]) -> str:
    return "".join(f"# {line}\n" for text in paragraphs for line in textwrap.wrap(text, 98))
