"""Each level's own estimate, beside a search of SciPy's densities."""

import numpy as np
import pandas as pd
import pytest
from report.synthetic import make_fit
from scipy import optimize, stats
from scipy.special import expit

from prestudy.pilot.unpooled import unpooled_effects


def ordinal_log_density(y, linear, values):
    thresholds = np.array([-np.inf, values["Intercept[1]"], values["Intercept[2]"], np.inf])
    return np.log(expit(thresholds[y] - linear) - expit(thresholds[y - 1] - linear))


def negbinomial_log_density(y, linear, values):
    shape = values["shape"]
    return stats.nbinom.logpmf(y, shape, shape / (shape + np.exp(linear)))


@pytest.mark.parametrize(
    ("family", "centers", "log_density", "lowest"),
    [
        ("negbinomial", {"shape": 3}, negbinomial_log_density, 0),
        # As maximum likelihood has them, if the last category is unused.
        (
            "cumulative",
            {"Intercept[1]": -1, "Intercept[2]": 1, "Intercept[3]": np.inf},
            ordinal_log_density,
            1,
        ),
    ],
)
def test_a_slope_on_calendar_years_is_each_levels_most_likely(family, centers, log_density, lowest):
    level, time = np.indices((4, 15)).reshape(2, -1)
    y = np.where(level == 0, lowest, np.random.default_rng(1).integers(1, 4, len(time)))
    data = pd.DataFrame({"g": level, "year": 2000.0 + time, "y": y * 1.0})
    with np.errstate(invalid="ignore"):
        fitted = make_fit(data, "y ~ (1 + year | g)", family, centers, (), 4 * lowest)
    fitted.fit.effects["g"][..., 1] = 0
    values = fitted.draws.mean()
    found = unpooled_effects(fitted, *fitted.problem.layout.matrices.groupings)

    def deviance(line, rows):
        linear = values.get("Intercept", 0) + line[0] + line[1] * time[rows]
        return -2 * log_density(y[rows], linear, values).sum()

    assert np.isnan(found[0]).all()
    for at, (intercept, slope) in enumerate(found[1:], start=1):
        best = optimize.minimize(deviance, [0, 0], level == at, jac="3-point", tol=1e-7).x
        np.testing.assert_allclose([intercept + 2000 * slope, slope], best, atol=1e-6)
