from functools import cache

import numpy as np
import pandas as pd
import pytest
from report.synthetic import collisions, drawn, make_fit, words

from prestudy.arrays import logit
from prestudy.report.pilot.draw import draw_pilot, pilot_view
from prestudy.report.pilot.figures import pilot_figures

ODD = r"$\é{$"
THRESHOLDS = {"Intercept[1]": -1, "Intercept[2]": 1}


def rows(family):
    random, size = np.random.default_rng(3), 96
    outcomes = {
        "gaussian": random.normal(size=size),
        "bernoulli": random.integers(0, 2, size),
        "lognormal": random.lognormal(size=size),
        "cumulative": random.integers(1, 4, size),
    }
    return pd.DataFrame(
        {
            "y": outcomes.get(family, random.integers(0, 6, size)).astype(float),
            "x": random.normal(size=size),
            "arm": pd.Categorical.from_codes(np.arange(size) % 2, ["plain", ODD]),
            "time": pd.Categorical.from_codes(np.arange(size) // 2 % 2, ["pre", "post"]),
            "id": pd.Categorical.from_codes(np.arange(size) // 12, list("abcdefgh")),
        }
    )


@cache
def example():
    estimands = {"gain": "mean(time=post) - mean(time=pre)"}
    fitted = make_fit(rows("gaussian"), "y ~ arm * time + (1 | id)", "gaussian", (), estimands)
    view = pilot_view(fitted)
    return fitted, view, dict(pilot_figures(view))


def test_texts_are_plain_and_clear_of_each_other():
    *_, figures = example()
    for figure in figures.values():
        assert collisions(figure) == []
        assert "Model: y ~ arm * time + (1 | id) (gaussian), on 96 rows." in words(figure)
    assert f"arm = {ODD}" in words(figures["raw_data"])
    assert "gain (typical unit)" in words(figures["coefficients"])
    assert "typical unit" in words(figures["conditional_effects"])


def test_raw_data_are_the_rows_and_their_means():
    fitted, _, figures = example()
    (axes,) = figures["raw_data"].axes
    for position, (_, own) in enumerate(fitted.data.groupby("arm", observed=True)):
        np.testing.assert_array_equal(drawn(axes, "points")[position].get_ydata(), own["y"])
        means = own.groupby("time", observed=True)["y"].mean()
        np.testing.assert_allclose(drawn(axes, "statistic")[position].get_ydata(), means)


def test_coefficients_are_the_fit():
    fitted, _, figures = example()
    panels = figures["coefficients"].axes
    points = np.concatenate([drawn(axes, "statistic")[0].get_xdata() for axes in panels])
    ends = np.concatenate([drawn(axes, "interval")[0].get_segments() for axes in panels])[:, :, 0]
    np.testing.assert_array_equal(points, fitted.parameters["estimate"])
    np.testing.assert_array_equal(ends, fitted.parameters[["lower", "upper"]])


def test_the_other_figures_are_their_frames():
    _, view, figures = example()
    axes = figures["posterior_predictive"].axes[0]
    assert [bar.get_height() for bar in axes.patches] == view.check.bins["observed"].tolist()
    assert drawn(axes, "statistic")[0].get_ydata().tolist() == view.check.bins["median"].tolist()
    lines = drawn(figures["conditional_effects"].axes[2], "statistic")
    assert [y for line in lines for y in line.get_ydata()] == list(
        view.effects.panels[2].means["y"]
    )
    axes, levels = figures["shrinkage"].axes[0], view.shrinkage[0].levels.sort_values("estimate")
    assert drawn(axes, "pooled")[0].get_ydata().tolist() == levels["estimate"].tolist()
    assert drawn(axes, "unpooled")[0].get_ydata().tolist() == levels["unpooled"].tolist()
    assert [label.get_text() for label in axes.get_xticklabels()] == levels["level"].tolist()


@pytest.mark.parametrize(
    "family",
    ["gaussian", "lognormal", "bernoulli", "binomial", "poisson", "negbinomial", "cumulative"],
)
def test_effects_are_estimands_and_replications_follow_the_model(family):
    formula = f"y{' | trials(5)' * (family == 'binomial')} ~ time + arm + x + (1 | id)"
    centers, categories = THRESHOLDS | {"timepost": 0.5, "x": 0.2}, 3 * (family == "cumulative")
    estimands = {"post": "mean(time=post)", "all": "mean()"}
    fitted = make_fit(rows(family), formula, family, centers, estimands, categories)
    view = pilot_view(fitted)
    expected = fitted.parameters.loc["post", ["estimate", "lower", "upper"]].to_numpy(float)
    np.testing.assert_allclose(
        view.effects.panels[0].means.loc[1, ["y", "lower", "upper"]], expected
    )
    # Group effects and x raise a log link's mean by 7%.
    mean = fitted.parameters.loc["all", "estimate"] * fitted.problem.layout.trials[0]
    assert view.check.replicated["Mean"].mean() == pytest.approx(mean, rel=0.15, abs=0.06)
    assert view.check.observed["Mean"] == pytest.approx(fitted.data["y"].mean())
    assert view.check.bins["observed"].sum() == pytest.approx(1)


def test_unpooled_lines_are_each_levels_own_regression():
    data = rows("gaussian")
    data.loc[data["id"] == "a", "x"] = 0.5
    effects = pilot_view(make_fit(data, "y ~ x + (1 + x | id)", "gaussian")).shrinkage
    unpooled = np.column_stack([effect.levels["unpooled"] for effect in effects])
    lines = [
        np.polyfit(own["x"], own["y"], 1)[::-1] for _, own in data[12:].groupby("id", observed=True)
    ]
    np.testing.assert_allclose(unpooled[1:], lines)
    assert np.isnan(unpooled[0]).all()


def test_unpooled_log_odds_are_missing_at_an_extreme():
    data = rows("bernoulli")
    data.loc[data["id"] == "a", "y"] = 1.0
    (effect,) = pilot_view(make_fit(data, "y ~ 1 + (1 | id)", "bernoulli")).shrinkage
    shares = data.groupby("id", observed=True)["y"].mean().to_numpy()
    np.testing.assert_allclose(effect.levels["unpooled"], [np.nan, *logit(shares[1:])], atol=1e-9)


def test_an_intercept_alone_gives_four_figures_and_seeded_replications(tmp_path):
    fitted = make_fit(rows("poisson"), "y ~ 1", "poisson")
    draw_pilot(fitted, tmp_path)
    stems = ("raw_data", "posterior_predictive", "coefficients", "conditional_effects")
    names = {f"{stem}.{suffix}" for stem in stems for suffix in ("png", "pdf")}
    assert {path.name for path in tmp_path.iterdir()} == names
    assert pilot_view(fitted).check.replicated.equals(pilot_view(fitted).check.replicated)
