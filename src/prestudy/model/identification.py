"""Checks that the rows of a design or a pilot can tell the model's parameters apart."""

import math
from dataclasses import replace

import numpy as np

from prestudy.arrays import Floats
from prestudy.errors import InputError
from prestudy.model.formula import GroupTerms, Terms
from prestudy.model.matrices import Grouping, first_rows
from prestudy.model.model import Layout
from prestudy.model.nesting import check_size
from prestudy.model.syntax import quote

_TOLERANCE = 1e-9
# Cross products are quicker, but lose half the digits.
_CLEARLY = 1e-8
_MARGIN = 1.5


def check_identified(layout: Layout) -> None:
    """Refuse confounded fixed effects, and group effects that the rows cannot show."""
    check_fixed_effects(layout)
    family, groupings = layout.model.family, layout.matrices.groupings
    check_size(groupings, *layout.matrices.fixed.values.shape)
    for position, grouping in enumerate(groupings):
        _check_levels(grouping)
        _check_slopes_vary(grouping)
        if family.has_scale and len(grouping.levels) == len(grouping.index):
            raise InputError(
                f"each '{grouping.name}' has one row, so its effects are confounded with "
                f"{family.parameters[0].name}. Drop the group term, or measure each more than once"
            )
        for other in groupings[:position]:
            if grouping.groups_like(other) and set(grouping.columns.names) & set(
                other.columns.names
            ):
                raise InputError(
                    f"'{grouping.name}' and '{other.name}' group the rows in the same way, so "
                    "their effects are confounded. Drop one of the two group terms"
                )


def check_lme4_accepts(layout: Layout, remedies: str = "") -> None:
    """Refuse the group terms that lme4 refuses. Priors identify them, so brms does not.

    The message has no numbers, so that a study's failed fits can be counted by their reason.
    """
    for grouping in layout.matrices.groupings:
        _check_levels(grouping)
    groups = layout.model.formula.groups
    if crowded := [group for group in groups if _is_crowded(layout, group)]:
        amount = (
            "at least as many effects as" if layout.model.family.has_scale else "more effects than"
        )
        smaller = " + ".join(_smaller_terms(layout))
        advice = f"Make the group terms {smaller}" if smaller else "Drop the group terms"
        raise InputError(
            f"{_written(crowded[0])} has {amount} the data have rows, so lme4 refuses it as "
            f"unidentified. {advice}{remedies}"
        )


def rows_wanted(layout: Layout) -> int:
    """How many times its rows lme4 accepts, with a margin for the chance of losing more."""
    effects = max((_effects(layout, group) for group in layout.model.formula.groups), default=0)
    return math.ceil(_MARGIN * effects / layout.trials.shape[-1])


def check_fixed_effects(layout: Layout) -> None:
    """Of one data set, or of each in a batch."""
    fixed = layout.matrices.fixed
    rows, size = fixed.values.shape[-2:]
    if rows < size:
        raise InputError(f"{rows} rows are too few for {size} fixed effects")
    sets = fixed.values.reshape(-1, rows, size)
    squares = sets.mT @ sets
    lengths = np.sqrt(squares.diagonal(axis1=1, axis2=2)) + 1e-150
    least = np.linalg.eigvalsh(squares / lengths[:, None] / lengths[..., None])[:, 0]
    for values in sets[~(least > _CLEARLY)]:
        if problem := _dependence(values, fixed.names):
            raise InputError(f"the fixed effects are confounded (rank-deficient): {problem}")


def _dependence(values: Floats, names: tuple[str, ...]) -> str | None:
    """Describe the first column that is a combination of the columns before it."""
    lengths = np.linalg.norm(values, axis=0)
    scaled = values / np.where(lengths > 0, lengths, 1)
    triangle = np.asarray(np.linalg.qr(scaled, mode="r"))
    for position, name in enumerate(names):
        if lengths[position] == 0:
            return f"'{name}' is 0 in every row, as when a level or a combination never occurs"
        if abs(triangle[position, position]) < _TOLERANCE:
            weights = np.linalg.solve(triangle[:position, :position], triangle[:position, position])
            others = [f"'{names[at]}'" for at in np.flatnonzero(np.abs(weights) > 1e-6)]
            return f"'{name}' cannot be told apart from {', '.join(others)}"
    return None


def _check_levels(grouping: Grouping) -> None:
    if len(grouping.levels) < 2:
        raise InputError(f"'{grouping.name}' has a single level, so nothing can vary by it")


def _effects(layout: Layout, group: GroupTerms) -> int:
    """As lme4 counts them. Of `||`, which is its `diag`, it counts only the levels."""
    (grouping,) = (g for g in layout.matrices.groupings if set(g.by) == set(group.by))
    stated = (*group.effects.terms, *[()] * group.effects.intercept)
    columns = sum(term in stated for term in grouping.columns.terms) if group.correlated else 1
    return columns * len(grouping.levels)


def _is_crowded(layout: Layout, group: GroupTerms) -> bool:
    """`glmer` needs a row for each effect, and `lmer` one more for sigma. `clmm` has no rule."""
    model = layout.model
    needed = _effects(layout, group) + model.family.has_scale
    return not model.is_ordinal and layout.trials.shape[-1] < needed


def _smaller_terms(layout: Layout) -> list[str]:
    """The group terms, less the last slopes of those that are crowded."""
    groups, kept = layout.model.formula.groups, []
    for group in groups:
        effects = group.effects
        while effects.terms and _is_crowded(layout, replace(group, effects=effects)):
            effects = replace(effects, terms=effects.terms[:-1])
        has_intercept = any(g.effects.intercept and set(g.by) == set(group.by) for g in groups)
        if not effects.terms:
            effects = Terms(effects.intercept or not has_intercept, ())
        smaller = replace(group, effects=effects)
        if (effects.intercept or effects.terms) and not _has_one_row_each(layout, smaller):
            kept.append(_written(smaller))
    return list(dict.fromkeys(kept))


def _has_one_row_each(layout: Layout, group: GroupTerms) -> bool:
    return _is_crowded(layout, replace(group, correlated=False))


def _written(group: GroupTerms) -> str:
    effects = [
        str(int(group.effects.intercept)),
        *(":".join(map(quote, t)) for t in group.effects.terms),
    ]
    bar = "|" if group.correlated else "||"
    return f"({' + '.join(effects)} {bar} {':'.join(map(quote, group.by))})"


def _check_slopes_vary(grouping: Grouping) -> None:
    columns = grouping.columns
    constant = _same_columns(
        columns.values, columns.values[first_rows(grouping.index)[grouping.index]]
    )
    # Without an intercept, `(0 + arm | id)` only gives each arm its own SD, which is sound.
    if "Intercept" not in columns.names:
        return
    for name, term, is_constant in zip(columns.names, columns.terms, constant, strict=True):
        if term and is_constant:
            raise InputError(
                f"'{':'.join(term)}' is constant within each '{grouping.name}', so its slope "
                f"'{name}' cannot vary by '{grouping.name}'. Drop it from that group term"
            )


def _same_columns(first: Floats, second: Floats) -> np.ndarray:
    return (first == second).all(axis=0)
