"""The methods behind a stored number, their declared versions, and which stored fits still hold.

No library's version counts here: what a method gives is pinned by tests/store/test_methods.py.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

from prestudy.store.fingerprints import edits
from prestudy.study.evidence import AnySpec
from prestudy.study.spec import Spec
from prestudy.toolchain.cmdstan import usable_cmdstan

Software = dict[str, Any]


class Change(NamedTuple):
    """What moved a method's numbers. Adding one with a new version raises the method's."""

    method: str
    version: int
    moves: Literal["data", "truth", "estimates", "bayes_factors"]
    words: str
    # The cells that it leaves alone keep their fits.
    touches: Callable[[Spec], bool] = lambda _: True


def _allocates_together(spec: Spec) -> bool:
    """Whether factors share a Latin square, or a unit, counting those of the units above it."""
    design = spec.design
    factors = design.factors.values()
    shared = Counter(frozenset(f.counterbalance) for f in factors if f.counterbalance)
    between = (sum(f.between in design.lineage(unit) for f in factors) for unit in design.units)
    return max([0, *shared.values(), *between]) > 1


def _has_skewed_icc(spec: Spec) -> bool:
    return any(c.icc and c.draw.name != "normal" for c in spec.design.covariates.values())


CHANGES = (
    Change(
        "simulation",
        2,
        "data",
        "factors that share a unit or its clusters are now balanced against each other",
        _allocates_together,
    ),
    Change(
        "simulation",
        2,
        "data",
        "a covariate that is not normal now has the icc that is stated",
        _has_skewed_icc,
    ),
    Change(
        "simulation",
        2,
        "truth",
        "under truth.formula, the true values are now what the fit estimates",
        lambda spec: spec.truth_formula is not None,
    ),
    Change(
        "ml",
        2,
        "estimates",
        "ml now finds maxima that it missed, flags runaway SDs, and has better intervals for "
        "estimands",
    ),
    Change("laplace", 2, "estimates", "laplace now widens intervals that were too narrow"),
    Change("stan", 2, "bayes_factors", "stan now finds large Bayes factors in another way"),
)
VERSIONS = {
    method: max((change.version for change in CHANGES if change.method == method), default=1)
    for method in ("simulation", "stan", "laplace", "ml", "simple_tests")
}
# Release 0.1.0 named its fits by digests of its code: that of models, and that of simple tests.
_FIRST_RELEASE = ("098e694012dab90aeb3b", "1460ea19d40e277d6fb9")


def engine_of(spec: AnySpec) -> str | None:
    return spec.fit.engine if spec.fit else None


def _methods(engine: str | None) -> tuple[str, ...]:
    return ("simulation", engine) if engine else ("simple_tests",)


@cache
def software(engine: str | None) -> Software:
    """What this installation's fits are named by. For a simple test there is no engine."""
    found: Software = {method: VERSIONS[method] for method in _methods(engine)}
    if edited := edits(*_methods(engine)):
        found["edits"] = edited
    if engine == "stan":
        cmdstan = usable_cmdstan()
        found["cmdstan"] = _series(cmdstan.version) if cmdstan else "missing"
    return found


def _series(version: str) -> str:
    return ".".join(version.split(".")[:2])


def is_of_first_release(stored: Software) -> bool:
    return stored.get("code") in _FIRST_RELEASE


def _in_versions(stored: Software, engine: str | None) -> Software:
    if "code" not in stored:
        return stored
    found: Software = dict.fromkeys(_methods(engine), 1)
    found["edits"] = None if is_of_first_release(stored) else stored["code"]
    return found | ({"cmdstan": _series(stored["cmdstan"])} if engine == "stan" else {})


def changes_since(stored: Software, spec: AnySpec, bayes_factors: bool = True) -> list[Change]:
    """Those that touch this cell. `bayes_factors` is whether anything is decided by them."""
    then = _in_versions(stored, engine_of(spec))
    return [
        change
        for change in CHANGES
        if change.method in _methods(engine_of(spec))
        and then.get(change.method, 0) < change.version
        and (bayes_factors or change.moves != "bayes_factors")
        and (spec.fit is None or change.touches(spec))
    ]


def objections(described: dict[str, Any], spec: AnySpec, bayes_factors: bool) -> list[str]:
    """Why this installation can neither reuse nor add to the fits under this spec.json."""
    engine = engine_of(spec)
    then, now = _in_versions(described["software"], engine), software(engine)
    found = [change.words for change in changes_since(then, spec, bayes_factors)]
    if any(then.get(method, 0) > VERSIONS[method] for method in _methods(engine)):
        found.append("a later release made them")
    if then.get("edits") != now.get("edits"):
        program = " or the Stan program" * (engine == "stan")
        found.append(f"the fitting code{program} differs by an edit")
    if then.get("cmdstan") != now.get("cmdstan"):
        found.append(f"CmdStan was {then.get('cmdstan')}, and is now {now.get('cmdstan')}")
    if (handed := described.get("handed_to")) and handed != software("stan"):
        found.append("some were handed to stan, which has changed")
    return found
