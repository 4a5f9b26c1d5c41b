"""How much a design that was read from a pilot tells about the stated effects, without any fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prestudy.errors import InputError
from prestudy.model.arithmetic import Floats
from prestudy.model.model import Layout, correlation_root, lay_out, sd_names
from prestudy.pipeline.pilot.stated import StatedEffects
from prestudy.pipeline.standard_errors import fixed_covariance
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design

# Data sets are drawn until they have this many rows in all, or for `is_chance`, ten times as many.
_TRIED_ROWS = 40_000
_MOST_SETS = 20
# With fewer of the unit, chance would blur how the variance falls with their number.
_STEADY = 40
_MOST_THINNED = 0.98
# A goal is met in 80% of studies when the effect is this many standard errors.
_ERRORS_FOR_POWER = 2.8
# For the degrees of freedom that estimating an SD costs.
_SPARE_UNITS = 2


@dataclass(frozen=True)
class Information:
    stated: StatedEffects
    truth: Mapping[str, float]

    def error_ratio(self, design: Design) -> float:
        """The design's typical standard error over the pilot's, for the effect it flatters most."""
        typical = np.median(self._variances_of(design, self._sets, is_even=True), axis=0)
        return float(np.sqrt(typical / self._pilot_variances()).min())

    def is_chance(self, design: Design) -> bool:
        """Whether the design, too, now and then tells as little as the pilot does."""
        variances = self._variances_of(design, max(10 * self._sets, _MOST_SETS), is_even=True)
        worst = np.max(variances, axis=0, where=np.isfinite(variances), initial=0)
        return bool((worst >= self._pilot_variances()).all())

    def matching_thinning(self, design: Design) -> float:
        """The share of rows to leave out for the design to be as precise as the pilot."""
        lower, upper = 0.0, _MOST_THINNED
        for _ in range(7):
            middle = (lower + upper) / 2
            is_too_precise = self.error_ratio(design.model_copy(update={"thinned": middle})) < 1
            lower, upper = (middle, upper) if is_too_precise else (lower, middle)
        return round(upper, 2)

    def rough_sizes(self, design: Design, unit: str, effects: Sequence[float]) -> Floats:
        """For each effect: about the number of the unit for 80% power, or infinity."""
        own = design.units[unit].n
        assert isinstance(own, int)
        rows = len(self.stated.layout.trials)
        size = own * int(np.clip(_STEADY / own, 1, max(_TRIED_ROWS / rows, 1)))

        def variances(count: int) -> Floats:
            units = design.units | {unit: design.units[unit].model_copy(update={"n": count})}
            sets = max(self._sets * own // (4 * size), 1)
            return np.median(
                self._variances_of(design.model_copy(update={"units": units}), sets), 0
            )

        now, then = variances(size), variances(2 * size)
        # A variance is a part that falls as 1 / n, and one that the other units keep up.
        with np.errstate(all="ignore"):
            staying = np.maximum(2 * then - now, 0) * self._has_other_units(design, unit)
            room = np.square(np.array(effects) / _ERRORS_FOR_POWER) - staying
            sizes = (then - staying) * 2 * size / room
        return np.where((room > 0) & (sizes > 0), sizes + _SPARE_UNITS, np.inf)

    def _has_other_units(self, design: Design, unit: str) -> bool:
        """Whether some group effects are as few, however many there are of the unit."""
        grown = {name for name in design.units if unit in design.lineage(name)}
        return any(grown.isdisjoint(g.by) for g in self.stated.layout.matrices.groupings)

    @property
    def _sets(self) -> int:
        return int(np.clip(_TRIED_ROWS // len(self.stated.layout.trials), 1, _MOST_SETS))

    def _pilot_variances(self) -> Floats:
        return self._variances(self.stated.layout, self._row_information(self.stated.layout).mean())

    def _variances_of(self, design: Design, sets: int, is_even: bool = False) -> Floats:
        """(sets, effects). `is_even` gives every row the information of the pilot's average one,
        which leaves only the predictors to differ."""
        model, variances = self.stated.layout.model, np.full((sets, len(self.stated.names)), np.inf)
        even = self._row_information(self.stated.layout).mean() if is_even else None
        for rep in range(sets):
            table = dict(build_rows(design, Streams(1, rep + 1)).table)
            if isinstance(model.formula.trials, str):
                table[model.formula.trials] = table["trials"]
            try:
                layout = lay_out(model, table)
                weights = self._row_information(layout, rep) if even is None else even
                variances[rep] = self._variances(layout, weights)
            except (InputError, ValueError):  # so many rows were lost that nothing can be fitted
                continue
        return variances

    def _variances(self, layout: Layout, row_information: Floats | float) -> Floats:
        weights = self.stated.weights
        variances = (weights @ fixed_covariance(layout, self.truth, row_information) * weights).sum(
            1
        )
        return np.where(variances > 0, variances, np.inf)

    def _row_information(self, layout: Layout, seed: int = 0) -> Floats:
        """The likelihood's curvature in each row, for an outcome that is drawn at the truth."""
        from prestudy.engines.terms import make_terms

        truth, model, generator = self.truth, layout.model, np.random.default_rng(seed)
        effects = {}
        for grouping in layout.matrices.groupings:
            sds = np.array([truth[name] for name in sd_names(grouping)])
            normals = generator.standard_normal((len(grouping.levels), len(sds)))
            effects[grouping.name] = normals @ correlation_root(grouping, truth).T * sds
        linear, auxiliary = layout.linear_predictor(truth, effects), model.auxiliary_values(truth)
        with np.errstate(all="ignore"):
            uniforms = generator.random(len(linear))
            response = model.family.quantile(uniforms, linear, auxiliary, layout.trials)
            terms = make_terms(layout, response, model.categories)
            return terms.row_derivatives(linear, auxiliary)[1]
