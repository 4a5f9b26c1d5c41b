"""The true values that the user does not state, with the doubt that the pilot leaves about them.

Maximum likelihood often puts a small pilot's SD at 0, and would then ask for far too few clusters.
So SDs, correlations and the family's parameters come from a posterior, on every engine.
Its priors are set on standardised columns and in units of the outcome, so that neither matters.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from prestudy.arrays import Floats
from prestudy.engines.record import Problem
from prestudy.families.links import LOGIT, ChanceLink
from prestudy.inference.estimates import Result
from prestudy.model.distributions import Distribution
from prestudy.model.model import Layout, group_covariance
from prestudy.model.orthogonal import in_bases, orthonormal_basis
from prestudy.model.outcome import unbounded_effect
from prestudy.model.parameters import FIXED_CLASSES, cor_names, sd_names
from prestudy.model.priors import resolve_priors
from prestudy.pilot.fit import PilotFit, pilot_settings, solve_problem
from prestudy.study.spec import FitSettings

_SEED = 1
_ENDS = (0.025, 0.975)
_CENTRED = "at the predictors' centre"
# Rounding may change a covariance by this share, in any direction.
_ROUNDING = 2e-3


class Doubt(NamedTuple):
    """One value at the two ends of its 95% interval, with all the true values at each."""

    name: str
    ends: tuple[float, float]
    values: tuple[dict[str, float], ...]


@dataclass(frozen=True)
class Nuisance:
    pilot: PilotFit

    @cached_property
    def values(self) -> dict[str, float]:
        """Of every parameter."""
        return self._as_stated(self._centres)

    @cached_property
    def draws(self) -> pd.DataFrame:
        """Of every parameter, for its interval."""
        draws = dict(self.pilot.draws) if self._keeps_fixed else {}
        if self._has_posterior:
            flat = {name: values.ravel() for name, values in self._posterior.draws.items()}
            flat |= self._covariances(flat)
            draws |= {n: pd.Series(flat[n]) for n in flat if n not in draws or n in self._spreads}
        return pd.DataFrame(draws)

    def doubts(self) -> list[Doubt]:
        """Of the values that bear on a standard error."""
        kinds, found = self._layout.parameters, []
        rows = {
            name: (row, at)
            for grouping in self._layout.matrices.groupings
            for at, (name, row) in enumerate(
                zip(sd_names(grouping), self._bases[grouping.name], strict=True)
            )
        }
        for name in (name for name in self._spreads if kinds[name] != "cor"):
            ends, (row, at) = (
                np.quantile(self._posterior.draws[name], _ENDS),
                rows.get(name, ([1.0], 0)),
            )
            values = tuple(self._as_stated(self._centres | {name: end}) for end in ends)
            is_unmixed = np.count_nonzero(np.abs(row) > 1e-6 * abs(row[at])) == 1
            found.append(
                Doubt(name if is_unmixed else f"{name} {_CENTRED}", tuple(ends * row[at]), values)
            )
        # Rarer events tell less.
        if "Intercept" in kinds and not self._layout.model.family.has_scale:
            fixed = self._layout.matrices.fixed
            centred = self.draws[list(fixed.names)].dropna().to_numpy() @ fixed.values.mean(axis=0)
            ends = np.quantile(centred, _ENDS)
            shifted = self.values["Intercept"] + ends - centred.mean()
            values = tuple(self.values | {"Intercept": float(end)} for end in shifted)
            found.append(Doubt(f"the Intercept {_CENTRED}", tuple(ends), values))
        return found

    @property
    def _layout(self) -> Layout:
        return self.pilot.problem.layout

    @cached_property
    def _spreads(self) -> list[str]:
        return [name for name, kind in self._layout.parameters.items() if kind not in FIXED_CLASSES]

    @cached_property
    def _keeps_fixed(self) -> bool:
        """Whether the pilot's own fixed effects will do, so that its means stay as they were."""
        model, estimates = self._layout.model, self.pilot.parameters["estimate"]
        # Maximum likelihood gives an unused category no width, or no threshold at all.
        thresholds = estimates[list(model.auxiliary_names) * model.is_ordinal]
        are_sound = thresholds.notna().all() and (np.diff(thresholds) > 0).all()
        if self.pilot.is_bayesian:
            # A prior that shrinks the pilot's effect also pulls its baseline.
            return not model.priors
        return self.pilot.status == "ok" and bool(are_sound)

    @property
    def _has_posterior(self) -> bool:
        return bool(self._spreads) or not self._keeps_fixed

    @cached_property
    def _centres(self) -> dict[str, float]:
        """With the SDs and correlations of the standardised columns."""
        centres = {
            name: self.pilot.parameters.at[name, "estimate"] for name in self._layout.parameters
        }
        if self._has_posterior:
            assert self._posterior.estimates
            table = pd.DataFrame(self._posterior.estimates.columns, list(self._layout.parameters))
            for name in self._spreads if self._keeps_fixed else centres:
                # The correlations' means, unlike their medians, are sure to be possible together.
                is_correlation = self._layout.parameters[name] == "cor"
                centres[name] = table.at[name, "estimate" if is_correlation else "median"]
        return centres

    @cached_property
    def _bases(self) -> dict[str, Floats]:
        """For each grouping, what its columns are multiplied by."""
        groupings = self._layout.matrices.groupings
        return {g.name: orthonormal_basis(g.columns, g.blocks) for g in groupings}

    @cached_property
    def _posterior(self) -> Result:
        from prestudy.engines.laplace.engine import fit_with_laplace
        from prestudy.inference.posterior import summarize_posterior

        layout, response = self._layout, self.pilot.problem.response
        # The user's priors are for the analysis: a truth taken from one could never contradict it.
        priors = _priors(layout, response)
        if unbounded_effect(layout, response, {}):
            stated = self.pilot.problem.priors.items()
            priors |= {name: prior for name, prior in stated if name not in self._spreads}
        model = replace(layout.model, priors=priors)
        layout = Layout(model, in_bases(layout.matrices, self._bases), layout.trials)
        problem = Problem(layout, response, resolve_priors(layout, response), keep_effects=True)
        # Not through `solve_problem`, which would make a user of `ml` install Stan in any case.
        result = summarize_posterior(problem, fit_with_laplace(problem, _SEED))
        if result.status != "failed":
            return result
        return solve_problem(problem, FitSettings(**pilot_settings(problem)), _SEED)

    def _as_stated(self, centres: Mapping[str, float]) -> dict[str, float]:
        """For the model's own columns, with no more digits than it takes. Where a predictor is far
        from 0 that is many: its slope's SD and correlation must cancel the intercept's."""
        exact = {**centres, **self._covariances(centres)}
        for digits in range(4, 18):
            values = exact | {name: float(f"{exact[name]:.{digits}g}") for name in self._spreads}
            pairs = (
                [group_covariance(grouping, given) for given in (exact, values)]
                for grouping in self._layout.matrices.groupings
            )
            ratios = (np.linalg.eigvals(np.linalg.solve(*pair)) for pair in pairs)
            if all(np.abs(ratio - 1).max() < _ROUNDING for ratio in ratios):
                break
        return {name: float(value) for name, value in values.items()}

    def _covariances(self, standardised: Mapping[str, Any]) -> dict[str, Any]:
        """The SDs and correlations of the model's own columns, from numbers or arrays of draws."""
        values: dict[str, Any] = {}
        for grouping in self._layout.matrices.groupings:
            basis = self._bases[grouping.name]
            covariance = basis @ group_covariance(grouping, standardised) @ basis.T
            sds = np.sqrt(covariance.diagonal(axis1=-2, axis2=-1)).T
            values |= dict(zip(sd_names(grouping), sds, strict=True))
            for (first, second), name in cor_names(grouping).items():
                values[name] = covariance[..., first, second] / (sds[first] * sds[second])
        return values


def _priors(layout: Layout, response: Floats) -> dict[str, Distribution]:
    """By class. An SD of 1 is already large on a log scale, or on the logit's latent one."""
    family, fixed = layout.model.family, layout.matrices.fixed.values
    if not family.has_scale:
        link = family.link
        large = link.latent_sd / LOGIT.latent_sd if isinstance(link, ChanceLink) else 1.0
        return {"sd": Distribution("student_t", (3.0, 0.0, large))}
    outcome = family.on_link_scale(response) - layout.matrices.offset
    basis = np.linalg.qr(fixed)[0]
    spread = float(np.std(outcome - basis @ (basis.T @ outcome)))
    half_t = Distribution("student_t", (3.0, 0.0, spread))
    return {"Intercept": Distribution("flat"), "sd": half_t, family.parameters[0].name: half_t}
