"""The rows of solved.csv for the goals that are to reach a target along an axis."""

import math
from collections import defaultdict
from functools import reduce
from typing import Any

import numpy as np

from prestudy.pipeline.manifest import ListedCell, Manifest
from prestudy.pipeline.tables.ceiling import ceiling_advice
from prestudy.study.design import Design
from prestudy.study.solving import FALSE_CLAIM, Solve
from prestudy.study.spec import Spec
from prestudy.summaries.estimates import CellEstimates
from prestudy.summaries.power import goals_met, is_null
from prestudy.summaries.solving import Axis, solve_axis

# A cell's place on the axis, which replications meet the goal, and whether wrongly.
_Point = tuple[float, np.ndarray, bool, ListedCell, Spec]


class Answers:
    """Takes the manifest's cells one by one, and keeps just what solving needs of each."""

    def __init__(self, manifest: Manifest) -> None:
        self._entries = [entry for entry in manifest.solve if entry.goal]
        self._lines: dict[tuple[Any, ...], list[_Point]] = defaultdict(list)

    def add(self, listed: ListedCell, spec: Spec, cell: CellEstimates) -> None:
        met = goals_met(cell, listed.goals) if self._entries else {}
        for at, entry in enumerate(self._entries):
            others = tuple(item for item in listed.coordinates.items() if item[0] != entry.axis)
            if entry.goal in met:
                place = float(listed.coordinates[str(entry.axis)])
                self._lines[at, others].append(
                    (place, met[entry.goal], is_null(cell, listed.goals[entry.goal]), listed, spec)
                )

    def rows(self) -> list[dict[str, Any]]:
        return [
            dict(others) | _solved(self._entries[at], sorted(line, key=lambda own: own[0]))
            for (at, others), line in sorted(self._lines.items(), key=lambda item: item[0][0])
        ]


def _solved(entry: Solve, line: list[_Point]) -> dict[str, Any]:
    values, met, nulls, cells, specs = map(list, zip(*line, strict=True))
    unit, step = count_on_axis(values, [spec.design for spec in specs])
    found = solve_axis(Axis(str(entry.axis), np.array(values), step), met, entry.target)
    if all(nulls):
        found["advice"] = FALSE_CLAIM
    elif unit and found["status"] == "not_reached":
        goal = cells[-1].goals[str(entry.goal)]
        ceiling = ceiling_advice(specs[-1], unit, goal, entry.target)
        found["advice"] = ceiling or found["advice"]
    return {"goal": entry.goal, "axis": entry.axis, "target": entry.target} | found


def count_on_axis(values: list[float], designs: list[Design]) -> tuple[str | None, int]:
    """The unit whose number the axis sets, if any; and for any count, the axis's whole step."""
    first, last = designs[0], designs[-1]
    is_whole = all(value.is_integer() and value > 0 for value in values)
    grown = [name for name in first.units if first.units[name].n != last.units[name].n]
    if not is_whole or not (grown or _lengths(first) != _lengths(last)):
        return None, 0
    steps = [1]
    for name in grown:
        sizes = [design.units[name].n for design in (first, last)]
        if isinstance(sizes[0], int) and isinstance(sizes[1], int):
            # As for `n: 2 * per_arm`, where each step of the axis already fills both arms.
            gain, cycle = round((sizes[1] - sizes[0]) / (values[-1] - values[0])), last.cycle(name)
            steps.append(cycle // math.gcd(cycle, gain))
    return next(iter(grown), None), reduce(math.lcm, steps)


def _lengths(design: Design) -> list[int | None]:
    return [design.repeats, design.trials, *(len(f.options) for f in design.factors.values())]
