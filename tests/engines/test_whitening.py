"""What the whitening is built from, beside dense linear algebra. A fault here only slows NUTS."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from prestudy.engines.condensing import find_patterns
from prestudy.engines.record import Problem
from prestudy.engines.stan.approximation import approximate
from prestudy.engines.stan.system import System
from prestudy.families.table import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.model.priors import resolve_priors

pytestmark = pytest.mark.usefixtures("program")


@pytest.mark.parametrize("family", ["gaussian", "negbinomial", "cumulative"])
def test_only_the_nested_groupings_are_integrated_out(family):
    random = np.random.default_rng(1)
    person, item, time = np.indices((16, 5, 3)).reshape(3, -1)[:, random.random(240) < 0.8]
    table = {"site": person // 4, "item": item, "person": person, "time": time}
    formula = "y ~ time + (1 + time | site) + (1 | item) + (1 + time | person) + (1 | person:item)"
    model = Model(parse_formula(formula), FAMILIES[family], categories=9 * (family == "cumulative"))
    layout, response = lay_out(model, table), random.integers(1, 7, len(time)) + person % 4.0
    problem = Problem(layout, response, resolve_priors(layout, response))
    system = System(problem)
    approximation = approximate(system, scan=True)

    design = system.design.toarray()
    groups = zip(system.groupings, approximation.precisions, strict=True)
    penalty = block_diag(0 * np.eye(2), *(prior for g, prior in groups for _ in g.levels))
    information = design.T * approximation.weights @ design
    # The groupings are site, item, person and person:item.
    for position, nested in enumerate([[2, 3], [3], [3], []]):
        inner = [at for later in nested for at in np.r_[system.spans[later]]]
        precision = (information + penalty)[np.ix_(inner, inner)]
        left = information - information[:, inner] @ np.linalg.solve(precision, information[inner])
        span, found = system.spans[position], approximation.bordered(position)
        assert_allclose(block_diag(*found.information), left[span, span], atol=1e-9)
        assert_allclose(found.with_fixed, left[: span.stop, :2], atol=1e-9)
        assert_allclose(found.with_earlier.toarray(), left[span, 2 : span.start], atol=1e-9)


def test_levels_share_a_pattern_if_their_information_differs_by_rounding_alone():
    matrices = np.array([[[4, 0], [0, 1e-8]], [[4, 1e-12], [1e-12, 1e-8]], [[5, 0], [0, 1e-8]]])
    truth = np.array([2, 0, 1, 0, 2, 1, 1])
    information = matrices[truth] * (1 + 1e-14 * np.arange(7))[:, None, None]
    pattern, examples = find_patterns(information)
    assert (np.equal.outer(pattern, pattern) == np.equal.outer(truth, truth)).all()
    assert pattern[examples].tolist() == [0, 1, 2]
