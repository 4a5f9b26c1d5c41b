"""Hold a design that was read from a pilot to the information that the pilot has.

A study file cannot say how predictors go together, as treatment and period do in a stepped wedge.
Independent ones tell more, which would overstate the power.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from prestudy.errors import InputError
from prestudy.model.model import Layout, lay_out
from prestudy.pipeline.pilot.fit import PilotFit
from prestudy.pipeline.standard_errors import fixed_errors
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design

# Standard errors within this factor of the pilot's count as equal.
TOLERANCE = 1.12
_TRIED_ROWS = 60_000
_MOST_MISSING = 0.98
_ERRORS_FOR_POWER = 2.8


@dataclass(frozen=True)
class Information:
    pilot: PilotFit
    effects: Collection[str]

    def error_ratio(self, design: Design) -> float:
        """The design's typical standard error over the pilot's, for the effect it flatters most."""
        return float((self._typical_errors(design) / self._pilot_errors).min())

    def rough_sizes(
        self, design: Design, unit: str, effects: Sequence[Sequence[float]]
    ) -> list[float]:
        """For each effect's values: about the number of the unit for 80% power, if any will do."""
        size = design.units[unit].n
        assert isinstance(size, int)
        doubled = design.units | {unit: design.units[unit].model_copy(update={"n": 2 * size})}
        # Uncertain SDs widen the real intervals.
        stated = self.pilot.parameters["se"][list(self.effects)].to_numpy()
        widening = np.clip(stated / self._pilot_errors, 1, 1.3)
        now, then = (
            (widening * self._typical_errors(own)) ** 2
            for own in (design, design.model_copy(update={"units": doubled}))
        )
        # A variance is a part that falls as 1 / n, and one that the other units keep up.
        falling, staying = 2 * (now - then) * size, np.maximum(2 * then - now, 0)
        room = [
            (part, (value / _ERRORS_FOR_POWER) ** 2 - rest)
            for part, rest, values in zip(falling, staying, effects, strict=True)
            for value in values
        ]
        return [float(part / left) for part, left in room if left > 0 and part > 0]

    def _typical_errors(self, design: Design) -> np.ndarray:
        model = self.pilot.problem.layout.model
        errors = []
        for rep in range(1, 1 + int(np.clip(_TRIED_ROWS // len(self.pilot.data), 1, 15))):
            try:
                errors.append(
                    self._errors(lay_out(model, build_rows(design, Streams(1, rep)).table))
                )
            except (InputError, ValueError):
                errors.append(np.full(len(self.effects), np.inf))
        return np.median(errors, axis=0)

    def matching_loss(self, design: Design) -> float:
        """The share of missing rows at which the design is as precise as the pilot."""
        lower, upper = design.missing, _MOST_MISSING
        for _ in range(7):
            middle = (lower + upper) / 2
            is_too_precise = self.error_ratio(design.model_copy(update={"missing": middle})) < 1
            lower, upper = (middle, upper) if is_too_precise else (lower, middle)
        return round(upper, 2)

    @cached_property
    def _values(self) -> dict[str, Any]:
        """The correlations' means, unlike their medians, are sure to be possible together."""
        table = self.pilot.parameters.fillna(0)
        kinds = self.pilot.problem.layout.parameters
        return {n: table.at[n, "estimate" if k == "cor" else "median"] for n, k in kinds.items()}

    @cached_property
    def _pilot_errors(self) -> np.ndarray:
        return self._errors(self.pilot.problem.layout)

    @cached_property
    def _row_information(self) -> float:
        from prestudy.engines.terms import make_terms

        problem, layout = self.pilot.problem, self.pilot.problem.layout
        effects = {name: draws.mean(axis=0) for name, draws in self.pilot.fit.effects.items()}
        values = self.pilot.draws.median().to_dict()
        linear = layout.linear_predictor(values, effects)
        auxiliary = layout.model.auxiliary_values(values)
        terms = make_terms(layout, problem.response, layout.model.categories)
        return float(terms.row_derivatives(linear, auxiliary)[1].mean())

    def _errors(self, layout: Layout) -> np.ndarray:
        """By generalised least squares, with the pilot's SDs and without priors."""
        errors = fixed_errors(layout, self._values, self._row_information)
        # An ordinal model's thresholds all move with its first column.
        names = layout.matrices.fixed.names
        positions = [names.index(name) if name in names else 0 for name in self.effects]
        return np.nan_to_num(errors[positions], nan=np.inf)
