"""What a cell's fits will roughly cost, and so how to cut them into jobs and what to ask for."""

import math
from dataclasses import dataclass
from itertools import pairwise

from prestudy.model.matrices import Matrices
from prestudy.model.model import lay_out
from prestudy.model.nesting import block_sizes
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.store.blocks import Span
from prestudy.study.evidence import AnySpec
from prestudy.study.spec import Spec

# A job holds its block's rows in memory.
MAX_BLOCK_ROWS = 100_000

# A local job takes two seconds to start, and an interrupted one loses its fits.
_LOCAL_SECONDS = (10.0, 150.0)
_AMPLE_SECONDS = 40
_SHORTEST_CLUSTER_SECONDS = 120
# Past this many, jobs get longer instead: each is three files and a node in Snakemake's graph.
_MANY_JOBS = 2000
_LONGEST_SECONDS = 3600
# Even if `laplace` hands every fit to `stan`. It stays within the usual shortest queue of 4 hours.
_WORST_SECONDS = 9000


@dataclass(frozen=True)
class Sizing:
    # How many jobs run at once.
    slots: int = 1
    # The length to aim for on a cluster; None on one machine.
    job_minutes: int | None = None
    block_size: int | None = None

    def job_seconds(self, total_seconds: float) -> float:
        if self.job_minutes:
            longest = 60.0 * self.job_minutes
            shortest, even_share = (
                min(_SHORTEST_CLUSTER_SECONDS, longest),
                total_seconds / self.slots,
            )
        else:
            (shortest, longest), even_share = _LOCAL_SECONDS, total_seconds / (3 * self.slots)
            shortest = max(shortest, min(total_seconds / self.slots, _AMPLE_SECONDS))
            longest = max(longest, min(int(total_seconds / _MANY_JOBS), _LONGEST_SECONDS))
        return min(max(even_share, shortest), longest)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    # What it takes if the approximation always fails.
    worst_seconds: float = 0

    def times(self, count: int) -> "Cost":
        """One after another."""
        return Cost(count * self.seconds, self.megabytes, count * self.worst_seconds)

    def request(self, resource: str, attempt: int) -> int:
        """With room for a slow node and a poor guess, and doubled after each failure."""
        minutes = 5 + max(4 * self.seconds, 1.5 * self.worst_seconds) / 60
        first = {"runtime": minutes, "mem_mb_per_cpu": 1.5 * self.megabytes}
        return math.ceil(first[resource]) * 2 ** (attempt - 1)


COMPILING = Cost(seconds=200, megabytes=2500)


def fit_cost(spec: AnySpec) -> Cost:
    """Of one replication, within a factor of about three."""
    if not isinstance(spec, Spec):
        return Cost(4e-6 * len(spec.looks), 800)
    matrices = lay_out(
        spec.fitted, build_rows(spec.design, Streams(spec.seed, 1), True).table
    ).matrices
    stan = _stan_cost(spec, matrices)
    if spec.fit.engine == "stan":
        return stan
    rows, n_fixed = matrices.fixed.values.shape
    sizes = [] if _condenses(spec) else block_sizes(matrices.groupings, rows, n_fixed)
    elimination = 3e-6 + 2e-10 * sum(entries * depth for entries, depth in sizes)
    entries = n_fixed + sum(len(grouping.columns.names) for grouping in matrices.groupings)
    coordinates = len(spec.truth) - n_fixed
    on_rows = rows * (not spec.fitted.family.is_normal)
    seconds = (2e-3 if spec.design.is_uneven else 2e-4) + 2e-7 * rows + 2e-4 * bool(on_rows)
    if spec.fit.engine == "ml":
        seconds += (8 + len(spec.truth)) * (3 * elimination + 1.2e-8 * on_rows * entries)
        return Cost(seconds, stan.megabytes)
    seconds += 3e-3 + (1 + coordinates**2 / 60) * (900 * elimination + 8e-6 * on_rows)
    return Cost(seconds, stan.megabytes, stan.seconds)


def _condenses(spec: Spec) -> bool:
    """Whether it is likely to be balanced, as `engines/condensing.py` needs."""
    design, groups = spec.design, spec.fitted.formula.groups
    varies = any(name in design.covariates for g in groups for name in g.effects.predictors)
    return spec.fitted.family.is_normal and not design.is_uneven and not varies


def _stan_cost(spec: Spec, matrices: Matrices) -> Cost:
    rows = len(matrices.offset)
    widths = [len(grouping.columns.names) for grouping in matrices.groupings]
    sizes = [len(g.levels) * width for g, width in zip(matrices.groupings, widths, strict=True)]
    n_fixed = len(matrices.fixed.names)
    megabytes = 600 + 1.5e-4 * rows * (8 + n_fixed + sum(widths))
    megabytes += 6e-5 * sum(
        entries for entries, _ in block_sizes(matrices.groupings, rows, n_fixed)
    )
    # A normal response has its largest grouping integrated out.
    is_normal = spec.fitted.family.is_normal
    sampled = sum(sizes) - (max(sizes, default=0) if is_normal else 0)
    visited = 0 if is_normal and len(sizes) < 2 else rows
    gradient = 1e-5 + 2.5e-8 * visited + 3e-7 * sampled + 4e-7 * len(sizes) * n_fixed**2
    leapfrogs = max(4, 1.2 * sampled**0.25)
    iterations = spec.fit.chains * (spec.fit.warmup + spec.fit.draws)
    seconds = 0.1 + 3e-6 * rows + iterations * leapfrogs * gradient
    return Cost(seconds, megabytes + 6e-5 * sampled * spec.fit.draws)


def summary_cost(cells: int, reps: int, parameters: float) -> Cost:
    """Of the tables or the figures. They hold one cell's rows at a time."""
    return Cost(
        60 + 0.1 * cells + 1e-5 * cells * reps * parameters, 1200 + 2e-3 * reps * parameters
    )


def rows_in_rep(spec: AnySpec) -> float:
    """In rows of estimates, which are some twenty times the size of a trajectory's."""
    return len(spec.truth) + len(spec.estimands) if isinstance(spec, Spec) else len(spec.looks) / 20


def most_in_block(spec: AnySpec, per_fit: Cost) -> float:
    by_memory = MAX_BLOCK_ROWS / rows_in_rep(spec)
    return min(
        by_memory, _WORST_SECONDS / per_fit.worst_seconds if per_fit.worst_seconds else math.inf
    )


def split(gap: Span, size: float) -> list[Span]:
    """Into blocks of equal size, at most `size`."""
    reps = len(gap.reps)
    count = math.ceil(reps / max(1, math.ceil(size)))
    edges = [gap.first + reps * part // count for part in range(count + 1)]
    return [Span(first, following - 1) for first, following in pairwise(edges)]
