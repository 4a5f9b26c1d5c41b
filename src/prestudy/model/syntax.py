"""One parser for formulas, arithmetic, distributions and estimands. It builds a tree, never code.

The grammar is R's, loosest operator first: `~`, `|` and `||`, `+` and `-`, `*` and `/`, `:`,
a sign, `^`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from prestudy.errors import InputError

MAX_LENGTH = 2000
MAX_DEPTH = 100
_TOO_DEEP = f"has more than {MAX_DEPTH} terms or levels of brackets"


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Name:
    text: str


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple["Node", ...]
    # `name=value` arguments. A value stays text, since it may be a level such as `010`.
    settings: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Negation:
    operand: "Node"


@dataclass(frozen=True)
class Operation:
    operator: str
    left: "Node"
    right: "Node"


Node = Number | Name | Call | Negation | Operation

_PRECEDENCE = {"~": 1, "|": 2, "||": 2, "+": 3, "-": 3, "*": 4, "/": 4, ":": 5, "^": 7}
_SIGN_PRECEDENCE = 6
_BARE_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_NAME = rf"`[^`]+`|{_BARE_NAME}"
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_OPERATOR = r"\|\||[~|+\-*/:^]"
_SETTING_VALUE = r"""`[^`]*`|"[^"]*"|'[^']*'|[^,()]*[^,()\s]"""


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise InputError(f"is {len(text):,} characters long; the limit is {MAX_LENGTH:,}")
    parser = _Parser(text)
    tree = parser.expression(0, depth=0)
    if parser.take(r"\Z") is None:
        raise parser.error("an operator")
    # A sum that starts with a bracket lies deeper than the parser could see at the time.
    _check_depth(tree, 0)
    return tree


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in reading order."""
    yield node
    for child in _children(node):
        yield from walk(child)


def names_in(node: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.text for part in walk(node) if isinstance(part, Name)))


def rename(text: str, new_name: Callable[[str], str]) -> str:
    """The text with its names replaced, but not those of functions, nor anything in a setting."""

    def replaced(found: re.Match[str]) -> str:
        if not (name := found["name"]):
            return found[0]
        new = new_name(name.strip("`"))
        return f"`{new}`" if name.startswith("`") else quote(new)

    kept = rf"{_NUMBER}|(?:{_NAME})\s*(?:\(|==?\s*(?:{_SETTING_VALUE}))"
    return re.sub(rf"{kept}|(?P<name>{_NAME})", replaced, text)


def quote(name: str) -> str:
    """The name as it must be typed in a formula or an expression."""
    return name if re.fullmatch(_BARE_NAME, name) else f"`{name}`"


def _children(node: Node) -> tuple[Node, ...]:
    match node:
        case Call(arguments=arguments):
            return arguments
        case Negation(operand):
            return (operand,)
        case Operation(_, left, right):
            return left, right
    return ()


def _check_depth(node: Node, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    for child in _children(node):
        _check_depth(child, depth + 1)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    def take(self, pattern: str) -> str | None:
        found = re.compile(rf"\s*({pattern})").match(self.text, self.position)
        if found is None:
            return None
        self.position = found.end()
        return found[1]

    def expect(self, pattern: str, description: str) -> str:
        found = self.take(pattern)
        if found is None:
            raise self.error(description)
        return found

    def error(self, expected: str) -> InputError:
        rest = self.text[self.position :].strip()
        where = f"at '{rest[:20]}'" if rest else "at its end"
        return InputError(f"cannot read '{self.text}': expected {expected} {where}")

    def expression(self, tighter_than: int, depth: int) -> Node:
        left = self.operand(depth)
        while True:
            start = self.position
            operator = self.take(_OPERATOR)
            if operator is None or _PRECEDENCE[operator] <= tighter_than:
                self.position = start
                return left
            depth += 1
            binding = _SIGN_PRECEDENCE if operator == "^" else _PRECEDENCE[operator]
            left = Operation(operator, left, self.expression(binding, depth))

    def operand(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise InputError(_TOO_DEEP)
        if sign := self.take("[+-]"):
            operand = self.expression(_SIGN_PRECEDENCE, depth + 1)
            return Negation(operand) if sign == "-" else operand
        if self.take(r"\("):
            inner = self.expression(0, depth + 1)
            self.expect(r"\)", "')'")
            return inner
        if number := self.take(_NUMBER):
            return Number(float(number))
        name = self.expect(_NAME, "a name, a number or '('").strip("`")
        return self.call(name, depth + 1) if self.take(r"\(") else Name(name)

    def call(self, function: str, depth: int) -> Call:
        arguments: list[Node] = []
        settings: list[tuple[str, str]] = []
        while not self.take(r"\)"):
            if arguments or settings:
                self.expect(",", "',' or ')'")
            if name := self.take(rf"(?:{_NAME})(?=\s*=)"):
                self.expect("==?", "'='")
                value = self.expect(_SETTING_VALUE, "a value")
                quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "`'\""
                settings.append((name.strip("`"), value[1:-1] if quoted else value))
            else:
                arguments.append(self.expression(0, depth))
        return Call(function, tuple(arguments), tuple(settings))
