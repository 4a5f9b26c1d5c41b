"""What a cell's fits will roughly cost, and so how to cut them into jobs and what to ask for."""

import math
from dataclasses import dataclass
from itertools import pairwise

from prestudy.model.model import lay_out
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.store.blocks import Span
from prestudy.study.spec import Spec

# A job holds its block's rows in memory.
MAX_BLOCK_SIZE = 1000

# A local job takes two seconds to start, and an interrupted one loses its fits.
_LOCAL_SECONDS = (10, 150)
_SHORTEST_CLUSTER_SECONDS = 120
# Past this many, jobs get longer instead: each is three files and a node in Snakemake's graph.
_MANY_JOBS = 2000
_LONGEST_SECONDS = 3600


@dataclass(frozen=True)
class Sizing:
    # How many jobs run at once.
    slots: int = 1
    # The length to aim for on a cluster; None on one machine.
    job_minutes: int | None = None
    block_size: int | None = None

    def job_seconds(self, total_seconds: float) -> float:
        if self.job_minutes:
            longest = 60 * self.job_minutes
            shortest, even_share = (
                min(_SHORTEST_CLUSTER_SECONDS, longest),
                total_seconds / self.slots,
            )
        else:
            (shortest, longest), even_share = _LOCAL_SECONDS, total_seconds / (3 * self.slots)
            longest = max(longest, min(int(total_seconds / _MANY_JOBS), _LONGEST_SECONDS))
        return min(max(even_share, shortest), longest)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def request(self, resource: str, attempt: int) -> int:
        """With room for a slow node and a poor guess, and doubled after each failure."""
        first = {"runtime": 5 + 4 * self.seconds / 60, "mem_mb_per_cpu": 1.5 * self.megabytes}
        return math.ceil(first[resource]) * 2 ** (attempt - 1)


COMPILING = Cost(seconds=200, megabytes=2500)


def fit_cost(spec: Spec) -> Cost:
    """Of one fit, within a factor of about three."""
    rows = build_rows(spec.design, Streams(spec.seed, 1), complete=True).frame
    matrices = lay_out(spec.fitted, rows).matrices
    widths = [len(grouping.columns.names) for grouping in matrices.groupings]
    sizes = [len(g.levels) * width for g, width in zip(matrices.groupings, widths, strict=True)]
    n_fixed = len(matrices.fixed.names)
    megabytes = 400 + 1e-4 * len(rows) * (8 + n_fixed + sum(widths))
    # A normal response has its largest grouping integrated out.
    is_normal = spec.fitted.family.is_normal
    sampled = sum(sizes) - (max(sizes, default=0) if is_normal else 0)
    visited = 0 if is_normal and len(sizes) < 2 else len(rows)
    gradient = 1e-5 + 2.5e-8 * visited + 3e-7 * sampled + 4e-7 * len(sizes) * n_fixed**2
    leapfrogs = max(5, 2 * sampled**0.25)
    iterations = spec.fit.chains * (spec.fit.warmup + spec.fit.draws)
    seconds = 0.1 + 3e-6 * len(rows) + iterations * leapfrogs * gradient
    return Cost(seconds, megabytes + 6e-5 * sampled * spec.fit.draws)


def summary_cost(cells: int, reps: int, parameters: int) -> Cost:
    """Of the tables or the figures. They hold one cell's rows at a time."""
    return Cost(
        60 + 0.1 * cells + 1e-5 * cells * reps * parameters, 1200 + 2e-3 * reps * parameters
    )


def split(gap: Span, size: float) -> list[Span]:
    """Into blocks of equal size, at most `size`."""
    reps = len(gap.reps)
    count = math.ceil(reps / max(1, min(int(size), MAX_BLOCK_SIZE)))
    edges = [gap.first + reps * part // count for part in range(count + 1)]
    return [Span(first, following - 1) for first, following in pairwise(edges)]
