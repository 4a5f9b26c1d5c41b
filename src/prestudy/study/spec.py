"""All that determines one cell's data and fits, with every number resolved."""

import re
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from prestudy.families.table import find_family, stated_link
from prestudy.model.distributions import Distribution
from prestudy.model.estimands import Estimand, uses_mean
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.model.parameters import FIXED_CLASSES
from prestudy.study.design import Design
from prestudy.study.engines import TRAITS, EngineName, Traits
from prestudy.study.fields import FormulaText, Name, Number, NumberOrDrawn, Prior, Section, Whole

Seed = Annotated[Whole, Field(ge=0, lt=2**63)]
# The covariance grows with the square of the fixed effects. It is stored if each of them needs at
# most this many numbers, about three times those of its quantiles.
_MOST_STORED = 150


class Analysis(Section):
    formula: FormulaText
    """As in lme4 and brms."""
    family: Annotated[str, AfterValidator(lambda name: find_family(name).name)]
    link: str | None = None
    """The family's usual one, unless stated: `probit` for a binary, binomial or ordinal outcome."""
    priors: dict[str, Prior] = {}
    """By class or parameter; one left out takes brms's default."""

    @field_validator("link")
    @classmethod
    def _unless_default(cls, link: str | None, info: ValidationInfo) -> str | None:
        """So that stating the default refits nothing. A wrong family has its own error."""
        family = info.data.get("family")
        return stated_link(find_family(family, link)) if family else None


class FitSettings(Section):
    engine: EngineName = "stan"
    chains: Annotated[Whole, Field(ge=1, le=64)] = 2
    draws: Annotated[Whole, Field(ge=50, le=100_000)] = 1000
    """For each chain."""
    warmup: Annotated[Whole, Field(ge=20, le=100_000)] = 60
    adapt_delta: Annotated[Number, Field(ge=0.1, lt=1)] = 0.75

    @property
    def traits(self) -> Traits:
        return TRAITS[self.engine]

    @property
    def is_bayesian(self) -> bool:
        return self.traits.is_bayesian


class Spec(Section):
    seed: Seed
    design: Design
    model: Analysis
    truth_formula: FormulaText | None = None
    truth: dict[str, NumberOrDrawn]
    fit: FitSettings = FitSettings()
    estimands: dict[Name, str] = {}
    # The axes that the estimands name.
    constants: dict[str, float] = {}

    @cached_property
    def fitted(self) -> Model:
        return self._model(self.model.formula, self.model.priors)

    @cached_property
    def generating(self) -> Model:
        return self._model(self.truth_formula, {}) if self.truth_formula else self.fitted

    @cached_property
    def fitted_estimands(self) -> dict[str, Estimand]:
        reference = self.design.reference() if self.estimands else {}
        return {
            name: Estimand(text, self.fitted, reference, self.constants)
            for name, text in self.estimands.items()
        }

    @property
    def parameters(self) -> dict[str, str]:
        """Of the model that is fitted."""
        return lay_out(self.fitted, self.design.example_row()).parameters

    @property
    def stores_covariance(self) -> bool:
        """Whether its blocks keep the fixed effects' covariance."""
        kinds = self.parameters.values()
        fixed = sum(kind in FIXED_CLASSES for kind in kinds)
        numbers = len(kinds) + fixed * (len(kinds) - fixed)
        return not self.fit.is_bayesian and numbers <= _MOST_STORED

    @property
    def derived_estimands(self) -> dict[str, Estimand]:
        """Those that follow from the stored covariance, and so are no part of the fits."""
        if not (self.estimands and self.stores_covariance):
            return {}
        # A function of the fixed effects alone has a value where all else is unknown.
        generator = np.random.default_rng(0)
        values = {
            name: generator.normal(size=32) * (1 if kind in FIXED_CLASSES else np.nan)
            for name, kind in self.parameters.items()
        }
        estimands = self.fitted_estimands.items()
        return {
            name: estimand for name, estimand in estimands if np.isfinite(estimand(values)).any()
        }

    @property
    def rows_in_rep(self) -> float:
        """Roughly, of its stored estimates."""
        return len(self.truth) + len(self.estimands)

    @property
    def for_a_typical_unit(self) -> list[str]:
        """The estimands that hold the group effects at 0."""
        has_groups = bool(self.fitted.formula.groups)
        return [name for name, text in self.estimands.items() if has_groups and uses_mean(text)]

    @property
    def typical_truth(self) -> dict[str, float]:
        """A drawn value's mean; or its median, where the parameter's range cuts it off."""
        table = lay_out(self.generating, self.design.example_row()).table
        typical = {}
        for name, value in self.truth.items():
            if isinstance(value, Distribution):
                bounds = table[name].range
                is_cut = value.mass(*bounds) < 0.999
                value = float(value.quantile(0.5, *bounds)) if is_cut else value.mean()
            typical[name] = value
        return typical

    def on_reference_engine(self) -> "Spec":
        fit = self.fit.model_copy(update={"engine": self.fit.traits.reference})
        return self.model_copy(update={"fit": fit})

    def _model(self, formula: str, priors: dict[str, Prior]) -> Model:
        family = find_family(self.model.family, self.model.link)
        thresholds = sum(bool(re.fullmatch(r"Intercept\[\d+\]", name)) for name in self.truth)
        categories = max(thresholds, 1) + 1 if family.is_ordinal else 0
        return Model(parse_formula(formula), family, priors, self.design.codings, categories)
