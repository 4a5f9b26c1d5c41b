"""What `prestudy fit` shows beyond the estimates: draws, group effects and the likelihood."""

import math
from dataclasses import replace

import numpy as np

from prestudy.arrays import Floats
from prestudy.engines.ml.maximum import Maximum
from prestudy.engines.ml.recoding import recode
from prestudy.engines.ml.sampling import Sampling
from prestudy.engines.ml.search import Search
from prestudy.engines.record import STORED_EFFECTS, Fit
from prestudy.engines.terms import PATHS
from prestudy.model.parameters import FIXED_CLASSES
from prestudy.numerics.deviance import draw_effects

_MOST_DRAWS = 4000


def for_a_pilot(fit: Fit, sampling: Sampling, search: Search, seed: int) -> Fit:
    """Of one fit. Fixed effects vary as estimated, and group effects as lme4's `ranef()` says, in
    mirrored pairs. All else stays at its estimate."""
    (maximum,) = sampling.maxima
    problem, structure, at = maximum.problem, maximum.structure, maximum.optimum.at
    generator = np.random.default_rng(seed)
    pairs = int(np.clip(STORED_EFFECTS // len(at.x), 400, _MOST_DRAWS)) // 2
    normals = generator.standard_normal((sampling.dimensions, pairs))
    varied = sampling.values(np.hstack([normals, -normals]))
    held = sampling.values(np.zeros((sampling.dimensions, 2 * pairs)))
    kinds = problem.layout.parameters
    values = {n: (varied if kind in FIXED_CLASSES else held)[n] for n, kind in kinds.items()}

    deviations: Floats = generator.standard_normal((pairs, len(at.x)))
    deviations[:, structure.strata.n_effects :] = 0
    roots = search.covariances.roots(sampling.best[0])
    # The search left the information at the optimum in its workspace.
    draw_effects(structure.strata, search.criterion.work, roots, deviations)
    unknowns = at.x + sampling.sigma * np.vstack([deviations, -deviations])
    effects = structure.arrangement.effects(unknowns)
    for name, back in problem.structure.once(recode).back.items():
        effects[name] = effects[name] @ back.T
    return replace(fit, draws=values, effects=effects)


def log_likelihood(maximum: Maximum) -> float:
    """With the terms in the data alone, which the core leaves out."""
    structure, deviance = maximum.structure, maximum.optimum.at.deviance
    response, trials = maximum.problem.response, structure.layout.trials
    family = structure.layout.model.family
    if family.is_normal and not structure.groupings:
        # For lm, R reports the likelihood itself, and not REML's.
        variance = float(deviance.fixed_vector[0]) * (1 - structure.n_fixed / len(response))
        return -len(response) / 2 * (1 + math.log(2 * math.pi * variance))
    return float(PATHS[family.fast_path].left_out(response, trials) - deviance.value / 2)
