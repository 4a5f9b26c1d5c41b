"""`prestudy fit`."""

import json
import math
import shlex
from argparse import Namespace
from typing import Any

from prestudy import api
from prestudy.cli.arguments import assignments, comma_separated
from prestudy.cli.printing import print_table, tell, to_precision
from prestudy.errors import at_key
from prestudy.families.table import family_words
from prestudy.model.estimands import uses_mean
from prestudy.pilot.fit import PilotFit
from prestudy.study.fields import read_number
from prestudy.words import counted

_SUMMARY = ("estimate", "se", "lower", "upper")
_MORE = {"df": ".1f", "p": ".2g", "rhat": ".2f", "ess_tail": ".0f"}
_MOST_LEVELS = 20


def execute(options: Namespace) -> None:
    with at_key("effect"):
        effects = {
            name: [read_number(item, None) for item in items]
            for name, items in _lists("--effect", options.effect).items()
        }
    codings: Any = assignments("--coding", options.coding)
    fitted = api.fit(
        options.data,
        options.formula,
        options.family,
        link=options.link,
        priors=assignments("--prior", options.prior),
        levels=_lists("--levels", options.levels),
        coding=codings,
        estimands=assignments("--estimand", options.estimand),
        engine=options.engine,
        settings=_given(options, "chains", "draws", "warmup", "adapt_delta"),
        seed=options.seed,
        figures=options.figures,
        write_study=options.write_study,
        effect=effects,
        vary=options.vary,
        **_given(options, "decimal", "sheet", "encoding"),
    )
    if options.json:
        print(json.dumps(fitted.as_json(), indent=1))
        return
    _print_fit(fitted)
    if options.figures:
        tell(f"\nFigures are in {options.figures}")
    if options.write_study:
        tell(f"\nRead the study, then: prestudy run {shlex.quote(str(options.write_study))}")


def _lists(option: str, given: list[str]) -> dict[str, list[str]]:
    return {name: comma_separated(text) for name, text in assignments(option, given).items()}


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _print_fit(fitted: PilotFit) -> None:
    layout = fitted.problem.layout
    sizes = [f"{counted(len(g.levels), 'level')} of {g.name}" for g in layout.matrices.groupings]
    print(f"{fitted.formula}  ({family_words(layout.model.family)})")
    print(", ".join([counted(len(fitted.data), "row"), *sizes]))
    for note in fitted.notes:
        print(note)
    print()
    table = fitted.parameters
    more = {
        name: form for name, form in _MORE.items() if name in table and table[name].notna().any()
    }
    rows = [
        [
            name,
            *_summary(row),
            *(
                "" if math.isnan(row[column]) else f"{row[column]:{form}}"
                for column, form in more.items()
            ),
            fitted.priors.get(name, ""),
        ]
        for name, row in table.iterrows()
    ]
    print_table(
        ["", "estimate", "se", "2.5%", "97.5%", *more, "prior" * fitted.is_bayesian], rows, left=1
    )
    if fitted.fit.log_likelihood is not None:
        print(f"Log-likelihood {fitted.fit.log_likelihood:.2f}")
    if fitted.fit.singular:
        print("The fit is singular: an SD is 0, or the effects are perfectly correlated.")
    if fitted.fit.engine != fitted.engine:
        print("The approximation could not vouch for this fit, so stan made it.")
    if any(uses_mean(e.text) for e in fitted.problem.estimands.values()) and sizes:
        print("mean() is for a typical unit, one whose group effects are 0.")
    _print_group_effects(fitted)
    if fitted.status == "flagged":
        advice = " Try more --draws or firmer priors." * fitted.is_bayesian
        print(f"\nDo not rely on this fit: {fitted.fit.reason}.{advice}")


def _print_group_effects(fitted: PilotFit) -> None:
    for grouping in fitted.problem.layout.matrices.groupings:
        if len(grouping.levels) > _MOST_LEVELS:
            print(f"\nThe effects of each {grouping.name} are in --json and --figures.")
            continue
        own = fitted.group_effects[fitted.group_effects["group"] == grouping.name]
        rows = [
            [
                row["level"],
                row["term"],
                *_summary(row),
                to_precision(row["total_estimate"], row["se"]),
            ]
            for _, row in own.iterrows()
        ]
        print()
        header = [grouping.name, "", "deviation", "se", "2.5%", "97.5%", "with fixed effect"]
        print_table(header, rows, left=2)


def _summary(row: Any) -> list[str]:
    if math.isnan(row["se"]):
        return ["" if math.isnan(row["estimate"]) else f"{row['estimate']:.4g}", "", "", ""]
    return [
        to_precision(row[column], min(row["se"], row["upper"] - row["lower"]))
        for column in _SUMMARY
    ]
