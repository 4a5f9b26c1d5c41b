import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from support import assert_near

from prestudy.inference.estimates import PROBABILITIES
from prestudy.planning import coverage, monte_carlo, power
from prestudy.planning.aggregate import POWER_COLUMNS
from prestudy.planning.estimates import CellEstimates
from prestudy.planning.precision import recovery_rows, width_rows
from prestudy.store.estimates import SCHEMA
from prestudy.study.columns import result_columns
from prestudy.study.goals import Goal


def normal_posteriors(means, sd=1.0, truth=1.0, statuses=None):
    """A cell whose parameter `b` has these normal posteriors; another parameter stands between."""
    rows = []
    for at, (mean, true) in enumerate(np.broadcast(means, truth)):
        status = statuses[at] if statuses else "ok"
        for name, center in (("a", -99.0), ("b", np.nan if status == "failed" else mean)):
            rows.append(
                {"rep": at + 1, "parameter": name, "truth": true, "status": status, "se": sd}
                | {"singular": False, "engine": "stan"}
                | {"estimate": center, "median": center, "quantiles": center + sd * STANDARD}
                | {"lower": center - 1.96 * sd, "upper": center + 1.96 * sd}
            )
    return CellEstimates(pa.Table.from_pylist(rows, SCHEMA), len(rows) // 2)


STANDARD = stats.norm.ppf(PROBABILITIES)


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"above": 0}, "00011"),
        ({"below": 0}, "10000"),
        ({"excludes": 0}, "10011"),
        ({"outside": [-1, 1]}, "10001"),
        ({"inside": [-1.7, 3], "level": 0.9}, "01100"),
        ({"inside": [-1.7, 3], "level": 0.95}, "00100"),
        ({"above": 0, "level": 0.6}, "00111"),
        ({"above": 0, "below": 5}, "00010"),
        ({"width_below": 3.93}, "11111"),
        ({"width_below": 3.91}, "00000"),
        ({"sign": "correct"}, "00111"),
    ],
)
def test_each_condition(conditions, expected):
    cell = normal_posteriors([-3, 0, 1, 2.5, 4])
    met = power.goals_met(cell, {"goal": Goal(parameter="b", **conditions)})["goal"]
    assert "".join(map(str, met.astype(int))) == expected


@pytest.mark.parametrize("level", [0.2, 0.5, 0.83, 0.89, 0.97, 0.999])
def test_any_level_comes_from_the_stored_quantiles(level):
    lower, upper = normal_posteriors([3.0], sd=2).interval("b", level)
    assert (lower[0], upper[0]) == pytest.approx(stats.norm(3, 2).interval(level))


def test_goals_join_in_any_order():
    goals = {
        "either": Goal(any=["low", "both"]),
        "both": Goal(all=["high", "modest"]),
        "low": Goal(parameter="b", below=0),
        "high": Goal(parameter="b", above=0),
        "modest": Goal(parameter="b", below=5),
    }
    met = power.goals_met(normal_posteriors([-3, 0, 2.5, 4]), goals)
    assert list(met) == list(goals)
    assert met["both"].tolist() == [False, False, True, False]
    assert met["either"].tolist() == [True, False, True, False]


def test_flagged_fits_count_by_their_result_and_failed_ones_as_not_met():
    cell = normal_posteriors([3, 3, 0, 3], statuses=["ok", "flagged", "flagged", "failed"])
    (row,) = power.power_rows(cell, {"power": Goal(parameter="b", above=0)})
    wilson = stats.binomtest(2, 4).proportion_ci(method="wilson")
    assert (row["probability"], row["mcse"], row["probability_if_failed_met"]) == (0.5, 0.25, 0.75)
    assert (row["reps"], row["flagged"], row["failed"]) == (4, 2, 1)
    assert (row["lower"], row["upper"]) == pytest.approx(wilson)
    assert width_rows(cell)[1]["reps_used"] == recovery_rows(cell)[1]["reps_used"] == 3
    assert recovery_rows(cell)[1]["mean_estimate"] == 2


def test_a_goal_that_cannot_be_judged_is_counted():
    goals = {"high": Goal(parameter="b", above=0), "low": Goal(parameter="a", below=0)}
    goals |= {"both": Goal(all=["high", "low"]), "either": Goal(any=["high", "low"])}
    cell = normal_posteriors([3, np.nan, 0, 3], statuses=["ok", "ok", "ok", "failed"])
    assert [row["unjudged"] for row in power.power_rows(cell, goals)] == [1, 0, 1, 0]


@pytest.mark.parametrize("truth", [0.0, 1e-13])
def test_a_joined_goal_is_null_when_its_conclusion_is_false(truth):
    goals = {"effect": Goal(parameter="b", above=0), "narrow": Goal(parameter="b", width_below=9)}
    goals |= {"both": Goal(all=["effect", "narrow"]), "either": Goal(any=["effect", "narrow"])}
    goals |= {"less": Goal(parameter="b", below=0), "any_side": Goal(any=["effect", "less"])}
    rows = power.power_rows(normal_posteriors([3, 0], truth=truth), goals)
    assert {row["goal"] for row in rows if row["is_null"]} == {"effect", "both", "less", "any_side"}


