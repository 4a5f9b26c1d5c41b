"""The numbers that each method's version stands for. `make methods` runs this file.

It refuses if a method's numbers have moved while its version has not. Otherwise it pins those of
any new version, and records the fitting code as the release's.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import stdtrit
from support import ROOT, SMALL_STUDY, write_study

import prestudy
from prestudy.engines.setup import set_up
from prestudy.files import write_json
from prestudy.runner.replicate import replicate
from prestudy.simulation.response import simulate
from prestudy.store.blocks import resolved
from prestudy.store.fingerprints import RELEASED, sources, statements_digest, text_digest
from prestudy.store.methods import VERSIONS
from prestudy.study.evidence import read_spec

PINNED = ROOT / "tests" / "store" / "pinned_methods.json"
_EXAMPLES = ROOT / "config" / "examples"
_DESIGNS = "between_within embodied_sequential faces_speed growth_dropout likert school_trial"
_SIMPLE_TESTS = "bf_ab bf_correlation bf_t_between bf_t_paired"

_NO_SIGMA = {"truth.sigma": None, "truth.armtreated": 0.5, "design.repeats": 6}
_MODELS = {
    "gaussian": {"estimands.ratio": "armtreated / sigma", "truth.armtreated": 0.5},
    "bernoulli": _NO_SIGMA | {"model.family": "bernoulli", "truth.Intercept": 0},
    "negbinomial": _NO_SIGMA | {"model.family": "negbinomial", "truth.shape": 3},
    "slopes": {
        "design.covariates.x": {"draw": "normal(0, 1)", "per": "row"},
        "design.repeats": 6,
        "model.formula": "y ~ arm + x + (1 + x | id)",
        "truth.x": 0.3,
        "truth.sd_id__x": 0.7,
        "truth.cor_id__Intercept__x": 0.2,
    },
}
_MENDED = {
    "design.factors.site": {"levels": ["a", "b", "c"], "between": "id"},
    "design.covariates.x": {"draw": "exponential(1)", "per": "row", "icc": {"id": 0.5}},
    "truth.formula": "y ~ arm + x + (1 | id)",
    "truth.x": 0.3,
}
# The fits of each model. Those that sample need enough to tell a move from their own error.
_FITS = {"ml": 3, "laplace": 12, "stan": 12}
# Of what has no Monte Carlo error: for `ml` in widths of an interval, and else relative.
_TOLERANCES = {"simulation": 1e-6, "simple_tests": 1e-5, "ml": 1e-3}
# What samplers may move on average: in widths, and in a log Bayes factor.
_NEGLIGIBLE, _FALSE_ALARMS = 0.005, 1e-7


def _small(changes):
    with tempfile.TemporaryDirectory() as folder:
        study = write_study(Path(folder), SMALL_STUDY)
        return prestudy.load(study, {"grid.people": [20]} | changes).cells[0].spec


def _example(name):
    return prestudy.load(_EXAMPLES / f"{name}.yaml").cells[-1].spec


def _of_data(spec):
    """A sum of each column with uneven weights, so that its order counts, and the true values."""
    made = simulate(spec, 1)
    weights = np.sin(np.arange(1, len(made.data) + 1))
    columns = (c.cat.codes if c.dtype == "category" else c for _, c in made.data.items())
    return [*(weights @ column.to_numpy(float) for column in columns), *made.truth.values()]


def _of_fits(spec):
    """(replications, parameters, statistics)"""
    set_up(spec.fit, spec.fitted.family)
    reps = _FITS[spec.fit.engine]
    table = replicate(spec, range(1, reps + 1)).to_pandas()
    last = "log_bf10" if spec.fit.is_bayesian else "p_value"
    return table[["lower", "upper", "median", last]].to_numpy().reshape(reps, -1, 4)


def cases(method):
    """A pin keeps its own spec, so that a change to an example moves none."""
    if method == "simulation":
        specs = {name: _example(name) for name in _DESIGNS.split()}
        return specs | {name: _small(c) for name, c in (_MODELS | {"mended": _MENDED}).items()}
    if method == "simple_tests":
        return {name: _example(name) for name in _SIMPLE_TESTS.split()}
    return {name: _small(changes | {"fit.engine": method}) for name, changes in _MODELS.items()}


def numbers(method, spec):
    if method == "simple_tests":
        return replicate(spec, [1, 2]).to_pandas()[["statistic", "log_bf10", "p"]].to_numpy()[::5]
    return _of_data(spec) if method == "simulation" else _of_fits(spec)


def has_moved(method, then, now):
    """By more than another CPU or library could move them, which can change a sampler's draws."""
    then, now = np.array(then, float), np.array(now, float)
    if then.shape != now.shape or (np.isfinite(then) != np.isfinite(now)).any():
        return True
    scale = 1 + np.abs(then)
    if method in _FITS:
        widths = then[..., 1] - then[..., 0]
        scale[..., :3] = np.where(np.isfinite(widths), widths, scale[..., 2])[..., None]
    with np.errstate(invalid="ignore"):
        moves = np.nan_to_num((now - then) / scale, posinf=0, neginf=0)
    if method in _TOLERANCES:
        return bool((np.abs(moves) > _TOLERANCES[method]).any())
    # A paired t-test of each statistic, and of the width.
    moves = np.dstack([moves, moves[..., 1] - moves[..., 0]])
    errors = moves.std(axis=0, ddof=1) / np.sqrt(len(moves))
    limits = _NEGLIGIBLE - stdtrit(len(moves) - 1, _FALSE_ALARMS) * errors
    return bool((np.abs(moves.mean(axis=0)) > limits).any())


def moved_cases(method, pinned):
    return [
        name
        for name, pin in pinned.items()
        if has_moved(method, pin["numbers"], numbers(method, read_spec(pin["spec"])))
    ]


def released_code():
    files = {name: file for method in VERSIONS for name, file in sources(method).items()}
    return {name: [text_digest(f), statements_digest(f)] for name, f in sorted(files.items())}


def _pin(method, spec):
    rounded = np.vectorize(lambda value: float(f"{value:.8g}"))(numbers(method, spec))
    return {"spec": resolved(spec), "numbers": rounded.tolist()}


def main():
    before, pins = json.loads(PINNED.read_text()), {}
    for method, version in VERSIONS.items():
        kept = before.get(f"{method} {version}", {})
        if moved := moved_cases(method, kept):
            sys.exit(f"{method} has moved in {moved}: add a Change to store/methods.py")
        added = {name: _pin(method, s) for name, s in cases(method).items() if name not in kept}
        pins[f"{method} {version}"] = kept | added
    PINNED.write_text(json.dumps(pins, separators=(",", ":")) + "\n")
    write_json(RELEASED, released_code())


if __name__ == "__main__":
    main()
