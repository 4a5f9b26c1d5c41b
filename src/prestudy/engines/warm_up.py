"""Call each of the core's entry points once, which compiles it or loads it from the cache."""

import numpy as np

from prestudy.engines.laplace.engine import fit_with_laplace
from prestudy.engines.ml.engine import fit_with_ml
from prestudy.engines.record import Problem
from prestudy.families.table import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.model.priors import resolve_priors


def warm_up() -> None:
    group = np.arange(120) // 6
    response = 5.0 + group % 5 + np.arange(120) % 4
    for family in ("gaussian", "poisson"):
        layout = lay_out(Model(parse_formula("y ~ (1 | g)"), FAMILIES[family]), {"g": group})
        priors = resolve_priors(layout, response)
        fit_with_ml([Problem(layout, response, priors, keep_effects=True)], seeds=[1])
    fit_with_laplace(Problem(layout, response, priors), seed=1)
