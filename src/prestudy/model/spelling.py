"""From the names that users give to parameters, to the model's own.

An interaction's factors may come in any order, and so may a correlation's two effects. A level can
itself hold ':', so a name is never split: it is matched against each parameter's known pieces.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from prestudy.errors import InputError, listed, require, unknown_with_advice
from prestudy.model.matrices import Columns, Matrices, brms_name
from prestudy.model.parameters import cor_names, sd_names
from prestudy.model.syntax import Call, names_in, parse, rename, walk
from prestudy.slips import intended, is_slip

Value = TypeVar("Value")
# The runs of a name, one after another. Within a run, pieces are joined by ':' in any order.
_Pattern = tuple[tuple[str, ...], ...]


def own_spelling(name: str, matrices: Matrices) -> str:
    """As the model spells it. What names no parameter stays as it is."""
    if not (":" in name or name.startswith("cor_")):
        return name
    found = _matching(name, matrices, by_term=False)
    if name in found or not found:
        return name
    require(len(found) == 1, f"'{name}' could be {' or '.join(found)}; write it as one of these")
    return found[0]


def spell_keys(
    given: Mapping[str, Value], matrices: Matrices, valid: Collection[str], what: str = "parameter"
) -> dict[str, Value]:
    """With the model's own names for keys. Each must be `valid`, and named once."""
    keys: dict[str, str] = {}
    for key in given:
        try:
            name = spell(key, matrices, valid, what)
            require(name not in keys, f"is the same parameter as {keys.get(name)}; name it once")
        except InputError as error:
            raise InputError(error.problem, (key,)) from None
        keys[name] = key
    return {name: given[key] for name, key in keys.items()}


def spell(name: str, matrices: Matrices, valid: Collection[str], what: str = "parameter") -> str:
    """The one of the `valid` names that is meant."""
    spelled = name if name in valid else own_spelling(name, matrices)
    if spelled not in valid:
        raise InputError(unknown_with_advice(what, name, valid, _advice(name, matrices, valid)))
    return spelled


def spell_expression(text: str, matrices: Matrices, valid: Collection[str]) -> str:
    """What is within `mean()` is no parameter, and is left for that to judge."""
    means = (n for n in walk(parse(text)) if isinstance(n, Call) and n.function == "mean")
    others = {name for mean in means for name in names_in(mean)}
    return rename(text, lambda name: name if name in others else spell(name, matrices, valid))


@contextmanager
def at_given_key(given: Collection[str], matrices: Matrices) -> Iterator[None]:
    """Put an error about a parameter at the key that the user wrote for it."""
    try:
        yield
    except InputError as error:
        keys = ((key,) for key in given if (own_spelling(key, matrices),) == error.key)
        raise InputError(error.problem, next(keys, error.key)) from None


def _advice(name: str, matrices: Matrices, valid: Collection[str]) -> str:
    # brms's draws have b_ in front, and lme4 keeps the marks that brms drops.
    plain = brms_name(name.removeprefix("b_")) if "[" not in name else name.removeprefix("b_")
    if (spelled := own_spelling(plain, matrices)) in valid:
        return f"Did you mean '{spelled}'?"
    if of_term := [one for one in _matching(plain, matrices, by_term=True) if one in valid]:
        if of_term[0] not in matrices.fixed.names:
            return f"It names a factor where a coefficient belongs, as in: {listed(of_term)}."
        kind = "term" if ":" in name else "factor"
        return f"It is a {kind}, not a coefficient. Its coefficients are: {listed(of_term)}."
    meant = intended(name, valid)
    if meant is None:
        return ""
    # A level is a word of its own: armab is no slip for armb.
    apart = [_levels_apart(spelling, matrices) for spelling in (name, meant)]
    is_level = apart[0].count("|") == apart[1].count("|") and not is_slip(*apart)
    return "" if is_level else f"Did you mean '{meant}'?"


def _levels_apart(name: str, matrices: Matrices) -> str:
    """With '|' after each factor's name."""
    factors = {
        brms_name(variable)
        for columns in (matrices.fixed, *(grouping.columns for grouping in matrices.groupings))
        for column, term in zip(columns.names, columns.terms, strict=True)
        for variable, piece in zip(term, columns.pieces.get(column, ()), strict=False)
        if piece != brms_name(variable)
    }
    any_factor = "|".join(map(re.escape, sorted(factors, key=len, reverse=True)))
    return re.sub(rf"(?i)(?<![^:_])({any_factor})", r"\1|", name) if factors else name


def _matching(name: str, matrices: Matrices, by_term: bool) -> list[str]:
    """The parameters that have this name or, `by_term`, would have it without their levels."""
    patterns = _patterns(matrices, by_term)
    return list(dict.fromkeys(column for column, pattern in patterns if _matches(name, pattern)))


def _patterns(matrices: Matrices, by_term: bool) -> Iterator[tuple[str, _Pattern]]:
    def runs(columns: Columns) -> list[tuple[str, ...]]:
        return [
            (tuple(map(brms_name, term)) if by_term else columns.pieces.get(name)) or (name,)
            for name, term in zip(columns.names, columns.terms, strict=True)
        ]

    for name, run in zip(matrices.fixed.names, runs(matrices.fixed), strict=True):
        yield name, (run,)
    for grouping in matrices.groupings:
        by, effects = tuple(map(brms_name, grouping.by)), runs(grouping.columns)
        for name, effect in zip(sd_names(grouping), effects, strict=True):
            yield name, (("sd_",), by, ("__",), effect)
        for pair, name in cor_names(grouping).items():
            for first, second in (pair, pair[::-1]):
                yield name, (("cor_",), by, ("__",), effects[first], ("__",), effects[second])


def _matches(text: str, pattern: _Pattern) -> bool:
    if not pattern:
        return not text
    run, later = pattern[0], pattern[1:]
    for at, piece in enumerate(run):
        others = run[:at] + run[at + 1 :]
        start, rest = (f"{piece}:", (others, *later)) if others else (piece, later)
        if text.startswith(start) and _matches(text[len(start) :], rest):
            return True
    return False
