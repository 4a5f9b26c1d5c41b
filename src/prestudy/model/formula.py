"""lme4's and brms's formulas, expanded into terms as R expands them."""

from dataclasses import dataclass
from functools import lru_cache

from prestudy.errors import InputError
from prestudy.model.syntax import Call, Name, Negation, Node, Number, Operation, names_in, parse

MAX_TERMS = 128

# The predictors that are multiplied in one term.
Term = tuple[str, ...]


@dataclass(frozen=True)
class Terms:
    intercept: bool
    terms: tuple[Term, ...]

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.terms for name in term))


@dataclass(frozen=True)
class GroupTerms:
    """`(1 + x | g)`: effects that vary between the levels of `by`, or their combinations."""

    effects: Terms
    by: tuple[str, ...]
    correlated: bool

    @property
    def name(self) -> str:
        return ":".join(self.by)


@dataclass(frozen=True)
class Formula:
    response: str
    # The column, or the constant, in `y | trials(n)`.
    trials: str | int | None
    fixed: Terms
    # Whether the intercept's prior is for centred predictors, which `0 + Intercept` turns off.
    centered: bool
    groups: tuple[GroupTerms, ...]
    offsets: tuple[Node, ...]

    @property
    def predictors(self) -> tuple[str, ...]:
        """The variables with a fixed or a varying slope."""
        varying = (name for group in self.groups for name in group.effects.predictors)
        return tuple(dict.fromkeys((*self.fixed.predictors, *varying)))

    @property
    def grouping_variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for group in self.groups for name in group.by))

    @property
    def offset_variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for offset in self.offsets for name in names_in(offset)))

    @property
    def inputs(self) -> tuple[str, ...]:
        """Every column that is needed besides the response."""
        trials = (self.trials,) if isinstance(self.trials, str) else ()
        used = (*self.predictors, *self.grouping_variables, *self.offset_variables, *trials)
        return tuple(dict.fromkeys(used))


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Formula:
    tree = parse(text)
    if not (isinstance(tree, Operation) and tree.operator == "~"):
        raise InputError(f"'{text}' needs the form response ~ predictors, such as y ~ x + (1 | id)")
    response, trials = _response(tree.left)
    groups: list[GroupTerms] = []
    offsets: list[Node] = []
    fixed: list[tuple[bool, Node]] = []
    if isinstance(tree.right, Operation) and tree.right.operator in ("|", "||"):
        _require_brackets(text)
    for added, part in _summands(tree.right):
        match part:
            case Operation("|" | "||" as bar, effects, by) if added:
                varying = _terms(_summands(effects))
                if not (varying.intercept or varying.terms):
                    raise InputError("a group term needs an intercept or a slope before its '|'")
                groups += [GroupTerms(varying, term, bar == "|") for term in _grouping_terms(by)]
            case Call("offset", (inner,), ()) if added:
                offsets.append(inner)
            case _:
                fixed.append((added, part))
    terms, centered = _with_explicit_intercept(_terms(fixed))
    formula = Formula(response, trials, terms, centered, tuple(groups), tuple(offsets))
    if response in formula.inputs:
        raise InputError(f"'{response}' is the response, so it cannot also be a predictor")
    return formula


def _require_brackets(text: str) -> None:
    """Refuse `y ~ x + 1 | g`, whose tree is that of `y ~ (x + 1 | g)`."""
    before_bar = text.partition("~")[2].rpartition("|")[0]
    if before_bar.count("(") <= before_bar.count(")"):
        raise InputError("a group term goes in brackets, as in y ~ x + (1 | id)")


def _response(node: Node) -> tuple[str, str | int | None]:
    match node:
        case Name(response):
            return response, None
        case Operation("|", Name(response), Call("trials", (Name(column),), ())):
            return response, column
        case Operation("|", Name(response), Call("trials", (Number(count),), ())):
            if not (1 <= count <= 1e9 and count.is_integer()):
                raise InputError("trials() needs a column or a whole number of at least 1")
            return response, int(count)
    raise InputError(
        "the left of '~' must be one column, or for the binomial family successes | trials(n)"
    )


