"""The data of `stan/multilevel.stan`, and the way back from its output to brms's parameters."""

from typing import Any

import numpy as np
from scipy import sparse

from prestudy.arrays import Floats
from prestudy.engines.naming import name_fixed
from prestudy.engines.posterior import LONG_TAILED, Posterior
from prestudy.engines.stan.approximation import Approximation
from prestudy.engines.stan.likelihood import likelihood_data
from prestudy.engines.stan.packing import Packer
from prestudy.engines.stan.system import System, by_column
from prestudy.engines.stan.whitening import Whitening, whiten_grouping


def stan_data(approximation: Approximation) -> dict[str, Any]:
    system = approximation.system
    packer = Packer()
    data = {
        "n_fixed": system.n_fixed,
        "fixed_mode": approximation.mode[: system.n_fixed],
        "fixed_scales": _fixed_scales(approximation),
        "keep_effects": int(system.problem.keep_effects),
        **_theta_data(approximation),
        **_whitening_data(approximation, packer),
        **prior_data(system),
        **likelihood_data(approximation, packer),
    }
    return data | packer.data()


def named_draws(approximation: Approximation, reported: Floats) -> dict[str, Floats]:
    """From Stan's `reported`, which is along the first axis."""
    system = approximation.system
    structure, n_fixed = system.structure, system.n_fixed
    fixed = reported[:n_fixed] + approximation.mode[:n_fixed, None, None]
    thresholds, others = np.split(reported[n_fixed:], [len(structure.layout.model.threshold_names)])
    names = [parameter.name for parameter in structure.coordinates]
    draws = name_fixed(structure.layout, structure.column_means, fixed, thresholds)
    return draws | dict(zip(names, others, strict=False))


def group_effects(system: System, effects: Floats) -> dict[str, Floats]:
    """From Stan's `effects`, which is along the first axis, to (draws, levels, columns)."""
    by_draw = effects.reshape(len(effects), effects.shape[1] * effects.shape[2]).T
    return {
        grouping.name: by_draw[:, span.start - system.n_fixed : span.stop - system.n_fixed]
        .reshape(len(by_draw), -1, len(grouping.levels))
        .mT
        for grouping, span in zip(system.groupings, system.spans, strict=True)
    }


def _fixed_scales(approximation: Approximation) -> Floats:
    """A root of the fixed effects' covariance if nothing else varied, for a sigma of 1."""
    fixed, prior = approximation.system.fixed, np.diag(approximation.sketch.prior_precision)
    precision = (fixed.T * approximation.weights) @ fixed + prior
    return np.linalg.inv(np.linalg.cholesky(precision)).T / approximation.noise


def _theta_data(approximation: Approximation) -> dict[str, Any]:
    posterior, sketch = approximation.system, approximation.sketch
    coordinates, widths = posterior.coordinates, posterior.structure.strata.widths
    correlations = coordinates.places[len(coordinates.units) :]
    family, n_auxiliary = posterior.terms.family, len(sketch.centers) - len(coordinates.places)
    scales, stretch = sketch.widths.copy(), 0.0
    if posterior.has_long_tail:
        stretch = float(np.clip(3 * scales[LONG_TAILED] - 0.75, 0, 4))
        scales[LONG_TAILED] /= 1 + stretch / 2
    return {
        "n_columns": widths,
        "n_correlations": np.bincount(correlations[:, 0], minlength=len(widths)),
        "correlated": correlations[:, 1:] + 1,
        "correlation_shape": coordinates.shapes,
        "sd_unit": coordinates.units,
        "sd_mirrored": coordinates.mirrored.astype(int),
        "n_auxiliary": n_auxiliary,
        "auxiliary_lower": [kind.lower for kind in family.parameters] or [0] * n_auxiliary,
        "n_thresholds": len(coordinates.threshold_weights),
        "threshold_weights": coordinates.threshold_weights,
        "has_scale": int(family.has_scale),
        "theta_center": sketch.centers,
        "theta_scale": scales,
        "tail_stretch": stretch,
    }


def _whitening_data(approximation: Approximation, packer: Packer) -> dict[str, Any]:
    system = approximation.system
    whitenings = [whiten_grouping(approximation, at) for at in range(len(system.groupings))]
    information = [value for w in whitenings for value in w.information.ravel().tolist()]
    updates_are_exact = all(isinstance(w.fixed_update, np.ndarray) for w in whitenings)

    def pack(on_x: Floats | sparse.csr_array) -> list[int]:
        return packer.add(on_x[:, system.stan_order[: on_x.shape[1]]])

    def rows_by_column(whitening: Whitening) -> Floats | sparse.csr_array:
        rows = np.arange(whitening.coupling.shape[0])
        return whitening.coupling[by_column(rows, whitening.information.shape[1])]

    spare = [pack(whitening.spare_residual) for whitening in whitenings[:-1]]
    return {
        "n_groupings": len(whitenings),
        "n_levels": [len(whitening.pattern) for whitening in whitenings],
        "n_patterns": [len(whitening.information) for whitening in whitenings],
        "pattern": [pattern + 1 for w in whitenings for pattern in w.pattern.tolist()],
        "pattern_sizes": [size for w in whitenings for size in w.pattern_sizes.tolist()],
        "n_information": len(information),
        "information": information,
        "fixed_base": [whitening.fixed_base for whitening in whitenings],
        "noise_weights": [whitening.noise_weights for whitening in whitenings],
        "fixed_update": [packer.add(whitening.fixed_update) for whitening in whitenings],
        "fixed_shift": [pack(whitening.fixed_shift) for whitening in whitenings],
        "spare_residual": [*spare, [0] * 5][: len(whitenings)],
        "coupling": [pack(rows_by_column(whitening)) for whitening in whitenings],
        "fixed_prior_precision": approximation.sketch.prior_precision,
        "fixed_prior_score": approximation.prior_score,
        "integrate_last": int(system.integrates_last),
        "collapsed": int(system.integrates_last and len(whitenings) == 1 and updates_are_exact),
    }


def prior_data(posterior: Posterior) -> dict[str, Any]:
    priors = posterior.coordinates.priors
    return {
        "n_priors": len(priors),
        "prior_kind": priors[:, 0].astype(int),
        "prior_arguments": priors[:, 1:4],
    }
