"""What one replication takes on each engine, within a factor of about three."""

from typing import NamedTuple

from prestudy.simulation.size import Size
from prestudy.study.spec import Spec

# To load an engine.
_ENGINE_MEGABYTES = 150


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def of_stan(spec: Spec, size: Size) -> Usage:
    sampled, groupings = _sampled_effects(spec, size), len(size.groupings)
    visited = 0 if spec.fitted.family.is_normal and groupings < 2 else size.rows
    gradient = 1e-5 + 2.5e-8 * visited + 3e-7 * sampled + 4e-7 * groupings * size.n_fixed**2
    leapfrogs = max(4, 1.2 * sampled**0.25)
    iterations = spec.fit.chains * (spec.fit.warmup + spec.fit.draws)
    seconds = 0.1 + 3e-6 * size.rows + iterations * leapfrogs * gradient
    return Usage(seconds, _stan_megabytes(spec, size))


def of_laplace(spec: Spec, size: Size) -> Usage:
    seconds, elimination, on_rows = _core_work(spec, size)
    coordinates = len(spec.truth) - size.n_fixed
    seconds += 3e-3 + (1 + coordinates**2 / 60) * (900 * elimination + 8e-6 * on_rows)
    return Usage(seconds, _core_megabytes(spec, size))


def of_ml(spec: Spec, size: Size) -> Usage:
    seconds, elimination, on_rows = _core_work(spec, size)
    entries = size.n_fixed + sum(size.widths)
    seconds += (8 + len(spec.truth)) * (3 * elimination + 1.2e-8 * on_rows * entries)
    return Usage(seconds, _core_megabytes(spec, size))


def _core_work(spec: Spec, size: Size) -> tuple[float, float, int]:
    """The seconds to simulate and prepare, those of one elimination, and the rows of each step."""
    sizes = [] if _condenses(spec) else size.blocks
    elimination = 3e-6 + 2e-10 * sum(entries * depth for entries, depth in sizes)
    on_rows = size.rows * (not spec.fitted.family.is_normal)
    seconds = (2e-3 if spec.design.is_uneven else 2e-4) + 2e-7 * size.rows + 2e-4 * bool(on_rows)
    return seconds, elimination, on_rows


def _condenses(spec: Spec) -> bool:
    """Whether it is likely to be balanced, as `engines/condensing.py` needs."""
    design, groups = spec.design, spec.fitted.formula.groups
    varies = any(name in design.covariates for g in groups for name in g.effects.predictors)
    return spec.fitted.family.is_normal and not design.is_uneven and not varies


def _sampled_effects(spec: Spec, size: Size) -> int:
    """A normal response has its largest grouping integrated out."""
    counts = [len(g.levels) * len(g.columns.names) for g in size.groupings]
    return sum(counts) - (max(counts, default=0) if spec.fitted.family.is_normal else 0)


def _core_megabytes(spec: Spec, size: Size) -> float:
    """A job's peak, from the bytes that were measured for each row, column and pair of effects."""
    family, design = spec.fitted.family, spec.design
    # Equal rows are merged. Thresholds and a shape take another copy of those that are left.
    merges = not design.covariates and not size.groupings
    has_thresholds = family.is_ordinal or not family.fast_path
    in_column = 19 if merges else 100 if has_thresholds else 58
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
