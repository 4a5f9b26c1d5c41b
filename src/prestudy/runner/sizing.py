"""What a cell's fits will roughly cost, and so how to cut them into jobs and what to ask for."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from prestudy.engines.protocol import ENGINES
from prestudy.simulation.size import size_of
from prestudy.store.blocks import Span
from prestudy.study.evidence import AnySpec

# A job holds its block's rows in memory.
MAX_BLOCK_ROWS = 100_000

# A local job takes two seconds to start, and an interrupted one loses its fits.
_LOCAL_SECONDS = (10.0, 150.0)
_AMPLE_SECONDS = 40
_SHORTEST_CLUSTER_SECONDS = 120
# Past this many, jobs get longer instead: each is three files and a node in Snakemake's graph.
_MANY_JOBS = 2000
_LONGEST_SECONDS = 3600
# The usual limit of a cluster's shortest queue.
_SHORT_QUEUE_MINUTES = 240
# Even if `laplace` hands every fit to `stan`. It stays within that queue.
_WORST_SECONDS = 9000
# To start, and to compile the numba core on a new kind of CPU.
_SPARE_MINUTES = 10
# A cluster's job also holds a Snakemake of its own, and keeps the memory that compiling took.
_SPARE_MEGABYTES = 750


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

    def __add__(self, following: "Cost") -> "Cost":
        return Cost(
            self.seconds + following.seconds,
            max(self.megabytes, following.megabytes),
            self.worst_seconds + following.worst_seconds,
        )

    def request(self, resource: str, attempt: int) -> int:
        """With room for a slow node and a poor guess, and doubled after each failure."""
        growth = 2 ** (attempt - 1)
        if resource == "mem_mb_per_cpu":
            return math.ceil(max(1.5 * self.megabytes, self.megabytes + _SPARE_MEGABYTES)) * growth
        minutes = math.ceil(_SPARE_MINUTES + max(4 * self.seconds, 1.5 * self.worst_seconds) / 60)
        # A first retry seldom lacks time, and would wait far longer in the next queue.
        if attempt == 2 and minutes <= _SHORT_QUEUE_MINUTES:
            return min(minutes * growth, _SHORT_QUEUE_MINUTES)
        return minutes * growth


class Task(NamedTuple):
    """One cell's replications: to fit as a block, or to audit."""

    key: str
    span: Span
    cost: Cost


@dataclass(frozen=True)
class Job:
    """Tasks that one process does in turn."""

    tasks: list[Task]
    cost: Cost

    @property
    def fits(self) -> int:
        return sum(len(task.span.reps) for task in self.tasks)


COMPILING = Cost(seconds=200, megabytes=2500)


def fit_cost(spec: AnySpec) -> Cost:
    """Of one replication, within a factor of about three."""
    if spec.fit is None:
        return Cost(4e-6 * len(spec.looks), 800)
    size = size_of(spec)
    seconds, megabytes = ENGINES[spec.fit.engine].cost(spec, size)
    if not (reference := spec.fit.traits.reference):
        return Cost(seconds, megabytes)
    # Any of its fits may be handed over.
    handed = ENGINES[reference].cost(spec, size)
    return Cost(seconds, max(megabytes, handed.megabytes), handed.seconds)


def summary_cost(cells: int, reps: int, parameters: float) -> Cost:
    """Of the tables or the figures. They hold one cell's rows at a time."""
    return Cost(
        60 + 0.1 * cells + 1e-5 * cells * reps * parameters, 1200 + 2e-3 * reps * parameters
    )


def most_in_block(spec: AnySpec, per_fit: Cost) -> float:
    by_memory = MAX_BLOCK_ROWS / spec.rows_in_rep
    return min(
        by_memory, _WORST_SECONDS / per_fit.worst_seconds if per_fit.worst_seconds else math.inf
    )


def split(gap: Span, size: float) -> list[Span]:
    """Into blocks of equal size, at most `size`."""
    reps = len(gap.reps)
    count = math.ceil(reps / max(1, math.ceil(size)))
    edges = [gap.first + reps * part // count for part in range(count + 1)]
    return [Span(first, following - 1) for first, following in pairwise(edges)]


def share_out(tasks: list[Task], sizing: Sizing) -> list[Job]:
    """Neighbours share a job while it stays short, since starting one costs more than a cheap cell.

    With a stated block size, each block is a job.
    """
    length = sizing.job_seconds(sum(task.cost.seconds for task in tasks))
    jobs: list[Job] = []
    for task in tasks:
        if jobs and not sizing.block_size:
            together = jobs[-1].cost + task.cost
            if together.seconds <= length and together.worst_seconds <= _WORST_SECONDS:
                jobs.append(Job([*jobs.pop().tasks, task], together))
                continue
        jobs.append(Job([task], task.cost))
    return jobs
