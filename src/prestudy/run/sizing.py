"""What a cell's fits will roughly cost, and so how to cut them into jobs and what to ask for."""

import math
from dataclasses import dataclass
from itertools import pairwise

from prestudy.simulation.size import Size, size_of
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
# To load an engine.
_ENGINE_MEGABYTES = 150
# A cluster's job also holds a Snakemake of its own.
_LEAST_REQUEST_MEGABYTES = 900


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
        megabytes = max(1.5 * self.megabytes, _LEAST_REQUEST_MEGABYTES)
        first = {"runtime": minutes, "mem_mb_per_cpu": megabytes}
        return math.ceil(first[resource]) * 2 ** (attempt - 1)


COMPILING = Cost(seconds=200, megabytes=2500)


def fit_cost(spec: AnySpec) -> Cost:
    """Of one replication, within a factor of about three."""
    if not isinstance(spec, Spec):
        return Cost(4e-6 * len(spec.looks), 800)
    size = size_of(spec)
    stan = Cost(_stan_seconds(spec, size), _stan_megabytes(spec, size))
    if spec.fit.engine == "stan":
        return stan
    rows, n_fixed = size.rows, size.n_fixed
    sizes = [] if _condenses(spec) else size.blocks
    elimination = 3e-6 + 2e-10 * sum(entries * depth for entries, depth in sizes)
    entries = n_fixed + sum(size.widths)
    coordinates = len(spec.truth) - n_fixed
    on_rows = rows * (not spec.fitted.family.is_normal)
    seconds = (2e-3 if spec.design.is_uneven else 2e-4) + 2e-7 * rows + 2e-4 * bool(on_rows)
    if spec.fit.engine == "ml":
        seconds += (8 + len(spec.truth)) * (3 * elimination + 1.2e-8 * on_rows * entries)
        return Cost(seconds, _core_megabytes(spec, size))
    seconds += 3e-3 + (1 + coordinates**2 / 60) * (900 * elimination + 8e-6 * on_rows)
    # Any of its fits may be handed to `stan`.
    return Cost(seconds, stan.megabytes, stan.seconds)


def _condenses(spec: Spec) -> bool:
    """Whether it is likely to be balanced, as `engines/condensing.py` needs."""
    design, groups = spec.design, spec.fitted.formula.groups
    varies = any(name in design.covariates for g in groups for name in g.effects.predictors)
    return spec.fitted.family.is_normal and not design.is_uneven and not varies


def _sampled_effects(spec: Spec, size: Size) -> int:
    """A normal response has its largest grouping integrated out."""
    counts = [len(g.levels) * len(g.columns.names) for g in size.groupings]
    return sum(counts) - (max(counts, default=0) if spec.fitted.family.is_normal else 0)


def _stan_seconds(spec: Spec, size: Size) -> float:
    sampled, groupings = _sampled_effects(spec, size), len(size.groupings)
    visited = 0 if spec.fitted.family.is_normal and groupings < 2 else size.rows
    gradient = 1e-5 + 2.5e-8 * visited + 3e-7 * sampled + 4e-7 * groupings * size.n_fixed**2
    leapfrogs = max(4, 1.2 * sampled**0.25)
    iterations = spec.fit.chains * (spec.fit.warmup + spec.fit.draws)
    return 0.1 + 3e-6 * size.rows + iterations * leapfrogs * gradient


def _core_megabytes(spec: Spec, size: Size) -> float:
    """A job's peak, from the bytes that were measured for each row, column and pair of effects."""
    family, design = spec.fitted.family, spec.design
    # Equal rows are merged. Cut points and a shape take another copy of those that are left.
    merges = not design.covariates and not size.groupings
    has_cuts = family.is_ordinal or not family.fast_path
    in_column = 19 if merges else 100 if has_cuts else 58
    in_row = 130 + in_column * (size.n_fixed + sum(size.widths))
    if _condenses(spec) and len(size.groupings) > 1:
        # The search for the ties between each grouping's effects and all others.
        others = sum(size.widths) + len(design.covariates)
        in_row += 400 + 26 * sum(width * (others - width) for width in size.widths)
    kept = size.rows * (1 - design.missing)
    pairs = sum(entries for entries, _ in size.blocks)
    return _ENGINE_MEGABYTES + size.megabytes + 1e-6 * (kept * in_row + 64 * pairs)


def _stan_megabytes(spec: Spec, size: Size) -> float:
    """The core's, then the sparse matrices, the data as text, and CmdStan's own process."""
    kept = size.rows * (1 - spec.design.missing)
    in_column = 90 if spec.fitted.family.is_normal else 200
    more = kept * in_column * (size.n_fixed + sum(size.widths))
    more += 60 * _sampled_effects(spec, size) * spec.fit.draws
    return _core_megabytes(spec, size) + _ENGINE_MEGABYTES + 1e-6 * more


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
