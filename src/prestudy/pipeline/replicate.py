"""One replication: simulate, fit, summarise."""

from pathlib import Path
from typing import Any

from prestudy.engines.fitting import fit_problem
from prestudy.engines.record import Fit, Problem
from prestudy.errors import InputError
from prestudy.model.identification import check_fixed_effects
from prestudy.model.model import lay_out, read_response
from prestudy.model.priors import resolve_priors
from prestudy.simulation.response import simulate
from prestudy.simulation.streams import Streams
from prestudy.store.estimates import data_digest, summarize_fit
from prestudy.study.spec import Spec


def replicate(spec: Spec, rep: int, program: Path) -> list[dict[str, Any]]:
    """A row for each parameter and estimand. Data that cannot be fitted give failed rows."""
    names = [*lay_out(spec.fitted, spec.design.example_row()).parameters, *spec.estimands]
    truth = dict.fromkeys(names, float("nan"))
    digest = ""
    try:
        replication = simulate(spec, rep)
        layout, truth = replication.layout, replication.truth
        digest = data_digest(replication.data)
        response = read_response(layout, replication.data)
        priors = resolve_priors(layout, response)
        # Lost rows can confound a sound design. Proper priors still give a posterior then.
        if any(prior.name == "flat" for prior in priors.values()):
            check_fixed_effects(layout)
    except InputError as error:
        fit = Fit(spec.fit.engine, "failed", error.problem)
    else:
        problem = Problem(layout, response, priors, spec.fitted_estimands)
        fit = fit_problem(problem, spec.fit, Streams(spec.seed, rep).seed_for("fit"), program)
    return [{"rep": rep, "data_digest": digest, **row} for row in summarize_fit(fit, truth)]
