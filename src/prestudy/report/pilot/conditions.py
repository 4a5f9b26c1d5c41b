"""A fitted data set's outcome by condition: as observed, and as the model expects it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from prestudy.families.links import ChanceLink
from prestudy.model.formula import Term
from prestudy.model.matrices import as_table, build_columns, build_offset, is_factor
from prestudy.pilot.fit import PilotFit, pilot_reference
from prestudy.report.grid import spread
from prestudy.report.pilot.view import FEW_ON_X, Comparison, Comparisons
from prestudy.report.style import MAX_SERIES
from prestudy.report.text import distinctly, sentences, shown

_SEED = 1
_MAX_PANELS = 12
# A term's predictors go on x, into series and into panels, with at most so many levels.
_MAX_LEVELS = (20, MAX_SERIES, 4)
_MAX_POINTS, _MAX_DRAWS, _MAX_AVERAGED = 3000, 2000, 64
_CURVE_POINTS = 30
# A number with no more values than this gets a series or panel for each.
_FEW_TO_SPLIT = 3


def raw_data(fitted: PilotFit) -> Comparisons:
    """A panel for each term that no interaction contains; without terms, for each grouping."""
    layout, data = fitted.problem.layout, fitted.data
    formula, terms = layout.model.formula, _terms(fitted)
    terms = [term for term in terms if not any({*term} < {*other} for other in terms)]
    terms = terms or [(name,) for name in formula.grouping_variables] or [()]
    with np.errstate(invalid="ignore"):
        rows = pd.DataFrame({"y": fitted.problem.response / layout.trials}, index=data.index)
    points = "Small points are rows"
    groupings = [g for g in layout.matrices.groupings if len(g.levels) < len(data)]
    if layout.model.family.is_binary and groupings:
        # Zeros and ones would show nothing.
        finest = max(groupings, key=lambda grouping: len(grouping.levels))
        rows["unit"], points = finest.index, f"Small points are means for each {shown(finest.name)}"
    panels = [panel for term in terms[:_MAX_PANELS] for panel in _observed(data, rows, term)]
    is_binned = any(_distinct(data, term[0]) > FEW_ON_X for term in terms if term)
    note = sentences(
        f"{points}, jittered where they would coincide; large ones are means of all rows.",
        "Along a number with many values, those are of equally full bins." * is_binned,
        _left_out(data, terms, panels),
    )
    return Comparisons(_outcome(fitted), panels[:_MAX_PANELS], note)


def conditional_effects(fitted: PilotFit) -> Comparisons:
    """What `mean()` gives along each term's predictors."""
    terms = _terms(fitted) or [()]
    panels = [panel for term in terms[:_MAX_PANELS] for panel in _expected(fitted, term)]
    is_sampled = any(_combinations(_others(fitted, term)) > _MAX_AVERAGED for term in terms)
    has_groups = bool(fitted.problem.layout.matrices.groupings)
    note = sentences(
        f"{'Posterior means' if fitted.is_bayesian else 'Estimates'} with 95% intervals"
        + (", for a typical unit (group effects at 0)." if has_groups else "."),
        "Other numeric predictors are at their means, and other factors are averaged equally."
        * any(_others(fitted, term) for term in terms),
        f"That average is over {_MAX_AVERAGED} random combinations of levels." * is_sampled,
        _left_out(fitted.data, terms, panels),
    )
    # Under any other link, one steep effect would flatten all others.
    link = fitted.problem.layout.model.family.link
    share_y = link.is_identity or isinstance(link, ChanceLink)
    return Comparisons(f"Expected {_outcome(fitted)}", panels[:_MAX_PANELS], note, share_y)


def _outcome(fitted: PilotFit) -> str:
    model = fitted.problem.layout.model
    scale = " (proportion)" * model.family.is_binary + " per trial" * model.family.needs_trials
    return model.formula.response + scale + " (score)" * model.is_ordinal


def _distinct(data: pd.DataFrame, name: str) -> int:
    """Of a number; 0 for a factor."""
    return 0 if is_factor(data[name]) else data[name].nunique()


def _terms(fitted: PilotFit) -> list[Term]:
    """With the predictor for x first: a number, or else the last factor with the most levels."""
    data = fitted.data

    def richness(name: str) -> tuple[int, int]:
        return _distinct(data, name), data[name].nunique()

    terms = fitted.problem.layout.model.formula.fixed.terms
    ordered = (sorted(term, key=richness)[::-1][: len(_MAX_LEVELS)] for term in terms)
    return list(dict.fromkeys(map(tuple, ordered)))


def _left_out(data: pd.DataFrame, terms: Sequence[Term], panels: Sequence[Comparison]) -> str:
    thinned = {
        shown(name): None
        for term in terms
        for name, most in zip(term, _MAX_LEVELS, strict=False)
        if is_factor(data[name]) and data[name].nunique() > most
    }
    return sentences(
        f"Only some levels of {', '.join(thinned)} are shown." * bool(thinned),
        f"Only the first {_MAX_PANELS} panels are shown."
        * (max(len(terms), len(panels)) > _MAX_PANELS),
    )


def _levels(column: pd.Series, role: int) -> list[Any]:
    return spread(list(column.cat.categories), _MAX_LEVELS[role])


def _labels(name: str, values: Sequence[Any]) -> list[str]:
    return [f"{shown(name)} = {label}" for label in distinctly(values)]


