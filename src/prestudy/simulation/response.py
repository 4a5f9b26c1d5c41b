"""One replication's true values, group effects and response."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from prestudy.errors import InputError
from prestudy.model.arithmetic import Floats
from prestudy.model.distributions import Distribution
from prestudy.model.matrices import Grouping
from prestudy.model.model import Layout, correlation_matrix, lay_out, sd_names
from prestudy.simulation.rows import Rows, build_rows
from prestudy.simulation.streams import Streams, combine
from prestudy.simulation.translation import translate_truth
from prestudy.study.spec import Spec
from prestudy.study.truth import contradiction, parameter_range

_STANDARD_NORMAL = Distribution("normal", (0.0, 1.0))
_TRUTH_ATTEMPTS = 2000


@dataclass(frozen=True)
class Replication:
    data: pd.DataFrame
    # Of the model that is fitted.
    layout: Layout
    # Of that model's parameters, then of the estimands.
    truth: dict[str, float]


def simulate(spec: Spec, rep: int) -> Replication:
    streams = Streams(spec.seed, rep)
    rows = build_rows(spec.design, streams)
    if rows.frame.empty:
        raise InputError("every row was lost", ("design",))
    generating = lay_out(spec.generating, rows.frame)
    values = draw_truth(spec, generating, streams)
    response = draw_response(generating, values, rows, streams)
    layout = lay_out(spec.fitted, rows.frame) if spec.truth_formula else generating
    data = rows.frame.assign(**{spec.fitted.formula.response: response})
    truth = translate_truth(spec, values, streams) if spec.truth_formula else values
    estimands = {name: float(true(values, truth)) for name, true in spec.true_estimands.items()}
    return Replication(data, layout, truth | estimands)


def draw_truth(spec: Spec, layout: Layout, streams: Streams) -> dict[str, float]:
    """Distributions are truncated to their parameter's range, and jointly to what is possible."""
    fixed = {name: v for name, v in spec.truth.items() if not isinstance(v, Distribution)}
    drawn = {name: v for name, v in spec.truth.items() if isinstance(v, Distribution)}
    for attempt in range(_TRUTH_ATTEMPTS):
        values = dict(fixed)
        for name, distribution in drawn.items():
            uniform = streams.uniforms(f"truth {name}", np.array([attempt]))
            bounds = parameter_range(layout.parameters[name])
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
    first_rows = np.unique(grouping.index, return_index=True)[1]
    keys = np.zeros(len(first_rows), dtype=np.uint64)
    for name in sorted(grouping.by):
        keys = combine(keys, rows.keys[name][first_rows])
    names = sd_names(grouping)
    normals = [_STANDARD_NORMAL.quantile(streams.uniforms(name, keys)) for name in names]
    # The small ridge admits correlations of exactly 1.
    correlations = correlation_matrix(grouping, values) + 1e-11 * np.eye(len(names))
    root = np.linalg.cholesky(correlations)
    return (root @ np.array(normals)).T * [values[name] for name in names]
