"""Digests of the code behind each stage, so that an edit reruns that stage and no earlier one.

A release's fitting code counts by its declared versions alone. released.json, which
`make methods` writes, has that code's digests, so that anything else is known as an edit.
"""

import ast
import io
import re
import tokenize
from functools import cache
from pathlib import Path

from prestudy.files import digest, read_json
from prestudy.resources import PACKAGE, ROOT

RELEASED = PACKAGE / "store" / "released.json"
# The code that serves one engine alone, or the two Bayesian ones. All else counts for each.
_OF_ENGINE = {
    "stan": ("engines/stan/*.py",),
    "laplace": ("engines/laplace/*.py", "numerics/quadrature.py", "numerics/weights.py"),
    "ml": (
        "engines/ml/*.py",
        "numerics/criterion.py",
        "numerics/optimizer.py",
        "inference/wald.py",
        "store/covariance.py",
    ),
}
_BAYESIAN = (
    "engines/posterior.py",
    "inference/posterior.py",
    "inference/savage_dickey.py",
    "numerics/sketch.py",
)
_FITTING = (
    "numerics/*.py",
    "engines/**/*.py",
    "inference/*.py",
    "study/engines.py",
    "store/covariance.py",
    "store/estimates.py",
    "runner/replicate.py",
)
_SIMULATION = (
    "arrays.py",
    "families/*.py",
    "model/*.py",
    "study/design.py",
    "study/spec.py",
    "study/truth.py",
    "simulation/*.py",
)
_SIMPLE_TESTS = (
    "arrays.py",
    "model/arithmetic.py",
    "model/distributions.py",
    "model/hypotheses.py",
    "inference/bayes/*.py",
    "study/evidence.py",
    "simulation/streams.py",
)
# These refuse input, print or compile, and so decide no stored number.
_NOT_FITTING = (
    "model/effect_sizes.py",
    "simulation/check.py",
    "simulation/loading.py",
    "simulation/size.py",
    "engines/costs.py",
    "engines/setup.py",
    "engines/warm_up.py",
)


def sources(method: str) -> dict[str, Path]:
    """By their names in the repository."""
    if method in _OF_ENGINE:
        others = [p for engine in _OF_ENGINE.keys() - {method} for p in _OF_ENGINE[engine]]
        files = _files(*_FITTING) - _files(*others, *(_BAYESIAN if method == "ml" else ()))
    else:
        files = _files(*{"simulation": _SIMULATION, "simple_tests": _SIMPLE_TESTS}[method])
    kept = files - _files(*_NOT_FITTING)
    named = {f"src/prestudy/{file.relative_to(PACKAGE).as_posix()}": file for file in kept}
    if method == "stan":
        named |= {f.relative_to(ROOT).as_posix(): f for f in (ROOT / "stan").rglob("*.stan")}
    return dict(sorted(named.items()))


def edits(*methods: str) -> str | None:
    """A digest of the files whose statements are not the release's."""
    released, edited = read_json(RELEASED), {}
    for name, file in (source for method in methods for source in sources(method).items()):
        text, statements = released.get(name, ("", ""))
        # Parsing is slow, so it is kept for the files that differ at all.
        if text_digest(file) != text and (found := statements_digest(file)) != statements:
            edited[name] = found
    return digest(edited) if edited else None


def table_code() -> str:
    stored = ("store/tables.py", "store/provenance.py", "study/plans.py", "study/goals.py")
    return _code_digest("planning/*.py", *stored)


def figure_code() -> str:
    return _code_digest("report/**/*.py", "report/templates/*", "store/results.py")


@cache
def _files(*patterns: str) -> frozenset[Path]:
    found = [list(PACKAGE.glob(pattern)) for pattern in patterns]
    # A file that has moved must not quietly stop counting.
    assert all(found), patterns
    return frozenset(file for files in found for file in files)


def _code_digest(*patterns: str) -> str:
    return digest([text_digest(file) for file in sorted(_files(*patterns), key=Path.as_posix)])


def text_digest(file: Path) -> str:
    return digest(file.read_text("utf-8"))


def statements_digest(file: Path) -> str:
    """Without comments, docstrings and blank lines. Of text, since each Python has its own tree."""
    text = file.read_text("utf-8")
    if file.suffix == ".py":
        lines = _python_statements(text)
    else:
        lines = re.sub(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', r"\1", text, flags=re.S).split("\n")
    return digest([line.rstrip() for line in lines if line.strip()])


def _python_statements(text: str) -> list[str]:
    lines = text.split("\n")
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return lines
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            lines[token.start[0] - 1] = token.line[: token.start[1]]
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            first, last = node.lineno - 1, node.end_lineno or node.lineno
            before = lines[first].encode()[: node.col_offset]
            if not (before.strip() or lines[last - 1].encode()[node.end_col_offset :].strip()):
                lines[first:last] = [""] * (last - first)
    return lines
