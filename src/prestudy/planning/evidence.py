"""What a plan makes of a cell's trajectories, and the fixed n that gives enough evidence."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from prestudy.arrays import Floats, Integers
from prestudy.model.hypotheses import SIDES
from prestudy.planning import monte_carlo
from prestudy.study.plans import Monitoring, Plan
from prestudy.study.solving import FALSE_CLAIM, Solve

_LEANING = np.log(3)
_COARSE = 0.75


class Endings(NamedTuple):
    """Of each study."""

    # The position of its last look.
    look: Integers
    log_bf10: Floats
    h1: np.ndarray
    h0: np.ndarray


@dataclass(frozen=True)
class Trajectories:
    monitoring: Monitoring
    true_effect: Floats
    # (replications, looks); NaN where the fit failed.
    log_bf10: Floats
    flagged: np.ndarray

    @property
    def h1_holds(self) -> np.ndarray:
        """An effect against a one-sided alternative's direction does not make it true."""
        effect = self.true_effect - self.monitoring.null_effect
        side = SIDES[self.monitoring.alternative]
        return side * effect > 0 if side else effect != 0

    def beyond(self, boundary: tuple[float, float]) -> dict[str, np.ndarray]:
        """For each study and look."""
        with np.errstate(divide="ignore"):
            lower, upper = np.log(boundary)
        h1, h0 = self.log_bf10 >= upper, self.log_bf10 <= lower
        return {"h1": h1, "h0": h0, "misleading": np.where(self.h1_holds[:, None], h0, h1)}

    def endings(self, plan: Plan) -> Endings:
        span, beyond = plan.span(self.monitoring.looks), self.beyond(plan.boundary)
        stops = (beyond["h1"] | beyond["h0"])[:, span]
        stops[:, -1] = True
        last = (np.arange(len(stops)), span.start + stops.argmax(axis=1))
        return Endings(last[1], self.log_bf10[last], beyond["h1"][last], beyond["h0"][last])


def evidence_rows(cell: Trajectories) -> list[dict[str, Any]]:
    return [{"plan": name} | _outcomes(cell, plan) for name, plan in cell.monitoring.plans.items()]


def _outcomes(cell: Trajectories, plan: Plan) -> dict[str, Any]:
    looks, ended = cell.monitoring.looks, cell.endings(plan)
    span, sizes = plan.span(looks), np.array(looks, dtype=float)[ended.look]
    open_ended = ~(ended.h1 | ended.h0)
    shares = {
        "h1": ended.h1,
        "h0": ended.h0,
        "inconclusive": open_ended,
        "inconclusive_h1": open_ended & (ended.log_bf10 > _LEANING),
        "inconclusive_h0": open_ended & (ended.log_bf10 < -_LEANING),
        "misleading": np.where(cell.h1_holds, ended.h0, ended.h1),
        "reached_last": ended.look == span.stop - 1,
    }
    statistics = {name: monte_carlo.share(holds) for name, holds in shares.items()}
    statistics["mean_n"] = monte_carlo.mean(sizes)
    for percent in (50, 80, 90, 95):
        # A look, so that a plan can be capped there.
        value = float(np.quantile(sizes, percent / 100, method="inverted_cdf"))
        statistics[f"n_q{percent}"] = (value, monte_carlo.quantile(sizes, percent / 100)[1])
    positions = np.arange(len(looks))
    taken = (positions >= span.start) & (positions <= ended.look[:, None])
    counts = {
        "flagged": (cell.flagged & taken).sum(),
        "failed": (np.isnan(cell.log_bf10) & taken).sum(),
    }
    return monte_carlo.with_errors(statistics) | {"reps": len(sizes)} | counts


def solved_look(cell: Trajectories, entry: Solve) -> dict[str, Any]:
    """The interval runs from the first look that may qualify to the first that surely does."""
    assert entry.evidence and entry.boundary
    shares = cell.beyond(entry.boundary)[entry.evidence].mean(axis=0)
    ends = np.array([monte_carlo.share_interval(share, len(cell.log_bf10)) for share in shares]).T
    sign, looks = -1 if entry.evidence == "misleading" else 1, np.array(cell.monitoring.looks)
    margins = sign * (np.array([shares, *ends[::-sign]]) - entry.target)
    # Misleading evidence grows commoner before it grows rare, so no later look may clearly fail.
    lasts = np.logical_and.accumulate(margins[1, ::-1] >= 0)[::-1]
    value, lower, upper = (next(iter(looks[lasts & (margin >= 0)]), np.nan) for margin in margins)
    status = "not_reached" if np.isnan(value) else "below_grid" if value == looks[0] else "ok"
    before = looks[looks < value].max(initial=0)
    last = monte_carlo.share_words(shares[-1], len(cell.log_bf10))
    advice = {
        "ok": f"the look before is {before:,}; add some between" * bool(before < _COARSE * value),
        "below_grid": "the first look already qualifies; add earlier ones",
        "not_reached": f"the last look has {last}; add later ones",
    }[status]
    holds = {"h1": cell.h1_holds.mean(), "h0": 1 - cell.h1_holds.mean()}.get(entry.evidence, 1)
    if holds < entry.target:
        share = monte_carlo.share_words(holds, len(cell.log_bf10))
        advice = f"that hypothesis is true in only {share} of studies" if holds else FALSE_CLAIM
    asked = {"goal": entry.evidence, "axis": "n", "target": entry.target}
    found = {"value": value, "lower": lower, "upper": upper, "status": status, "advice": advice}
    return asked | found | dict(zip(("boundary_h0", "boundary_h1"), entry.boundary, strict=True))
