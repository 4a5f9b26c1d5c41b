"""The predictors of all of a design's replications at once, as a weighted table.

Averages over it are those of a very large sample: no covariate is imbalanced by chance.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from prestudy.arrays import Floats, Integers
from prestudy.model.arithmetic import evaluate
from prestudy.model.distributions import Distribution
from prestudy.model.formula import Formula
from prestudy.model.matrices import Table, count_rows, first_rows
from prestudy.simulation.covariates import SCORES, normal_weights, tabulate
from prestudy.simulation.rows import build_outline
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design

MOST_NODES, _MOST_ROWS, _ALWAYS_CROSSED = 32, 20_000, 4
# The normal scores within which a covariate is cut into equal parts.
_REACH = 4.0


@dataclass(frozen=True, eq=False)
class Population:
    # Each condition, with each point of a grid of the covariates.
    table: Table
    # They sum to 1.
    weights: Floats
    # The fewest values that stand for a continuous covariate. Two give its mean and variance.
    nodes: int

    def means_given(self, names: Iterable[str], values: Floats) -> Floats:
        """For each row, the mean of the rows that have the same values of these variables."""
        cell = _combinations(self.table, names)
        return (np.bincount(cell, self.weights * values) / np.bincount(cell, self.weights))[cell]

    def share_of(self, names: Iterable[str]) -> Floats:
        """For each row, the weight of the rows that have the same values of these variables."""
        cell = _combinations(self.table, names)
        return np.bincount(cell, self.weights).astype(float)[cell]


def expected_rows(design: Design) -> Table:
    """The design's rows with nothing left to chance.

    None is lost, covariates are at their means, and drawn sizes are near theirs.
    """
    for name, unit in design.units.items():
        if isinstance(unit.n, Distribution):
            design = design.with_size(name, _even_size(design, name, unit.n.mean()))
    table = build_outline(design, Streams(0, 0)).rows.table
    rows, reference = count_rows(table), design.reference()
    absent = [name for name in reference if name not in table]
    return {**table, **{name: np.full(rows, reference[name][0]) for name in absent}}


def build_population(
    design: Design, rows: Table, formulas: Sequence[Formula], most_nodes: int = MOST_NODES
) -> Population:
    """Over the variables of these formulas, with conditions as frequent as they are in `rows`."""
    used = {name for formula in formulas for name in formula.inputs}
    in_offsets = {name for formula in formulas for name in formula.offset_variables}
    condition = _combinations(rows, [name for name in design.factors if name in used])
    shares = np.bincount(condition) / len(condition)
    drawn = {name: design.covariates[name].draw for name in sorted(used & {*design.covariates})}
    room = (_MOST_ROWS / len(shares)) ** (1 / max(len(drawn), 1))
    if room < 2 and len(drawn) > _ALWAYS_CROSSED:
        nodes, (points, masses) = 2, _fraction(drawn, in_offsets)
    else:
        nodes = min(max(int(room), 2), most_nodes) if drawn else most_nodes
        points, masses = _grid(drawn, nodes, in_offsets)

    firsts = first_rows(condition).repeat(len(masses))
    table = {name: values[firsts] for name, values in rows.items()}
    table |= {name: np.tile(values, len(shares)) for name, values in points.items()}
    # Far out in a tail, an offset can be the log of a negative number. No fit sees such rows.
    kept = np.ones(len(firsts), dtype=bool)
    for offset in (tree for formula in formulas for tree in formula.offsets):
        kept &= np.isfinite(evaluate(offset, table, "variable"))
    weights = np.outer(shares, masses).ravel()[kept]
    table = {n: column[kept] for n, column in table.items()}
    return Population(table, weights / weights.sum(), nodes)


def _even_size(design: Design, unit: str, mean: float) -> int:
    """If one is near, a size that gives every condition its share, as drawn sizes do on average."""
    whole = math.prod(map(sum, design.shares_over(unit).values()))
    size = max(round(mean), 2)
    return whole * round(size / whole) or size


def _combinations(table: Table, names: Iterable[str]) -> Integers:
    codes = np.zeros(count_rows(table), dtype=np.int64)
    for name in names:
        levels = pd.factorize(table[name])[0]
        codes = pd.factorize(codes * (levels.max() + 1) + levels)[0]
    return codes


def _grid(
    drawn: dict[str, Distribution], nodes: int, in_offsets: Collection[str]
) -> tuple[dict[str, Floats], Floats]:
    """Independent covariates' values at each point, and the points' masses."""
    points: dict[str, Floats] = {}
    masses = np.ones(1)
    for name, distribution in drawn.items():
        values, node_masses = _rule(distribution, nodes, name in in_offsets)
        points = {other: known.repeat(len(values)) for other, known in points.items()}
        points[name] = np.tile(values, len(masses))
        masses = np.outer(masses, node_masses).ravel()
    return points, masses


def _fraction(
    drawn: dict[str, Distribution], in_offsets: Collection[str]
) -> tuple[dict[str, Floats], Floats]:
    """For too many covariates to cross: a two-level design in which any three are independent."""
    size = 2 * 2 ** len(drawn).bit_length()
    masks = np.flatnonzero(np.bitwise_count(np.arange(size)) % 2)
    points = {}
    for (name, distribution), mask in zip(drawn.items(), masks, strict=False):
        mean, sd = distribution.mean(), distribution.sd()
        half = abs(mean) / 2 if name in in_offsets else sd if 0 < sd < math.inf else 1.0
        points[name] = mean + half * (-1.0) ** np.bitwise_count(np.arange(size) & mask)
    return points, np.full(size, 1 / size)


def _rule(distribution: Distribution, nodes: int, is_offset: bool) -> tuple[Floats, Floats]:
    """A few values and their masses, with the distribution's mean and variance."""
    fine, masses = tabulate(distribution), normal_weights(1)
    mean, sd = distribution.mean(), distribution.sd()
    distinct, part = np.unique(fine, return_inverse=True)
    if len(distinct) > nodes:
        edges = np.linspace(-_REACH, _REACH, nodes + 1)[1:-1]
        part = np.unique(np.searchsorted(edges, SCORES), return_inverse=True)[1]
    if math.isinf(sd):
        # A tail's mean would be all that counts.
        fine = fine.clip(*distribution.quantile(np.array([0.01, 0.99])))
    part_masses = np.bincount(part, masses).astype(float)
    deviations = np.bincount(part, masses * (fine - masses @ fine)) / part_masses
    spread = math.sqrt(part_masses @ deviations**2)
    # Stretching could take an exposure below 0.
    scale = sd / spread if spread and math.isfinite(sd) and not is_offset else 1.0
    return mean + scale * deviations, part_masses
