"""Simulates the data sets that `make_general.R` fits, into the folder given; see that script."""

import json
import sys
from pathlib import Path

from prestudy.model.model import lay_out
from prestudy.simulation.response import simulate
from prestudy.study.fields import validate
from prestudy.study.spec import Spec

DESIGN = {
    "units": {"site": {"n": 8}, "person": {"n": "poisson(4)", "in": "site"}, "item": {"n": 5}},
    "factors": {
        "arm": {"levels": ["a", "b"], "between": "person"},
        "time": {"values": [0, 1]},
    },
    "covariates": {"x": {"draw": "normal(0.5, 1)", "per": "row"}},
    "missing": 0.1,
}
INTERCEPT, SLOPES = "+ (1 | person)", "+ (1 + time | person)"
CROSSED, NESTED = "+ (1 | person) + (1 | item)", "+ (1 | site) + (1 | person)"
# By class or by name.
USUAL = {"Intercept": 0.2, "b": 0.3, "x": -0.4, "sd": 0.6, "cor": 0.3, "sigma": 0.8}
THRESHOLDS = {"Intercept[1]": -0.9, "Intercept[2]": 0.1, "Intercept[3]": 1.2}
HUNDREDS = {"Intercept": 600, "b": 25, "x": -30, "sd": 70, "sigma": 90}
CASES = (
    ("student", "", {"nu": 3}),
    ("student", "", {"nu": 8}),
    ("student", INTERCEPT, {"nu": 4}),
    ("student", INTERCEPT, {"nu": 10}),
    ("student", SLOPES, {"nu": 5}),
    ("student", CROSSED, {"nu": 3}),
    ("student", NESTED, {"nu": 6}),
    ("student", CROSSED, HUNDREDS | {"nu": 4}),
    ("bernoulli", "", {}),
    ("bernoulli", INTERCEPT, {"Intercept": -1}),
    ("bernoulli", CROSSED, {}),
    ("binomial", "", {}),
    ("binomial", SLOPES, {}),
    ("binomial", NESTED, {"Intercept": 1}),
    ("cumulative", "", THRESHOLDS),
    ("cumulative", INTERCEPT, THRESHOLDS),
    ("cumulative", CROSSED, THRESHOLDS),
)


def make_spec(seed, family, group_terms, values):
    has_trials = family == "binomial"
    model = {
        "formula": f"y{' | trials(trials)' * has_trials} ~ arm * time + x {group_terms}",
        "family": family,
        "link": None if family == "student" else "probit",
    }
    design = DESIGN | {"trials": 6 if has_trials else None}
    draft = {"seed": seed, "design": design, "model": model, "fit": {"engine": "ml"}}
    spec, values = validate(Spec, draft | {"truth": values}, {}), USUAL | values
    kinds = lay_out(spec.fitted, spec.design.example_row()).parameters
    truth = {name: values.get(name, values.get(kind)) for name, kind in kinds.items()}
    return validate(Spec, draft | {"truth": truth}, {})


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for seed, case in enumerate(CASES, 1):
        spec = make_spec(seed, *case)
        simulate(spec, 1).data.to_csv(folder / f"{seed:02}.csv", index=False)
        text = json.dumps(spec.model_dump(mode="json", exclude_defaults=True))
        (folder / f"{seed:02}.json").write_text(text + "\n")
