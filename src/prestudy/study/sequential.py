"""From a Bayes factor design's sections to one cell's specs and monitoring."""

from collections.abc import Iterator, Mapping
from typing import Any

from prestudy.errors import at_key, require, require_known
from prestudy.model.hypotheses import log_prior_share
from prestudy.study.evidence import ModelTest, TestSpec
from prestudy.study.fields import Axes, validate
from prestudy.study.plans import Monitoring
from prestudy.study.resolve import Resolved, check_bayes_factor, resolve_cell
from prestudy.study.schema import MODEL_KEYS, SequentialFile, SimpleTestFile

TYPES = ("t_between", "t_paired", "correlation", "ab", "model")
_COUNTS = {"t_paired": "of pairs", "correlation": "of pairs"}


def resolve_looks(data: Mapping[str, Any], axes: Axes) -> Iterator[tuple[int | None, Resolved]]:
    """A simple test has one spec for all its looks. A model has one for each, given with its n."""
    require(isinstance(data["test"], dict), "must be a mapping of keys to values", "test")
    require(
        data["test"].get("type") is not None, f"is required: {', '.join(TYPES)}", "test", "type"
    )
    require_known("type", str(data["test"]["type"]), TYPES, "test", "type")
    if data["test"]["type"] == "model":
        yield from _model_looks(data, axes)
        return
    for key in MODEL_KEYS:
        require(data.get(key) is None, "is for a model; a simple test needs none", key)
    file = validate(SimpleTestFile, {k: v for k, v in data.items() if k not in MODEL_KEYS}, axes)
    test, looks = file.test, file.looks.sizes
    require(file.looks.unit is None, "is for a test of type model", "looks", "unit")
    require(looks[0] >= test.fewest, f"{test.type} needs an n of at least {test.fewest}", "looks")
    counts = _COUNTS.get(test.type, "in each group")
    monitoring = _monitoring(file, test.alternative, counts=counts, null_effect=test.null_effect)
    yield None, Resolved(TestSpec(seed=file.seed, test=test, looks=looks), {}, None, monitoring)


def _model_looks(data: Mapping[str, Any], axes: Axes) -> Iterator[tuple[int, Resolved]]:
    of_looks = {key: data.get(key) for key in ("test", "looks", "plans")}
    with at_key("test"):
        test = validate(ModelTest, of_looks.pop("test"), axes)
    file = validate(SequentialFile, of_looks, axes)
    unit = file.looks.unit
    rest = {key: v for key, v in data.items() if key not in (*of_looks, "test")}
    design = rest.get("design")
    units = design.get("units") if isinstance(design, dict) else None
    require(isinstance(units, dict), "is required", "design", "units")
    assert isinstance(design, dict) and isinstance(units, dict)
    require(
        unit is not None,
        f"is required: the unit that grows, of {', '.join(units)}",
        "looks",
        "unit",
    )
    require_known("unit", str(unit), units, "looks", "unit")
    stated = units[unit] if isinstance(units[unit], dict) else {}
    require(
        stated.get("in") is None,
        "cannot be a nested unit; add its parents instead",
        "looks",
        "unit",
    )

    for n in file.looks.sizes:
        sized = design | {"units": units | {unit: stated | {"n": n}}}
        resolved = resolve_cell(rest | {"design": sized}, axes)
        with at_key("test", "parameter"):
            parameter, prior = check_bayes_factor(test.parameter, resolved.spec)
        monitoring = _monitoring(
            file,
            test.alternative,
            counts=f"of {unit}",
            parameter=parameter,
            log_prior_share=log_prior_share(prior, test.alternative),
        )
        require(
            monitoring.log_prior_share > -200,
            "the prior has nearly no mass there",
            "test",
            "alternative",
        )
        yield n, resolved._replace(monitoring=monitoring)


def _monitoring(file: SequentialFile, alternative: Any, **details: Any) -> Monitoring:
    for name, plan in file.plans.items():
        with at_key("plans", name):
            plan.check_looks(file.looks.sizes)
    return Monitoring(looks=file.looks.sizes, plans=file.plans, alternative=alternative, **details)
