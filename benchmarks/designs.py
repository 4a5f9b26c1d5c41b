"""One study for each family, shape and size. No engine was tuned on them."""

import json
import tempfile
from pathlib import Path

from peers import cell_spec

FAMILIES = {
    "gaussian": {"Intercept": 0.5, "sigma": 1},
    "lognormal": {"Intercept": 1, "sigma": 0.7},
    "bernoulli": {"Intercept": -0.17},
    "binomial": {"Intercept": -0.17},
    "poisson": {"Intercept": 1.1},
    "negbinomial": {"Intercept": 1.1, "shape": 3},
    "cumulative": {"Intercept[1]": -1.2, "Intercept[2]": 0.1, "Intercept[3]": 1.3},
}
# The usual number of each unit, and the rows for each combination. The size scales the first unit.
SHAPES = {
    "none": ({"person": 240}, 1),
    "one factor": ({"person": 80}, 6),
    "nested": ({"site": 24, "person": 7}, 3),
    "crossed": ({"person": 40, "item": 14}, 1),
}
SIZES = {"small": 0.25, "usual": 1, "ten times": 10}
SD = 0.6


def _counts(shape, size):
    counts = SHAPES[shape][0]
    first = next(iter(counts))
    return counts | {first: round(counts[first] * SIZES[size])}


def _groups(shape):
    return [] if shape == "none" else list(SHAPES[shape][0])


def study(family, shape, size):
    units, groups = {name: {"n": n} for name, n in _counts(shape, size).items()}, _groups(shape)
    if shape == "nested":
        units["person"]["in"] = "site"
    design = {
        "units": units,
        "factors": {"x": {"levels": ["a", "b"], "between": "person"}},
        "covariates": {"z": {"draw": "normal(0, 1)", "per": "row"}},
        "repeats": SHAPES[shape][1],
        **({"trials": 8} if family == "binomial" else {}),
    }
    response = "y | trials(trials)" if family == "binomial" else "y"
    formula = f"{response} ~ x + z" + "".join(f" + (1 | {name})" for name in groups)
    priors = {"Intercept": "normal(0, 2)", "b": "normal(0, 1)"}
    priors |= {"sd": "exponential(1)"} if groups else {}
    sds = {f"sd_{name}__Intercept": SD for name in groups}
    return {
        "design": design,
        "model": {"formula": formula, "family": family, "priors": priors},
        "truth": FAMILIES[family] | {"xb": 0.3, "z": 0.2} | sds,
        "goals": {"power": {"parameter": "xb", "above": 0}},
    }


def spec(family, shape, size, engine):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.yaml")
        path.write_text(json.dumps(study(family, shape, size)))
        return cell_spec(path, f"fit.engine={engine}")


def for_mcpower(family, shape, size):
    """The same design in MCPower's terms, or None if it has no such family."""
    normal = "ols" if shape == "none" else "lme"
    families = {"gaussian": normal, "lognormal": normal, "bernoulli": "logit", "poisson": "poisson"}
    if family not in families:
        return None
    noise = {"gaussian": 1, "lognormal": 0.49, "bernoulli": 3.29}.get(family)
    spread = {"ICC": max(SD**2 / (SD**2 + noise), 0.1)} if noise else {"tau_squared": SD**2}
    counts, rows = _counts(shape, size), SHAPES[shape][1]
    for count in counts.values():
        rows *= count
    clusters = {name: spread | {"n_clusters": counts[name]} for name in _groups(shape)}
    terms = list(clusters)
    if shape == "nested":
        terms = ["site/person"]
        clusters["site:person"] = spread | {"n_per_parent": clusters.pop("person")["n_clusters"]}
    formula = "y ~ x + z" + "".join(f" + (1 | {term})" for term in terms)
    described = {"formula": formula, "family": families[family], "effects": "x=0.3, z=0.2"}
    return described | {"clusters": clusters, "rows": rows}
