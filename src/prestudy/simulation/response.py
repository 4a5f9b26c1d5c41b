"""Replications' true values, group effects and response."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from prestudy.arrays import Floats
from prestudy.errors import InputError
from prestudy.model.batches import layout_of_set, table_of_set
from prestudy.model.distributions import Distribution
from prestudy.model.matrices import Grouping, Table, first_rows
from prestudy.model.model import Layout, correlation_root, lay_out
from prestudy.model.parameters import sd_names
from prestudy.simulation.rows import Rows, build_outline, fill_outline
from prestudy.simulation.streams import Keys, Streams, combine
from prestudy.simulation.translation import Translation
from prestudy.study.spec import Spec
from prestudy.study.truth import contradiction

_STANDARD_NORMAL = Distribution("normal", (0.0, 1.0))
_TRUTH_ATTEMPTS = 2000

# Replications that share a grouping share these too.
_LEVEL_KEYS: WeakKeyDictionary[Grouping, Keys] = WeakKeyDictionary()

Made = TypeVar("Made")


@dataclass(frozen=True)
class Replication:
    """One, or a batch with the same truth: see `model/batches.py`."""

    table: Table
    # Of the model that is fitted.
    layout: Layout
    # Of that model's parameters, then of the estimands.
    truth: dict[str, float]

    @property
    def data(self) -> pd.DataFrame:
        """Not of a batch."""
        return pd.DataFrame(self.table)


def simulate(spec: Spec, rep: int) -> Replication:
    (batch,) = Simulator(spec).simulate([rep])
    return Replication(table_of_set(batch.table, 0), layout_of_set(batch.layout, 0), batch.truth)


class Simulator:
    """Works out just once what is the same in all of a cell's replications."""

    def __init__(self, spec: Spec) -> None:
        self.spec, design = spec, spec.design
        self._draws_rows = design.is_uneven or bool(design.covariates)
        self._draws_truth = any(isinstance(value, Distribution) for value in spec.truth.values())
        self._translate = Translation(spec) if spec.truth_formula else None
        self._known: list[Grouping] = []
        self._made: dict[str, Any] = {}

    def simulate(self, reps: Sequence[int]) -> list[Replication]:
        """One batch of them all, or else a batch of one for each."""
        if self.spec.design.is_uneven or self._draws_truth:
            return [self._simulate(Streams(self.spec.seed, rep)) for rep in reps]
        return [self._simulate(Streams(self.spec.seed, tuple(reps)))]

    def _simulate(self, streams: Streams) -> Replication:
        spec = self.spec
        rows, generating, layout = self._step(self._lay_out, self._draws_rows, streams)
        values = self._step(draw_truth, self._draws_truth, spec, generating, streams)
        response = np.atleast_2d(draw_response(generating, values, rows, streams))
        truth = self._step(self._truth, self._draws_truth, values)
        return Replication({**rows.table, spec.fitted.formula.response: response}, layout, truth)

    def _step(self, make: Callable[..., Made], varies: bool, *arguments: Any) -> Made:
        if varies or make.__name__ not in self._made:
            self._made[make.__name__] = make(*arguments)
        return self._made[make.__name__]

    def _lay_out(self, streams: Streams) -> tuple[Rows, Layout, Layout]:
        spec = self.spec
        outline = self._step(build_outline, spec.design.draws_sizes, spec.design, streams)
        rows = fill_outline(spec.design, outline, streams)
        if not len(rows.keys["row"]):
            raise InputError("every row was lost", ("design",))
        generating = lay_out(spec.generating, rows.table, self._known)
        if not spec.design.is_uneven:
            drawn = set(spec.design.covariates)
            self._known = [
                g
                for g in generating.matrices.groupings
                if drawn.isdisjoint(chain(*g.columns.terms))
            ]
        fitted = lay_out(spec.fitted, rows.table) if spec.truth_formula else generating
        return rows, generating, fitted

    def _truth(self, values: dict[str, float]) -> dict[str, float]:
        """An estimand is the same function of the true parameters as of the estimated ones."""
        truth = self._translate(values) if self._translate else values
        estimands = self.spec.fitted_estimands
        return truth | {name: float(estimand(truth)) for name, estimand in estimands.items()}


def draw_truth(spec: Spec, layout: Layout, streams: Streams) -> dict[str, float]:
    """Distributions are truncated to their parameter's range, and jointly to what is possible."""
    fixed = {name: v for name, v in spec.truth.items() if not isinstance(v, Distribution)}
    drawn = {name: v for name, v in spec.truth.items() if isinstance(v, Distribution)}
    for attempt in range(_TRUTH_ATTEMPTS):
        values = dict(fixed)
        for name, distribution in drawn.items():
            uniform = streams.uniforms(f"truth {name}", np.array([attempt]))
            bounds = layout.table[name].range
            values[name] = float(distribution.quantile(uniform, *bounds)[0])
        clash = contradiction(values, layout)
        if clash is None:
            return values
    raise InputError(f"the drawn values are hardly ever possible: {clash}", ("truth",))


def draw_response(layout: Layout, values: dict[str, float], rows: Rows, streams: Streams) -> Floats:
    model = layout.model
    effects = {g.name: _draw_effects(g, values, rows, streams) for g in layout.matrices.groupings}
    linear = layout.linear_predictor(values, effects)
    uniforms = streams.uniforms("response", rows.keys["row"])
    with np.errstate(all="ignore"):
        return model.family.quantile(
            uniforms, linear, model.auxiliary_values(values), layout.trials
        )


def _draw_effects(
    grouping: Grouping, values: dict[str, float], rows: Rows, streams: Streams
) -> Floats:
    keys = _level_keys(grouping, rows)
    names = sd_names(grouping)
    normals = _STANDARD_NORMAL.quantile(streams.uniforms_of_each(names, keys))
    return (correlation_root(grouping, values) @ normals).mT * [values[name] for name in names]


def _level_keys(grouping: Grouping, rows: Rows) -> Keys:
    if grouping not in _LEVEL_KEYS:
        firsts = first_rows(grouping.index)
        keys = np.zeros(len(firsts), dtype=np.uint64)
        for name in sorted(grouping.by):
            keys = combine(keys, rows.keys[name][firsts])
        _LEVEL_KEYS[grouping] = keys
    return _LEVEL_KEYS[grouping]
