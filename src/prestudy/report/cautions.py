"""What a reader must know before relying on an answer, as sentences."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from prestudy.model.model import lay_out
from prestudy.model.syntax import quote
from prestudy.planning.monte_carlo import share_words
from prestudy.report.answers import Row, coverage_words, place_of
from prestudy.study.design import Design
from prestudy.study.goals import Goal
from prestudy.study.solving import FALSE_CLAIM
from prestudy.study.spec import Spec
from prestudy.study.study import cell_label
from prestudy.words import counted

# Shares of a cell's fits, from which on they are a large part of its result.
_MANY_FLAGGED, _MANY_FAILED, _MANY_SINGULAR = 0.05, 0.02, 0.25
# A covariate's values are taken to lie between these quantiles.
_RARE = 0.005


def liberal_lines(
    power: pd.DataFrame, solved: pd.DataFrame | None, axes: Sequence[str]
) -> list[str]:
    """For the goals without `solve`, whose answer would say it."""
    rows = power[power["too_liberal"].eq(True)]
    rows = rows if solved is None else rows[~rows["goal"].isin(solved["goal"])]
    lines = []
    for goal, of_goal in rows.groupby("goal", sort=False):
        worst = of_goal.sort_values("coverage").iloc[0]
        lines.append(
            f'The test of the goal "{goal}" is too liberal{_where(worst, axes, len(of_goal))}: '
            f"{coverage_words(worst)}. Do not plan on its probability there; enlarge the study, "
            "or change the analysis."
        )
    return lines


def caution_lines(
    power: pd.DataFrame, solved: pd.DataFrame | None, axes: Sequence[str]
) -> list[str]:
    """Of each kind, one for the worst of the cells that the answers rest on."""
    rows = _deciding(power, solved, axes)
    judged = rows if rows["unjudged"].any() else power
    kinds: list[tuple[pd.DataFrame, Any, Callable[[Row], str]]] = [
        (rows, rows["prior_dominates"].notna() & rows["prior_conflict"].isna(), _prior_dominates),
        (rows, rows["prior_conflict"].notna(), _prior_conflict),
        (power, _share(power, "failed") * power["cannot_fit"].notna(), _cannot_fit),
        (rows, _share(rows, "failed", _MANY_FAILED) * rows["cannot_fit"].isna(), _failed),
        (judged, _share(judged, "unjudged"), _unjudged),
        (rows, _share(rows, "flagged", _MANY_FLAGGED), _flagged),
        (rows, _share(rows, "singular", _MANY_SINGULAR), _singular),
    ]
    lines = []
    for table, gravity, words in kinds:
        if gravity.any():
            worst = table.loc[gravity.idxmax()]
            cells = len(table.loc[gravity > 0, [*axes, "reps"]].drop_duplicates())
            where = _where(worst, axes, cells).strip()
            said = f"{where}, {words(worst)}" if where else words(worst)
            lines.append(f"{said[0].upper()}{said[1:]}")
    return lines


def _deciding(
    power: pd.DataFrame, solved: pd.DataFrame | None, axes: Sequence[str]
) -> pd.DataFrame:
    """For a goal that is solved, the cells next to its answers; for any other, all."""
    if solved is None or "nearest" not in solved:
        return power
    nearest = {
        (row["goal"], *(row["nearest"] if a == row["axis"] else row[a] for a in axes))
        for row in solved[solved["advice"] != FALSE_CLAIM].to_dict("records")
    }
    is_nearest = [key in nearest for key in power[["goal", *axes]].itertuples(index=False)]
    return power[~power["goal"].isin(solved["goal"]) | np.array(is_nearest, dtype=bool)]


def _share(rows: pd.DataFrame, count: str, least: float = 0) -> pd.Series:
    shares = rows[count] / rows["reps"]
    return shares.where(shares >= least, 0)


def _where(row: Row, axes: Sequence[str], cells: int) -> str:
    label = cell_label(place_of(row, axes))
    return f" at {label}" * bool(label) + f" (one of {cells:,} such cells)" * (cells > 1)


def _of_fits(row: Row, count: str) -> str:
    return f"{row[count]:,} of {counted(row['reps'], 'fit')}"


def _prior_dominates(row: Row) -> str:
    return (
        f"a prior, and not the data alone, sets the answer: it narrows the posterior of "
        f"{row['prior_dominates']} a good deal, or pulls it from the truth. Check model.priors, "
        "and compare with a wider one."
    )


def _prior_conflict(row: Row) -> str:
    return (
        f"a prior, and not the data alone, sets the answer: the true {row['prior_conflict']} lies "
        "far out in its prior's tail, and the estimates are pulled away from it. Check that "
        "prior's scale in model.priors."
    )


def _cannot_fit(row: Row) -> str:
    cause = row["cannot_fit"] + "." * (not row["cannot_fit"].endswith("?"))
    return f"the study is often too small to fit: {_failed(row)} The commonest cause: {cause}"


def _failed(row: Row) -> str:
    return f"{_of_fits(row, 'failed')} failed, and count as not meeting any goal."


def _unjudged(row: Row) -> str:
    most = share_words(row["probability"] + row["unjudged"] / row["reps"], row["reps"])
    return (
        f'the goal "{row["goal"]}" cannot be judged in {_of_fits(row, "unjudged")}, which lack the '
        f"interval or other result that it needs. They count as misses; as successes, they would "
        f"make its probability {most}."
    )


def _flagged(row: Row) -> str:
    now, then = (share_words(row[n], row["reps"]) for n in ("probability", "probability_unflagged"))
    said = f"{_of_fits(row, 'flagged')} are flagged as doubtful, and count by their result."
    if row["probability"] == row["probability_unflagged"]:
        return f'{said} None of them meets the goal "{row["goal"]}".'
    return f'{said} As misses, they would take the goal "{row["goal"]}" from {now} to {then}.'


def _singular(row: Row) -> str:
    return (
        f"{_of_fits(row, 'singular')} are singular, with an SD of 0 or a perfect correlation. They "
        "count by their result, so the answer is for an analysis that keeps such a model."
    )


def study_lines(cells: Iterable[tuple[Spec, Mapping[str, Goal]]]) -> list[str]:
    """What the study itself shows, whatever its results."""
    lines: dict[str, None] = {}
    for spec, goals in cells:
        if spec.design.thinned:
            lines[_THINNED] = None
        tested = (goal.parameter for goal in goals.values() if goal.parameter)
        if not all(_reaches_zero(spec.design, name) for name in spec.fitted.formula.predictors):
            lines |= dict.fromkeys(_extrapolated(spec, name) for name in tested)
    return list(filter(None, lines))


_THINNED = (
    "The answer is approximate: the real study's predictors go together, or its trials are uneven. "
    "They are simulated as independent and even, in rows that are thinned to tell about as much."
)


def _extrapolated(spec: Spec, parameter: str) -> str:
    fixed = lay_out(spec.fitted, spec.design.example_row()).matrices.fixed
    moderators = fixed.moderators(parameter)
    if not (far := [name for name in moderators if not _reaches_zero(spec.design, name)]):
        return ""
    return (
        f"{parameter} is the effect where {' and '.join(f'{quote(name)} = 0' for name in far)}, "
        "which is outside the design's values. For the effect within them, centre that predictor, "
        "or test an estimand."
    )


def _reaches_zero(design: Design, name: str) -> bool:
    if covariate := design.covariates.get(name):
        return bool(covariate.draw.quantile(_RARE) <= 0 <= covariate.draw.quantile(1 - _RARE))
    values = design.factors[name].values if name in design.factors else None
    return not values or min(values) <= 0 <= max(values)
