"""One data set's fit, as tables and as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from prestudy.engines.record import Fit, Problem, Status
from prestudy.errors import InputError, RunError
from prestudy.model.estimands import Estimand, Reference
from prestudy.model.identification import check_identified
from prestudy.model.matrices import is_factor
from prestudy.model.model import Model, lay_out, read_response
from prestudy.model.outcome import check_outcome
from prestudy.model.priors import check_priors, resolve_priors
from prestudy.store.estimates import describe_draws
from prestudy.study.resolve import at_key
from prestudy.study.spec import FitSettings
from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import ensure_program

# One fit can afford more draws than a study's thousands, as far as its group effects fit in memory.
_DRAWS = 2500
_STORED_EFFECTS = 5_000_000


@dataclass(frozen=True)
class PilotFit:
    formula: str
    # The rows that were fitted, with factors as Categoricals.
    data: pd.DataFrame
    problem: Problem
    fit: Fit
    # What was dropped, coded or merged while reading the data.
    notes: tuple[str, ...]

    @property
    def status(self) -> Status:
        return self.fit.status

    @property
    def priors(self) -> dict[str, str]:
        return {name: str(prior) for name, prior in self.problem.priors.items()}

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each parameter and estimand, indexed by name."""
        rows = {
            name: describe_draws(draws) | vars(self.fit.diagnostics[name])
            for name, draws in self.fit.draws.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("parameter")

    @cached_property
    def draws(self) -> pd.DataFrame:
        return pd.DataFrame({name: draws.ravel() for name, draws in self.fit.draws.items()})

    @cached_property
    def group_effects(self) -> pd.DataFrame:
        """Each level's deviation, as `ranef()` has it, and in `total_*` its `coef()`."""
        rows = []
        for grouping in self.problem.layout.matrices.groupings:
            effects = self.fit.effects[grouping.name]
            for column, term in enumerate(grouping.columns.names):
                fixed = self.draws[term].to_numpy() if term in self.draws else 0.0
                for position, level in enumerate(grouping.levels):
                    own = effects[:, position, column]
                    total = {f"total_{k}": v for k, v in describe_draws(own + fixed).items()}
                    named = {"group": grouping.name, "level": level, "term": term}
                    rows.append(named | describe_draws(own) | total)
        return pd.DataFrame(rows)

    def as_json(self) -> dict[str, Any]:
        effects: dict[str, dict[str, dict[str, Any]]] = {}
        for row in self.group_effects.to_dict("records"):
            group, level, term = row.pop("group"), row.pop("level"), row.pop("term")
            effects.setdefault(group, {}).setdefault(level, {})[term] = row
        defined = self.parameters.astype(object).where(self.parameters.notna(), None)
        return {
            "status": self.status,
            "reason": self.fit.reason,
            "engine": self.fit.engine,
            "rows": len(self.data),
            "notes": list(self.notes),
            "divergences": self.fit.divergences,
            "priors": self.priors,
            "parameters": defined.to_dict("index"),
            "group_effects": effects,
        }


def pose_problem(model: Model, data: pd.DataFrame, estimands: Mapping[str, str]) -> Problem:
    """Refuses data that cannot answer the model's questions."""
    layout = lay_out(model, data)
    response = read_response(layout, data)
    with at_key("prior"):
        check_priors(layout)
    priors = resolve_priors(layout, response)
    check_identified(layout)
    check_outcome(layout, response, priors)
    reference = pilot_reference(model, data)
    functions = {name: Estimand(text, model, reference) for name, text in estimands.items()}
    for name, estimand in functions.items():
        with at_key("estimand", name):
            estimand.check(name, layout.parameters)
    return Problem(layout, response, priors, functions, keep_effects=True)


def pilot_reference(model: Model, data: pd.DataFrame) -> Reference:
    """A factor's levels, and a number's mean over the rows."""
    names = (*model.formula.predictors, *model.formula.offset_variables)
    return {
        name: tuple(data[name].cat.categories) if is_factor(data[name]) else (data[name].mean(),)
        for name in names
    }


def pilot_settings(problem: Problem) -> dict[str, Any]:
    groupings = problem.layout.matrices.groupings
    effects = sum(len(grouping.levels) * len(grouping.columns.names) for grouping in groupings)
    draws = min(max(_STORED_EFFECTS // max(effects, 1), 400), _DRAWS)
    return {"chains": 4, "warmup": 150, "draws": draws}


def solve_problem(problem: Problem, settings: FitSettings, seed: int) -> Fit:
    from prestudy.engines.fitting import fit_problem

    if not 0 <= seed < 2**31:
        raise InputError(f"must be from 0 to {2**31 - 1}", ("seed",))
    fit = fit_problem(problem, settings, seed, ensure_program(choose_cmdstan()))
    if fit.status == "failed":
        raise RunError(f"the fit failed: {fit.reason}")
    return fit