def _split(data: pd.DataFrame, term: Term, role: int) -> tuple[Any, list[str]]:
    """Each row's series or panel (-1 if it is left out), and their labels."""
    if role >= len(term):
        return np.zeros(len(data), dtype=int), []
    name, column = term[role], data[term[role]]
    if _distinct(data, name) <= _FEW_TO_SPLIT:
        values = _levels(column, role) if is_factor(column) else sorted(column.unique())
        return pd.Index(values).get_indexer(column), _labels(name, values)
    thirds = pd.qcut(column, _FEW_TO_SPLIT, labels=False, duplicates="drop").rank(method="dense")
    ranges = column.groupby(thirds).agg(["min", "max"]).to_numpy()
    labels = [f"{shown(name)} {shown(low, 3)} to {shown(high, 3)}" for low, high in ranges]
    return thirds.to_numpy(int) - 1, labels


def _observed(data: pd.DataFrame, rows: pd.DataFrame, term: Term) -> Iterator[Comparison]:
    column = data[term[0]] if term else pd.Series("all rows", data.index, dtype="category")
    levels = _levels(column, 0) if is_factor(column) else None
    x = pd.Series(column if levels is None else pd.Index(levels).get_indexer(column), data.index)
    is_binned = levels is None and x.nunique() > FEW_ON_X
    bins = pd.qcut(x, 6, labels=False, duplicates="drop") if is_binned else x
    (series, series_labels), (facets, headings) = _split(data, term, 1), _split(data, term, 2)
    rows = rows.assign(x=x, bin=bins, series=series)
    is_shown = (series >= 0) & rows["y"].notna() & ((x >= 0) | (levels is None))
    for facet, heading in enumerate(headings or [""]):
        points = in_facet = rows[is_shown & (facets == facet)]
        means = in_facet.groupby(["series", "bin"], as_index=False)[["x", "y"]].mean()
        if "unit" in in_facet:
            points = in_facet.groupby(["series", "x", "unit"], as_index=False)["y"].mean()
        if len(points) > _MAX_POINTS:
            heading = f"{heading}\nA random {_MAX_POINTS:,} of {len(points):,} points".strip()
            points = points.sample(_MAX_POINTS, random_state=_SEED)
        yield Comparison(heading, term[0] if term else "", levels, series_labels, means, points)


def _settings(data: pd.DataFrame, name: str, role: int) -> list[Any]:
    column = data[name]
    if is_factor(column):
        return _levels(column, role)
    if role == 0:
        return np.linspace(column.min(), column.max(), _CURVE_POINTS).tolist()
    if column.nunique() <= _FEW_TO_SPLIT:
        return sorted(column.unique())
    # Unlike the mean ± an SD, these never lie outside the data.
    return np.unique(column.quantile([0.1, 0.5, 0.9])).tolist()


def _expected(fitted: PilotFit, term: Term) -> Iterator[Comparison]:
    settings = {name: _settings(fitted.data, name, role) for role, name in enumerate(term)}
    x, series, facets = [*settings.values(), [None], [None], [None]][:3]
    labels = [*(_labels(*setting) for setting in settings.items()), [], [], []]
    is_number = bool(term) and not is_factor(fitted.data[term[0]])
    levels = None if is_number else x if term else ["all rows"]
    places = list(product(range(len(series)), x if is_number else range(len(x))))
    for facet, heading in zip(facets, labels[2] or [""], strict=True):
        points = [dict(zip(term, (at, by, facet), strict=False)) for by in series for at in x]
        means = _expectations(fitted, points, _others(fitted, term))
        means[["series", "x"]] = places
        yield Comparison(heading, term[0] if term else "", levels, labels[1], means)


def _others(fitted: PilotFit, term: Term) -> dict[str, Sequence[Any]]:
    model = fitted.problem.layout.model
    used = {*model.formula.fixed.predictors, *model.formula.offset_variables} - {*term}
    return {name: v for name, v in pilot_reference(model, fitted.data).items() if name in used}


def _combinations(values: Mapping[str, Sequence[Any]]) -> int:
    return math.prod(map(len, values.values()))


def _averaged(others: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    if _combinations(others) <= _MAX_AVERAGED:
        rows = list(product(*others.values()))
    else:
        random = np.random.default_rng(_SEED)
        balanced = (np.resize(random.permutation(v), _MAX_AVERAGED) for v in others.values())
        rows = list(zip(*map(random.permutation, balanced), strict=True))
    return [dict(zip(others, row, strict=True)) for row in rows]


def _expectations(
    fitted: PilotFit, points: Sequence[dict[str, Any]], others: Mapping[str, Sequence[Any]]
) -> pd.DataFrame:
    """`y`, `lower` and `upper` at each point. An `Estimand` for each would take far longer."""
    model, averaged = fitted.problem.layout.model, _averaged(others)
    grid = pd.DataFrame([point | row for point in points for row in averaged])
    grid = grid.astype({n: fitted.data[n].dtype for n in grid if is_factor(fitted.data[n])})
    slopes = model.slopes(build_columns(model.formula.fixed, as_table(grid), model.codings))
    offset = build_offset(model.formula, as_table(grid))
    draws = fitted.draws.iloc[spread(range(len(fitted.draws)), _MAX_DRAWS)]
    coefficients, auxiliary = draws[list(slopes.names)].to_numpy().T, model.auxiliary_values(draws)
    means = [
        model.family.mean(slopes.values[rows] @ coefficients + offset[rows, None], auxiliary).mean(
            0
        )
        for rows in np.arange(len(grid)).reshape(len(points), -1)
    ]
    lower, upper = np.quantile(means, [0.025, 0.975], axis=1)
    return pd.DataFrame({"y": np.mean(means, axis=1), "lower": lower, "upper": upper})
