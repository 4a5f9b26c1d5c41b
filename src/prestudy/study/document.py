"""A study file as nested text, which remembers the line of every key.

YAML's own guesses at types are not wanted: `no` and `010` are levels, and numbers are arithmetic.
"""

import re
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
import yaml

from prestudy.errors import InputError, Key
from prestudy.model.formula import parse_formula
from prestudy.model.matrices import Coding, Matrices, build_matrices
from prestudy.model.spelling import own_spelling

MAX_BYTES = 250_000
MAX_VALUES = 50_000
MAX_NESTING = 20

_NULLS = ("", "~", "null", "Null", "NULL")
# Below these, the rest of a dotted key is one name, which may hold dots itself.
_NAMED_SECTIONS = (("truth",), ("model", "priors"), ("estimands",))


@dataclass(frozen=True)
class Document:
    data: Any
    # "file:line" by key.
    places: dict[Key, str]

    def locate(self, error: InputError) -> InputError:
        """The error with the place of its key, or of the nearest key above that exists."""
        if error.place:
            return error
        known = (error.key[:length] for length in range(len(error.key), -1, -1))
        place = next(self.places[key] for key in known if key in self.places)
        return InputError(error.problem, error.key, place)

    def part(self, key: Key) -> "Document":
        data = self.data
        for step in key:
            data = data[step]
        inside = {
            at[len(key) :]: place for at, place in self.places.items() if at[: len(key)] == key
        }
        return Document(data, inside)

    def key_of(self, dotted: str) -> Key:
        """The key that a change sets. A parameter that is there in another spelling is that one."""
        key = _split(dotted)
        if key[:-1] not in (("truth",), ("model", "priors")):
            return key
        stated, name = _mapping_at(self.data, *key[:-1]), str(key[-1])
        if name in stated:
            return key
        formula = stated.get("formula") if key[0] == "truth" else None
        # Between two changes a study need not be valid, and its faults are reported later.
        with suppress(InputError):
            matrices = _named_columns(self.data, formula)
            spelled = own_spelling(name, matrices)
            name = next((old for old in stated if own_spelling(old, matrices) == spelled), name)
        return (*key[:-1], name)

    def changed(self, dotted: str, value: "Document") -> "Document":
        """A copy with the dotted key set to the value, or deleted if that is null."""
        key, place = self.key_of(dotted), value.places[()]
        data = parent = deepcopy(self.data)
        places = {at: old for at, old in self.places.items() if at[: len(key)] != key}
        for depth, step in enumerate(key[:-1], start=1):
            if parent.get(step) is None:
                parent[step], places[key[:depth]] = {}, place
            parent = parent[step]
            if not isinstance(parent, dict):
                raise InputError("has no keys below it; set it whole", key[:depth], place)
        if value.data is not None:
            parent[key[-1]] = deepcopy(value.data)
        elif key[-1] in parent:
            del parent[key[-1]]
        else:
            raise InputError("cannot be deleted, since the study does not have it", key, place)
        return Document(data, places | {(*key, *at): new for at, new in value.places.items()})


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", place=str(path)) from error
    if len(content) > MAX_BYTES:
        raise InputError(f"a study file may have at most {MAX_BYTES:,} bytes", place=str(path))
    document = parse_document(content, str(path))
    if not isinstance(document.data, dict):
        raise InputError(
            "a study file is YAML, with keys such as design and model", (), f"{path}:1"
        )
    return document


def parse_document(content: str | bytes, source: str, numbered: bool = True) -> Document:
    reader = _Reader(source, numbered)
    try:
        root = yaml.compose(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_explain(error), place=reader.place(error.problem_mark)) from error
    except yaml.YAMLError as error:
        raise InputError("is not plain text in UTF-8; save it as that", place=source) from error
    except RecursionError as error:
        raise InputError(f"is nested more than {MAX_NESTING} deep", place=source) from error
    reader.places[()] = reader.place(root and root.start_mark)
    return Document(root and reader.read(root, ()), reader.places)


def parse_change(assignment: str) -> tuple[str, Document]:
    """`KEY=VALUE`, where the value is YAML."""
    dotted, equals, value = assignment.partition("=")
    if not (equals and dotted.strip() and value.strip()):
        raise InputError("needs the form KEY=VALUE, as in reps=1000", place=f"--set {assignment}")
    return dotted.strip(), parse_document(value, f"--set {assignment}", numbered=False)