def _summands(node: Node, added: bool = True) -> list[tuple[bool, Node]]:
    """The parts of a sum, each with whether it is added or removed."""
    match node:
        case Operation("+", left, right):
            return [*_summands(left, added), *_summands(right, added)]
        case Operation("-", left, right) if added:
            # What is removed stays whole: a - (b - c) does not add c.
            return [*_summands(left), (False, right)]
        case Negation(operand):
            return _summands(operand, not added)
    return [(added, node)]


def _terms(summands: list[tuple[bool, Node]]) -> Terms:
    intercept = True
    products: list[Node] = []
    sets: list[frozenset[str]] = []
    for added, part in summands:
        if part in (Number(0), Number(1)):
            intercept = added == (part == Number(1))
        else:
            products.append(part)
            sets = _unique(sets + _expand(part)) if added else _without(sets, _expand(part))
    # R lists main effects first, and a term's predictors in the order of first mention.
    mentioned = list(dict.fromkeys(name for part in products for name in names_in(part)))
    ordered = (tuple(sorted(term, key=mentioned.index)) for term in sorted(sets, key=len))
    return _as_brms_rereads(Terms(intercept, tuple(ordered)))


def _as_brms_rereads(terms: Terms) -> Terms:
    """brms expands the terms and parses them again, so `a:b + b + a` has the term `b:a`."""
    mentioned = terms.predictors
    reordered = (tuple(sorted(term, key=mentioned.index)) for term in terms.terms)
    return Terms(terms.intercept, tuple(reordered))


def _expand(node: Node) -> list[frozenset[str]]:
    match node:
        case Name(name):
            return [frozenset([name])]
        case Operation("+", left, right):
            return _unique(_expand(left) + _expand(right))
        case Operation("-", left, right):
            return _without(_expand(left), _expand(right))
        case Operation(":", left, right):
            return _products(_expand(left), _expand(right))
        case Operation("*", left, right):
            first, second = _expand(left), _expand(right)
            return _unique(first + second + _products(first, second))
        case Operation("/", left, right):
            outer = _expand(left)
            return _unique(outer + _products([frozenset().union(*outer)], _expand(right)))
        case Operation("^", left, Number(degree)) if degree >= 1 and degree.is_integer():
            return _interactions(_expand(left), int(degree))
        case Operation("|" | "||"):
            raise InputError("a group term stands on its own, added with '+': y ~ x + (1 | id)")
        case Call(function):
            raise InputError(
                f"{function}() is not supported here. Give the transformed variable its own "
                "column, factor or covariate; write a square as a product of two"
            )
    raise InputError("a formula's terms are names joined by + * : and /, with 0 or 1 on their own")


def _interactions(terms: list[frozenset[str]], degree: int) -> list[frozenset[str]]:
    if len(terms) == 1:
        raise InputError("in a formula, x^2 means x and not its square; give the square a column")
    expanded = terms
    for _ in range(min(degree, len(terms)) - 1):
        expanded = _products(terms, expanded)
    return expanded


def _products(left: list[frozenset[str]], right: list[frozenset[str]]) -> list[frozenset[str]]:
    return _unique([first | second for first in left for second in right])


def _without(terms: list[frozenset[str]], removed: list[frozenset[str]]) -> list[frozenset[str]]:
    return [term for term in terms if term not in removed]


def _unique(terms: list[frozenset[str]]) -> list[frozenset[str]]:
    unique = list(dict.fromkeys(terms))
    if len(unique) > MAX_TERMS:
        raise InputError(f"the formula expands to more than {MAX_TERMS} terms, which is the limit")
    return unique


def _grouping_terms(node: Node) -> tuple[Term, ...]:
    if not _expand(node):
        raise InputError("a group term needs a grouping variable after its '|'")
    mentioned = names_in(node)
    return tuple(tuple(sorted(term, key=mentioned.index)) for term in _expand(node))


def _with_explicit_intercept(terms: Terms) -> tuple[Terms, bool]:
    """Read brms's `0 + Intercept`; the second result says whether predictors are centred."""
    if "Intercept" not in terms.predictors:
        return terms, terms.intercept
    others = tuple(term for term in terms.terms if term != ("Intercept",))
    if terms.intercept or any("Intercept" in term for term in others):
        raise InputError("'Intercept' is reserved, and can only be used as 0 + Intercept")
    return Terms(True, others), False
