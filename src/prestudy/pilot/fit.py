"""One data set's fit, as tables and as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from prestudy.engines.record import STORED_EFFECTS, Problem, Status
from prestudy.engines.setup import set_up
from prestudy.errors import InputError, RunError, at_key
from prestudy.inference.estimates import Estimates, Result
from prestudy.model.estimands import Estimand, Reference
from prestudy.model.identification import check_identified, check_lme4_accepts
from prestudy.model.matrices import is_factor
from prestudy.model.model import Model, lay_out, read_response
from prestudy.model.outcome import check_outcome
from prestudy.model.priors import check_priors, resolve_priors
from prestudy.model.spelling import own_spelling
from prestudy.study.engines import TRAITS
from prestudy.study.spec import FitSettings

# One fit can afford more draws than a study's thousands, as far as its group effects fit in memory.
_DRAWS = 2500


@dataclass(frozen=True)
class PilotFit:
    formula: str
    # The rows that were fitted, with factors as Categoricals.
    data: pd.DataFrame
    problem: Problem
    fit: Result
    # What was dropped, coded or merged while reading the data.
    notes: tuple[str, ...]
    # As asked for; `laplace` may have handed the fit to `stan`.
    engine: str = "stan"

    @property
    def status(self) -> Status:
        return self.fit.status

    @property
    def is_bayesian(self) -> bool:
        return TRAITS[self.engine].is_bayesian

    @property
    def priors(self) -> dict[str, str]:
        return {name: str(prior) for name, prior in self.problem.priors.items()}

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each parameter and estimand, indexed by name."""
        columns = self.fit.estimates.columns if self.fit.estimates else {}
        return pd.DataFrame(columns, pd.Index(self.problem.names, name="parameter"))

    @cached_property
    def draws(self) -> pd.DataFrame:
        return pd.DataFrame({name: draws.ravel() for name, draws in self.fit.draws.items()})

    @cached_property
    def group_effects(self) -> pd.DataFrame:
        """Each level's deviation, as `ranef()` has it, and in `total_*` its `coef()`."""
        parts = []
        for grouping in self.problem.layout.matrices.groupings:
            for term, deviations in zip(
                grouping.columns.names, self.fit.effects[grouping.name].T, strict=True
            ):
                name = own_spelling(term, self.problem.layout.matrices)
                fixed = self.draws[name].to_numpy() if name in self.draws else 0.0
                total = Estimates.of_draws(deviations + fixed).columns
                named = {"group": grouping.name, "level": grouping.levels, "term": term}
                columns = Estimates.of_draws(deviations).columns | {
                    f"total_{k}": v for k, v in total.items()
                }
                parts.append(pd.DataFrame(named | columns))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def as_json(self) -> dict[str, Any]:
        effects: dict[str, dict[str, dict[str, Any]]] = {}
        for row in self.group_effects.to_dict("records"):
            group, level, term = row.pop("group"), row.pop("level"), row.pop("term")
            effects.setdefault(group, {}).setdefault(level, {})[term] = row
        defined = self.parameters.astype(object).where(self.parameters.notna(), None)
        of_ml = {"singular": self.fit.singular, "log_likelihood": self.fit.log_likelihood}
        return {
            "status": self.status,
            "reason": self.fit.reason,
            "engine": self.fit.engine,
            "rows": len(self.data),
            "notes": list(self.notes),
            **({"divergences": self.fit.divergences} if self.is_bayesian else of_ml),
            "priors": self.priors,
            "parameters": defined.to_dict("index"),
            "group_effects": effects,
        }


def pose_problem(
    model: Model, data: pd.DataFrame, estimands: Mapping[str, str], is_bayesian: bool
) -> Problem:
    """Refuses data that cannot answer the model's questions."""
    layout = lay_out(model, data)
    response = read_response(layout, data)
    with at_key("prior"):
        check_priors(layout)
    priors = resolve_priors(layout, response) if is_bayesian else {}
    check_identified(layout)
    if not is_bayesian:
        with at_key("formula"):
            check_lme4_accepts(layout, ", or use the stan or laplace engine")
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
    draws = min(max(STORED_EFFECTS // max(effects, 1), 400), _DRAWS)
    return {"chains": 4, "warmup": 150, "draws": draws}


def solve_problem(problem: Problem, settings: FitSettings, seed: int) -> Result:
    from prestudy.inference.fitting import fit_problem

    if not 0 <= seed < 2**31:
        raise InputError(f"must be from 0 to {2**31 - 1}", ("seed",))
    set_up(settings, problem.layout.model.family)
    fit = fit_problem(problem, settings, seed)
    if fit.status == "failed":
        raise RunError(f"the fit failed: {fit.reason}")
    return fit
