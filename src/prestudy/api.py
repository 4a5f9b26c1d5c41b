"""prestudy from Python. The commands call these functions."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from prestudy.errors import InputError, at_key, require, require_known
from prestudy.families.table import find_family
from prestudy.memory import require_memory
from prestudy.model.distributions import parse_distribution
from prestudy.model.formula import parse_formula
from prestudy.model.matrices import Coding, is_factor
from prestudy.model.model import Model, lay_out
from prestudy.model.parameters import FIXED_CLASSES
from prestudy.model.priors import check_priors
from prestudy.model.spelling import spell_expression, spell_keys
from prestudy.pilot.fit import PilotFit, pilot_settings, pose_problem, solve_problem
from prestudy.pilot.study import Effects, check_target
from prestudy.pilot.study import write_study as _write_study
from prestudy.runner.plan import plan_run
from prestudy.runner.running import make_figures, make_tables
from prestudy.runner.venue import Venue
from prestudy.simulation import response
from prestudy.simulation.loading import load_study
from prestudy.simulation.size import size_of
from prestudy.store.results import Results
from prestudy.study.fields import validate
from prestudy.study.spec import FitSettings
from prestudy.study.study import Coordinate, Study

StudyLike = Study | str | os.PathLike[str]
# Dotted keys to values, or KEY=VALUE as on the command line.
Changes = Mapping[str, Any] | Sequence[str]


def load(study: StudyLike, set: Changes = ()) -> Study:
    """Read and check a study file. `set` changes keys, as in {"grid.b1": [0.4]}."""
    if isinstance(set, Mapping):
        plain = json.dumps(
            set, default=lambda array: array.tolist() if hasattr(array, "tolist") else list(array)
        )
        set = [f"{key}={json.dumps(v, ensure_ascii=False)}" for key, v in json.loads(plain).items()]
    changes = [set] if isinstance(set, str) else set
    if not isinstance(study, Study):
        return load_study(Path(study), changes)
    return load_study(study.path, [*study.changes, *changes]) if changes else study


def simulate(
    study: StudyLike, cell: Mapping[str, Coordinate] | None = None, rep: int = 1
) -> pd.DataFrame:
    """The very data set that this replication of this cell fits."""
    require(rep >= 1, "replications count from 1", "rep")
    spec = load(study).cell(cell or {}).spec
    if spec.fit is None:
        raise InputError(
            "a simple test draws only summary statistics; they are in trajectories.parquet"
        )
    require_memory(size_of(spec).megabytes, "this data set", "Use fewer rows or effects")
    data = response.simulate(spec, rep).data
    is_count = spec.fitted.family.is_whole
    return data.astype({spec.fitted.formula.response: "int64"}) if is_count else data


def run(
    study: StudyLike,
    directory: str | os.PathLike[str] = ".",
    cores: int | None = None,
    profile: str | None = None,
    set: Changes = (),
    figures: bool = True,
    **venue: Any,
) -> Results:
    """Fit what is missing, then make the tables and figures in `directory`/results/<name>.

    `venue` is `block_size`, and on a cluster `jobs`, `job_minutes`, `account` or `partition`.
    """
    loaded, where = load(study, set), Venue(cores, profile, **venue)
    plan = plan_run(loaded, Path(directory), where.sizing).announced()
    plan = make_tables(plan, where, lambda *_: None)
    if figures:
        make_figures(plan, where)
    return Results(plan.folder.path.absolute()).kept(plan.manifest.tables_fingerprint())


def fit(
    data: pd.DataFrame | str | os.PathLike[str],
    formula: str,
    family: str,
    *,
    link: str | None = None,
    priors: Mapping[str, str] | None = None,
    levels: Mapping[str, Sequence[str]] | None = None,
    coding: Mapping[str, Coding] | None = None,
    estimands: Mapping[str, str] | None = None,
    engine: str = "stan",
    settings: Mapping[str, float] | None = None,
    seed: int = 1,
    figures: str | os.PathLike[str] | None = None,
    write_study: str | os.PathLike[str] | None = None,
    effect: Effects | None = None,
    vary: str | None = None,
    **reading: Any,
) -> PilotFit:
    """Fit one data set.

    `settings` are those of a study's `fit` section. `reading` is `decimal`, `sheet` or `encoding`.
    """
    from prestudy.pilot.reading.reader import read_pilot

    with at_key("formula"):
        parsed = parse_formula(formula)
    found_family = find_family(family, link)
    parsed_priors = {}
    for key, text in (priors or {}).items():
        with at_key("prior", key):
            parsed_priors[key] = parse_distribution(text)
    source = data if isinstance(data, pd.DataFrame) else Path(data)
    pilot = read_pilot(source, parsed, found_family, levels or {}, **reading)
    for name, chosen in (coding or {}).items():
        require_known(
            "factor", name, [n for n in parsed.predictors if is_factor(pilot.data[n])], "coding"
        )
        require_known("coding", chosen, get_args(Coding), "coding", name)
    model = Model(parsed, found_family, parsed_priors, coding or {}, pilot.categories)
    model, estimands, effect = _in_own_spelling(model, pilot.data, estimands or {}, effect or {})
    is_bayesian = validate(FitSettings, {"engine": engine}, {}).is_bayesian
    problem = pose_problem(model, pilot.data, estimands, is_bayesian)
    chosen_settings = validate(
        FitSettings, {**pilot_settings(problem), "engine": engine, **(settings or {})}, {}
    )
    if write_study:
        check_target(Path(write_study), effect, vary, problem.layout, pilot.data)
    elif effect or vary:
        raise InputError("--effect and --vary are for the study that --write-study writes")

    fitted = PilotFit(
        formula,
        pilot.data,
        problem,
        solve_problem(problem, chosen_settings, seed),
        pilot.notes,
        engine,
    )
    if write_study:
        said = _write_study(fitted, Path(write_study), effect, vary)
        fitted = replace(fitted, notes=(*fitted.notes, *said))
    if figures:
        from prestudy.report.pilot.draw import draw_pilot

        draw_pilot(fitted, Path(figures))
    return fitted


def _in_own_spelling(
    model: Model, data: pd.DataFrame, estimands: Mapping[str, str], effects: Effects
) -> tuple[Model, dict[str, str], Effects]:
    """With the parameters in priors, estimands and effects named as the model names them."""
    # One row is enough to name them.
    layout, spelled = lay_out(model, data[:1]), {}
    with at_key("prior"):
        model = replace(model, priors=check_priors(layout))
    for name, text in estimands.items():
        with at_key("estimand", name):
            spelled[name] = spell_expression(text, layout.matrices, layout.parameters)
    with at_key("effect"):
        fixed = [name for name, kind in layout.parameters.items() if kind in FIXED_CLASSES]
        return model, spelled, spell_keys(effects, layout.matrices, fixed, "fixed effect")
