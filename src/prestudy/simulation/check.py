"""The checks on a study that need a look at its rows."""

import math
from contextlib import suppress

from prestudy.errors import InputError, at_key
from prestudy.memory import require_memory
from prestudy.model.identification import check_identified, check_lme4_accepts, rows_wanted
from prestudy.model.model import Layout, lay_out, read_response
from prestudy.model.nesting import check_size
from prestudy.simulation.response import simulate
from prestudy.simulation.rows import build_rows
from prestudy.simulation.size import size_of, with_fewer_rows
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design
from prestudy.study.spec import Spec
from prestudy.study.study import Study

# Drawn covariates or sizes can confound one replication by chance, but hardly this many.
_CHANCES = 5


def check_study(study: Study) -> None:
    """Refuse a study whose design cannot be fitted, or whose truth makes no valid data."""
    checked: dict[str, Design] = {}
    for cell, spec in study.models:
        design = spec.model_dump_json(include={"design", "model", "fit"})
        try:
            if design not in checked:
                checked[design] = _check_within_memory(spec)
            _check_first_replication(spec.model_copy(update={"design": checked[design]}))
        except InputError as error:
            raise cell.locate(error) from None


def _check_within_memory(spec: Spec) -> Design:
    """Returns the design that passed. Where fewer rows tell the parameters apart, so do more."""
    with at_key("design"):
        size = size_of(spec)
    with at_key("model", "formula"):
        check_size(size.groupings, size.rows, size.n_fixed)
    if (fewer := with_fewer_rows(spec.design, size)) is not spec.design:
        with suppress(InputError):
            _check_design(spec.model_copy(update={"design": fewer}))
            return fewer
        with at_key("design"):
            require_memory(size.megabytes, "checking this design", "Use fewer rows or effects")
    _check_design(spec)
    return spec.design


def _check_design(spec: Spec) -> None:
    for rep in range(1, _CHANCES + 1):
        with at_key("design"):
            rows = build_rows(spec.design, Streams(spec.seed, rep), complete=True)
        try:
            with at_key("model", "formula"):
                layout = lay_out(spec.fitted, rows.frame)
                check_identified(layout)
                if not spec.fit.is_bayesian:
                    check_lme4_accepts(layout, _other_remedies(spec, layout))
            return
        except InputError:
            if rep == _CHANCES:
                raise


def _other_remedies(spec: Spec, layout: Layout) -> str:
    """To follow the advice to make the group terms smaller."""
    same_data = "" if spec.truth_formula else ", with the present formula as truth.formula"
    repeats = spec.design.repeats * math.ceil(rows_wanted(layout) / (1 - spec.design.missing))
    return f"{same_data}; or set design.repeats to {repeats}; or use the stan or laplace engine"


def _check_first_replication(spec: Spec) -> None:
    replication = simulate(spec, 1)
    try:
        read_response(replication.layout, replication.data)
    except InputError as error:
        link = spec.fitted.family.link.name
        problem = f"makes impossible data: {error.problem}. Are the values on the {link} scale?"
        raise InputError(problem, ("truth",)) from None
    for name in spec.estimands:
        if not math.isfinite(replication.truth[name]) and not spec.truth_formula:
            raise InputError("is undefined at the true values", ("estimands", name))