def _split(dotted: str) -> Key:
    steps = tuple(dotted.split("."))
    for section in _NAMED_SECTIONS:
        if steps[: len(section)] == section and len(steps) > len(section):
            return (*section, ".".join(steps[len(section) :]))
    return steps


def _mapping_at(data: Any, *key: str | int) -> dict[str, Any]:
    for step in key:
        data = data.get(step) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _named_columns(data: Any, formula: Any) -> Matrices:
    """Of this formula or else the model's. Their names need only the factors' levels and coding."""
    parsed = parse_formula(str(formula or _mapping_at(data, "model").get("formula")))
    row: dict[str, Any] = {name: np.ones(1) for name in parsed.inputs}
    codings = {}
    for name in parsed.predictors:
        factor = _mapping_at(data, "design", "factors", name)
        if isinstance(factor.get("levels"), list) and factor["levels"]:
            levels = list(dict.fromkeys(map(str, factor["levels"])))
            row[name] = pd.Categorical(levels[:1], categories=levels)
        if factor.get("coding") in get_args(Coding):
            codings[name] = factor["coding"]
    return build_matrices(replace(parsed, offsets=()), row, codings)


def _explain(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or ""
    if "'\\t'" in problem:
        return "YAML takes spaces here, not a tab"
    if "'`'" in problem or "got '['" in problem:
        return 'put this name or value in double quotes, as in "Intercept[1]" or "`a:b` / 2"'
    began = error.context_mark and f" ({error.context}, from line {error.context_mark.line + 1})"
    return f"not valid YAML: {problem}{began or ''}"


class _Reader:
    def __init__(self, source: str, numbered: bool) -> None:
        self.source = source
        self.numbered = numbered
        self.places: dict[Key, str] = {}

    def place(self, mark: Any) -> str:
        return f"{self.source}:{mark.line + 1}" if self.numbered and mark else self.source

    def refuse(self, problem: str, key: Key, node: yaml.Node) -> InputError:
        return InputError(problem, key, self.place(node.start_mark))

    def read(self, node: yaml.Node, key: Key) -> Any:
        # Aliases can make a small file unfold without end.
        if len(key) > MAX_NESTING or len(self.places) > MAX_VALUES:
            problem = f"has more than {MAX_VALUES:,} values or {MAX_NESTING} levels of nesting"
            raise self.refuse(problem, (), node)
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else node.value
        assert isinstance(node, yaml.CollectionNode)
        if isinstance(node, yaml.MappingNode):
            self.check_commas(node, [part for pair in node.value for part in pair], key)
            return self.read_mapping(node, key)
        self.check_commas(node, node.value, key)
        self.places |= {
            (*key, at): self.place(item.start_mark) for at, item in enumerate(node.value)
        }
        return [self.read(item, (*key, at)) for at, item in enumerate(node.value)]

    def read_mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise self.refuse("a key must be plain text", key, name)
            child = (*key, name.value)
            if name.value in mapping:
                raise self.refuse(f"is repeated; it is also at {self.places[child]}", child, name)
            self.places[child] = self.place(name.start_mark)
            mapping[name.value] = self.read(value, child)
        return mapping

    def check_commas(self, node: yaml.CollectionNode, parts: list[yaml.Node], key: Key) -> None:
        """Inside brackets or braces a comma ends a value, which users do not always mean."""
        if not node.flow_style:
            return
        plain = [p for p in parts if isinstance(p, yaml.ScalarNode) and p.style is None and p.value]
        for at, part in enumerate(plain):
            whole = part.value
            for following in plain[at + 1 : at + 6]:
                if whole.count("(") > whole.count(")"):
                    whole += f", {following.value}"
            if whole != part.value:
                problem = f'inside brackets or braces a comma splits a value; write "{whole}"'
                raise self.refuse(problem, key, part)
        if isinstance(node, yaml.SequenceNode):
            gaps = [(a, b, b.start_mark.index - a.end_mark.index) for a, b in pairwise(plain)]
            for first, second, gap in gaps:
                joined = f"{first.value},{second.value}"
                spaced = any(other > 1 for *_, other in gaps)
                odd = spaced or re.fullmatch(r"0\d+", second.value)
                if gap == 1 and odd and re.fullmatch(r"-?\d+,\d+", joined):
                    problem = (
                        f"is {joined} one number or two? Write decimals with a point, thousands "
                        "without a mark, and a space after each comma"
                    )
                    raise self.refuse(problem, key, first)