@pytest.mark.parametrize(
    ("bias", "spread", "conditions", "is_exact", "expected"),
    [
        (0, 1, {"above": 0}, True, False),
        (0, 1.1, {"above": 0}, True, False),
        (0, 1.3, {"above": 0}, True, True),
        (0, 1.3, {"width_below": 9}, True, True),
        (0, 1.4, {"excludes": 0, "level": 0.8}, True, True),
        (0, 1.3, {"sign": "correct"}, True, False),
        # Intervals that miss only towards the null, as under a prior that shrinks, help no goal.
        (-1.5, 1, {"excludes": 0}, True, False),
        (1.5, 1, {"excludes": 0}, True, True),
        (1.5, 1, {"excludes": 0}, False, False),
        (1.5, 1.3, {"excludes": 0}, False, True),
    ],
)
def test_a_test_is_too_liberal_when_its_intervals_clearly_miss_on_the_helpful_side(
    bias, spread, conditions, is_exact, expected
):
    errors = stats.norm(bias, spread).ppf((np.arange(1000) + 0.5) / 1000)
    goals = {"own": Goal(parameter="b", **conditions), "joined": Goal(all=["own"])}
    misses = coverage.goal_misses(normal_posteriors(1 + errors), goals, "joined", ["b"] * is_exact)
    assert coverage.coverage_columns(misses.values())["too_liberal"] == expected


@pytest.mark.parametrize("reps", [20, 100, 400, 5000])
def test_exact_intervals_are_hardly_ever_called_too_liberal(reps):
    missed = np.arange(1, reps)
    alarms = [coverage.Misses(k / reps, 0.05, k / reps, 0.05, reps).is_too_liberal for k in missed]
    assert 0 < stats.binom.pmf(missed, reps, 0.05) @ alarms < 0.002


@pytest.mark.parametrize(
    ("share", "count", "words"),
    [
        (0.8, 100, "80% (± 4)"),
        (0.05, 2000, "5.0% (± 0.5)"),
        (0, 60, "0.0% (95% interval 0.0 to 6.0%)"),
        (1, 10, "100% (95% interval 72 to 100%)"),
    ],
)
def test_no_share_is_stated_without_its_error(share, count, words):
    assert monte_carlo.share_words(share, count) == words


@pytest.mark.parametrize("truth_spread", [0, 5])
def test_recovery_of_a_known_estimator(truth_spread):
    generator = np.random.default_rng(1)
    truth = 1 + truth_spread * generator.normal(size=4000)
    row = recovery_rows(normal_posteriors(truth + generator.normal(0.5, 2, 4000), truth=truth))[1]
    coverage = np.diff(stats.norm(0.5, 2).cdf([-1.96, 1.96]))[0]
    expected = {"truth": 1, "bias": 0.5, "empirical_se": 2, "rmse": np.hypot(0.5, 2), "mean_se": 1}
    expected["estimate_q97.5"] = 1.5 + 1.96 * np.hypot(2, truth_spread)
    for name, value in (expected | {"coverage": coverage}).items():
        assert_near(row[name], value, row[f"{name}_mcse"], name)


@pytest.mark.parametrize(
    "statistic",
    [
        monte_carlo.mean,
        monte_carlo.standard_deviation,
        monte_carlo.root_mean,
        lambda values: monte_carlo.quantile(values, 0.8),
        lambda values: monte_carlo.share(values > 3),
    ],
)
def test_stated_errors_equal_the_spread_over_repeated_runs(statistic):
    samples = np.random.default_rng(2).gamma(3, size=(1500, 600))
    values, errors = np.array([statistic(sample) for sample in samples]).T
    assert_near(np.sqrt(np.mean(errors**2)) / values.std(), 1, (2 * 1500) ** -0.5)


def test_coverage_is_of_the_fits_that_have_an_interval_and_a_truth():
    cell = normal_posteriors([1.0, 9.0, 1.0, 1.0], truth=[1, 1, 1, np.nan])
    assert recovery_rows(cell)[1]["coverage"] == pytest.approx(2 / 3)


def test_sign_errors_are_the_successes_on_the_wrong_side():
    (row,) = power.power_rows(
        normal_posteriors([-3, 3, 3, 5, 0]), {"g": Goal(parameter="b", excludes=0)}
    )
    assert (row["type_s"], row["type_m"]) == (0.25, 3.5)


def test_a_rough_bayes_factor_counts_as_flagged_unless_it_is_overwhelming():
    table = normal_posteriors([1.0] * 3).table.to_pandas()
    table["log_bf10"], table["log_bf10_mcse"] = np.repeat([[2, 2, 20], [0.01, 0.5, 0.5]], 2, axis=1)
    cell = CellEstimates(pa.Table.from_pandas(table, SCHEMA), 3)
    goals = {"evidence": Goal(parameter="b", bf10_above=3), "joined": Goal(all=["evidence"])}
    assert [row["flagged"] for row in power.power_rows(cell, goals)] == [1, 1]


def test_one_replication_has_values_but_no_errors():
    row = width_rows(normal_posteriors([1.0]))[1]
    assert row["mean_width"] == row["width_q95"] == pytest.approx(3.92)
    assert np.isnan(row["mcse"])


def test_no_axis_can_take_the_name_of_a_column():
    cell = normal_posteriors([1.0, 2.0])
    columns = {*POWER_COLUMNS, *width_rows(cell)[0], *recovery_rows(cell)[0], *SCHEMA.names}
    taken = result_columns(has_model=True, has_test=False, solves=False)
    assert {name.removesuffix("_mcse") for name in columns} - taken == {"quantiles"}
