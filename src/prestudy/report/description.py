"""A study's design, analysis and effects in words and small tables, for people to check."""

import math
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from prestudy.model.distributions import Distribution
from prestudy.model.estimands import Estimand
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design, Factor
from prestudy.study.evidence import AnySpec, SimpleTest
from prestudy.study.spec import Spec

MAX_CONDITIONS = 48
# More values than this, and a numeric factor is shown at its two ends.
_FEW_VALUES = 6

_TESTS = {
    "t_between": ("a two-sample t-test", "Cohen's d"),
    "t_paired": ("a paired t-test", "Cohen's d of the differences"),
    "correlation": ("a test of Pearson's correlation", "the correlation"),
    "ab": ("an A/B test of two proportions", "the log odds ratio"),
}
SIDES = {"two_sided": "two-sided", "greater": "one-sided (greater)", "less": "one-sided (less)"}


def number(value: float | Distribution, digits: int = 6) -> str:
    """By default with all the digits that people type."""
    if isinstance(value, Distribution):
        return value.name + f"({', '.join(map(number, value.arguments))})" * bool(value.arguments)
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def mean_words(means: pd.DataFrame) -> pd.DataFrame:
    """With the digits that show their differences."""
    size, spread = np.abs(means.to_numpy()).max(), np.ptp(means.to_numpy())
    digits = 3 + int(np.log10(size / spread)) if 1e-9 * size < spread < size else 3
    return means.map(number, digits=digits)


def listed(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def design_clauses(design: Design) -> list[str]:
    """Each completes "The design has ..."."""
    clauses = []
    for name, unit in design.units.items():
        count = (
            f"a number of {name} drawn from {number(unit.n)}"
            if isinstance(unit.n, Distribution)
            else f"{unit.n:,} levels of {name}"
        )
        clauses.append(count + f" in each {unit.parent}" * bool(unit.parent))
    clauses += [
        f"the factor {name} {_factor_words(factor)}" for name, factor in design.factors.items()
    ]
    clauses += [
        f"the covariate {name}, drawn from {number(covariate.draw)} for each {covariate.per}"
        + "".join(
            f" with an ICC of {number(icc)} in {unit}"
            + " (of its normal scores, since it has no variance)" * math.isinf(covariate.draw.sd())
            for unit, icc in (covariate.icc or {}).items()
        )
        for name, covariate in design.covariates.items()
    ]
    clauses += [f"{design.repeats:,} rows for each combination"] * (design.repeats > 1)
    clauses += [f"{design.trials:,} trials in each row"] if design.trials else []
    clauses += [f"{100 * design.missing:.3g}% of rows missing at random"] * (design.missing > 0)
    if design.thinned:
        clauses.append(
            f"predictors that go together or uneven trials, for which {100 * design.thinned:.3g}% "
            "of rows were left out of the simulation alone"
        )
    if dropout := design.dropout:
        chances = dropout.cumulative.values() if dropout.by else [dropout.cumulative]
        last = " or ".join(dict.fromkeys(f"{by_time[-1]:.0%}" for by_time in chances))
        clauses.append(f"{last} of {dropout.unit} dropping out by the last {dropout.along}")
    return clauses


def _factor_words(factor: Factor) -> str:
    options = [option if isinstance(option, str) else number(option) for option in factor.options]
    shown = ", ".join(options if len(options) <= 8 else [*options[:3], "...", options[-1]])
    if factor.between:
        varied = f"between {factor.between}"
    else:
        varied = (
            f"counterbalanced over {listed(list(factor.counterbalance))}"
            if factor.counterbalance
            else "within"
        )
    shares = f", allocated {':'.join(map(str, factor.allocation))}" if factor.allocation else ""
    return f"({shown}; {varied}{shares}{f', {factor.coding} coding' if factor.coding else ''})"


def analysis_words(spec: AnySpec) -> str:
    if spec.fit is None:
        return _test_words(spec.test)
    family = spec.fitted.family
    link = f" ({spec.model.link} link)" if spec.model.link else ""
    model = f"the {family.name} model{link} {spec.model.formula}"
    if not spec.fit.is_bayesian:
        ways = {
            (True, True): "by REML, with t intervals on Satterthwaite's degrees of freedom",
            (True, False): "by least squares, with t intervals",
            (False, True): "by maximum likelihood (Laplace approximation), with Wald intervals",
            (False, False): "by maximum likelihood, with Wald intervals",
        }
        way = ways[family.is_normal, bool(spec.fitted.formula.groups)]
        # Here it differs from the expected information, which `glm` and `glmer` would use.
        curvature = "" if family.fast_path else ", using the observed information"
        return f"{model}, fitted {way}{curvature}"
    stated = [f"{number(prior)} for {key}" for key, prior in spec.model.priors.items()]
    priors = (
        f"the priors {listed(stated)}, and otherwise brms's defaults"
        if stated
        else "brms's default priors"
    )
    how = spec.fit.traits.method
    return f"{model}, with {priors}; posteriors came from {how}, and intervals are central"


def _test_words(test: SimpleTest) -> str:
    name, effect = _TESTS[test.type]
    return f"{name}, {SIDES[test.alternative]}, with the prior {number(test.prior)} on {effect}"


def conditions(spec: Spec) -> pd.DataFrame:
    """For each combination of the factors: its rows and units in replication 1, and its mean.

    The first `MAX_CONDITIONS` combinations, indexed by their levels.
    """
    rows = build_rows(spec.design, Streams(spec.seed, 1)).frame
    options = {
        name: factor.options
        if factor.levels or len(factor.options) <= _FEW_VALUES
        else factor.options[:: len(factor.options) - 1]
        for name, factor in spec.design.factors.items()
    }
    estimand, truth = Estimand("", spec.generating, spec.design.reference()), spec.typical_truth
    found = []
    for values, _ in zip(product(*options.values()), range(MAX_CONDITIONS), strict=False):
        setting: dict[str, Any] = dict(zip(options, values, strict=True))
        in_condition = (
            rows[np.logical_and.reduce([rows[n] == v for n, v in setting.items()])]
            if setting
            else rows
        )
        counts = {"rows": len(in_condition)} | {
            f"of {unit}": in_condition[unit].nunique() for unit in spec.design.units
        }
        label = ", ".join(
            f"{n} = {v if isinstance(v, str) else number(v)}" for n, v in setting.items()
        )
        found.append(
            {"condition": label or "all", **counts, "mean": estimand.mean_at(setting, truth)}
        )
    return pd.DataFrame(found).set_index("condition")
