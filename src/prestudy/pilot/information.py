"""How much a design that was read from a pilot tells about the stated effects, without any fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prestudy.arrays import Floats
from prestudy.errors import InputError
from prestudy.model.model import Layout, correlation_root, lay_out
from prestudy.model.parameters import sd_names
from prestudy.pilot.stated import StatedEffects
from prestudy.planning.standard_errors import fixed_covariance
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design

# Data sets are drawn until they have this many rows in all, or for `is_chance`, ten times as many.
_TRIED_ROWS = 40_000
_MOST_SETS = 100
# For a share of data sets, as against their median.
_SETS_FOR_A_SHARE = (20, 400)
# With fewer of the unit, chance would blur how the variance falls with their number.
_STEADY = 200
_MOST_THINNED = 0.98
# The share of randomised designs that are too unbalanced to pass for one.
_RARE = 0.01
# A goal is met in 80% of studies when the effect is this many standard errors.
_ERRORS_FOR_POWER = 2.8
# For the degrees of freedom that estimating an SD costs.
_SPARE_UNITS = 2


@dataclass(frozen=True)
class Information:
    stated: StatedEffects
    truth: Mapping[str, float]

    def variance_ratios(self, design: Design) -> Floats:
        """For each effect, the design's typical variance over the pilot's."""
        typical = np.median(
            [self._variances(one) for one in self._draw(design, self._sets)], axis=0
        )
        pilot = [self._variances(self._pilot(seed)) for seed in range(self._sets)]
        return typical / np.median(pilot, axis=0)

    def is_chance(self, design: Design) -> np.ndarray:
        """For each effect, whether randomisation now and then leaves it as poorly off as the pilot
        does: both in all, and for going together with other predictors."""
        fixed = self.stated.layout.matrices.fixed
        terms = (fixed.terms[fixed.names.index(name)] for name in self.stated.names)
        is_randomised = [bool(term) and design.factors.keys() >= {*term} for term in terms]

        def measures(covariance: Floats) -> list[Floats]:
            return [self._variances(covariance), self._inflations(covariance)]

        drawn = np.array(
            [
                measures(one)
                for one in self._draw(design, int(np.clip(10 * self._sets, *_SETS_FOR_A_SHARE)))
            ]
        )
        is_as_poor = np.isfinite(drawn) & (drawn >= (1 - 1e-6) * np.array(measures(self._pilot(0))))
        return (is_as_poor.mean(axis=0) >= _RARE).all(axis=0) & is_randomised

    def matching_thinning(
        self, design: Design, unit: str, ratio: float, effect: int
    ) -> float | None:
        """The share of rows to leave out for that effect's variance to rise by 1 / `ratio`, in a
        study so large that thinning does nothing else. None if none will do."""
        piloted = _size(design, unit)
        large = design.with_size(unit, piloted * max(_TRIED_ROWS // 4 // self._rows, 1))

        def variance(thinned: float) -> float:
            drawn = self._draw(large.model_copy(update={"thinned": thinned}), min(self._sets, 4))
            return float(np.median([self._variances(one)[effect] for one in drawn]))

        wanted, lower, upper = variance(0) / ratio, 0.0, _MOST_THINNED
        if variance(upper) < wanted:
            return None
        for _ in range(7):
            middle = (lower + upper) / 2
            lower, upper = (middle, upper) if variance(middle) < wanted else (lower, middle)
        return round(upper, 2)

    def rough_sizes(self, design: Design, unit: str, effects: Sequence[float]) -> Floats:
        """For each effect: about the number of the unit for 80% power, or infinity."""
        piloted = _size(design, unit)
        size = piloted * int(np.clip(_STEADY / piloted, 1, max(_TRIED_ROWS / self._rows, 1)))

        def variances(count: int) -> Floats:
            drawn = self._draw(design.with_size(unit, count), min(self._sets, 5), True)
            return np.median([self._variances(one) for one in drawn], axis=0)

        now, then = variances(size), variances(2 * size)
        # A variance is a part that falls as 1 / n, and one that the other units keep up.
        with np.errstate(all="ignore"):
            staying = np.maximum(2 * then - now, 0) * self._has_other_units(design, unit)
            room = np.square(np.array(effects) / _ERRORS_FOR_POWER) - staying
            sizes = (then - staying) * 2 * size / room
        return np.where((room > 0) & (sizes > 0), sizes + _SPARE_UNITS, np.inf)

    def _has_other_units(self, design: Design, unit: str) -> bool:
        """Whether some group effects are as few, however many there are of the unit."""
        grown = design.growing_with(unit)
        return any(grown.isdisjoint(g.by) for g in self.stated.layout.matrices.groupings)

    @property
    def _sets(self) -> int:
        return int(np.clip(_TRIED_ROWS // self._rows, 1, _MOST_SETS))

    @property
    def _rows(self) -> int:
        return len(self.stated.layout.trials)

    def _variances(self, covariance: Floats) -> Floats:
        variances = (self.stated.weights @ covariance * self.stated.weights).sum(axis=1)
        return np.where(variances > 0, variances, np.inf)

    def _inflations(self, covariance: Floats) -> Floats:
        """Each effect's variance over what it would be if the other slopes were known."""
        layout, inflations = self.stated.layout, self._variances(covariance)
        if not np.isfinite(inflations).all():
            return inflations
        slopes = slice(int(layout.model.formula.fixed.intercept), None)
        precisions = np.zeros(len(covariance))
        precisions[slopes] = np.linalg.inv(covariance[slopes, slopes]).diagonal()
        return (
            inflations
            * precisions[[layout.matrices.fixed.names.index(n) for n in self.stated.names]]
        )

    def _pilot(self, seed: int) -> Floats:
        return self._covariance(self.stated.layout, seed, with_groups=False)

    def _draw(self, design: Design, sets: int, with_groups: bool = False) -> Iterator[Floats]:
        """The fixed effects' covariance in each of some data sets."""
        model = self.stated.layout.model
        for rep in range(sets):
            table = dict(build_rows(design, Streams(1, rep + 1)).table)
            if isinstance(model.formula.trials, str):
                table[model.formula.trials] = table["trials"]
            try:
                yield self._covariance(lay_out(model, table), rep, with_groups)
            except (InputError, ValueError):  # so many rows were lost that nothing can be fitted
                yield np.full((self.stated.weights.shape[1],) * 2, np.nan)

    def _covariance(self, layout: Layout, seed: int, with_groups: bool) -> Floats:
        """From the likelihood's curvature in each row, for an outcome that is drawn at the truth.

        Without the groups' effects in that outcome, two designs differ by less chance.
        """
        from prestudy.engines.structure import Structure
        from prestudy.engines.terms import make_terms

        truth, model, generator = self.truth, layout.model, np.random.default_rng(seed)
        effects = {}
        for grouping in layout.matrices.groupings:
            sds = with_groups * np.array([truth[name] for name in sd_names(grouping)])
            normals = generator.standard_normal((len(grouping.levels), len(sds)))
            effects[grouping.name] = normals @ correlation_root(grouping, truth).T * sds
        linear, auxiliary = layout.linear_predictor(truth, effects), model.auxiliary_values(truth)
        if model.family.row_information:
            return fixed_covariance(layout, truth, model.family.row_information(auxiliary))
        with np.errstate(all="ignore"):
            uniforms = generator.random(len(linear))
            response = model.family.quantile(uniforms, linear, auxiliary, layout.trials)
            terms = make_terms(Structure(layout), response)
            curvatures = terms.row_curvatures(linear[terms.row], terms.as_auxiliary(auxiliary))
            return fixed_covariance(layout, truth, curvatures)


def _size(design: Design, unit: str) -> int:
    count = design.units[unit].n
    assert isinstance(count, int)
    return count
