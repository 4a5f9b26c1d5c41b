"""Call a part of the core once, which compiles it or loads it from the cache."""

import numpy as np

from prestudy.engines.kernels import kernel_address
from prestudy.engines.laplace.engine import fit_with_laplace
from prestudy.engines.ml.engine import fit_with_ml
from prestudy.engines.record import Problem
from prestudy.families.table import FAMILIES, VARIANTS
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.model.priors import resolve_priors
from prestudy.toolchain.kernels import kernel_name


def warm_up(part: str) -> None:
    if part == "posterior":
        fit_with_laplace(_example("poisson"), seed=1)
    elif part in ("reml", "laplace_deviance"):
        fit_with_ml([_example("gaussian" if part == "reml" else "poisson")], seeds=[1])
    else:
        kernel_address(next(family for family in VARIANTS if kernel_name(family) == part))


def _example(family: str) -> Problem:
    group = np.arange(120) // 6
    response = 5.0 + group % 5 + np.arange(120) % 4
    layout = lay_out(Model(parse_formula("y ~ (1 | g)"), FAMILIES[family]), {"g": group})
    return Problem(layout, response, resolve_priors(layout, response), keep_effects=True)
