"""`solve` on designs whose power has a closed form.

Their estimates are simulated here, with random numbers that the cells share as in a real run.
"""

import numpy as np
import pytest
from scipy import optimize, stats
from support import SMALL_STUDY, write_study

import prestudy
from prestudy.planning.answers import count_on_axis
from prestudy.planning.answers import tested_factors as factors_of
from prestudy.planning.ceiling import ceiling_advice
from prestudy.planning.evidence import Trajectories, solved_look
from prestudy.planning.solving import Axis, solve_axis
from prestudy.study.plans import Monitoring
from prestudy.study.solving import FALSE_CLAIM, Solve

# For n participants or clusters: the variance that they cause, that of the items, and the df.
DESIGNS = {
    "two groups": ([30, 60, 120, 240], 0.5, lambda n: (4 / n, 0, n - 2)),
    "cluster trial": ([10, 20, 40, 80], 0.35, lambda n: (4 * (0.1 + 0.9 / 20) / n, 0, n - 2)),
    "crossed": ([20, 40, 80, 160, 320], 0.4, lambda n: (0.6 / n, 0.01, 29)),
}


def power(n, effect, parts):
    own, items, df = parts(n)
    return stats.nct.sf(stats.t.ppf(0.975, df), df, effect / np.sqrt(own + items))


def successes(sizes, effect, parts, reps, random):
    walk = (random.normal(size=(reps, len(sizes))) * np.sqrt(np.diff([0, *sizes]))).cumsum(axis=1)
    of_items, spread = random.normal(size=reps), random.random(reps)
    met = []
    for n, total in zip(sizes, walk.T, strict=True):
        own, items, df = parts(n)
        estimate = effect + np.sqrt(own / n) * total + np.sqrt(items) * of_items
        se = np.sqrt((own + items) * stats.chi2.ppf(spread, df) / df)
        met.append(estimate > stats.t.ppf(0.975, df) * se)
    return met


@pytest.mark.parametrize("design", DESIGNS)
def test_the_interval_covers_the_true_size_in_about_95_percent(design):
    sizes, effect, parts = DESIGNS[design]
    truth = optimize.brentq(lambda n: power(n, effect, parts) - 0.8, sizes[0], sizes[-1])
    random, axis = np.random.default_rng(1), Axis("n", np.array(sizes, float), 1)
    found = [
        solve_axis(axis, successes(sizes, effect, parts, 300, random), 0.8)[0] for _ in range(200)
    ]
    covered = sum(not (row["lower"] > truth or row["upper"] < truth) for row in found)
    # Rounding outwards to whole numbers adds a little.
    assert stats.binom.ppf(0.001, 200, 0.95) <= covered <= 199
    assert np.median([row["value"] for row in found]) == pytest.approx(truth + 0.5, rel=0.03)


@pytest.mark.parametrize(
    ("target", "reps"),
    [(0.99, 100), (0.99, 500), (0.95, 100), (0.95, 600), (0.8, 10), (0.8, 30), (0.8, 100)],
)
def test_the_interval_is_honest_where_misses_are_rare(target, reps):
    _, effect, parts = DESIGNS["two groups"]
    sizes = [40, 80, 160, 320, 640]
    truth = optimize.brentq(lambda n: power(n, effect, parts) - target, sizes[0], sizes[-1])
    random, axis = np.random.default_rng(2), Axis("n", np.array(sizes, float), 1)
    runs = (
        solve_axis(axis, successes(sizes, effect, parts, reps, random), target) for _ in range(150)
    )
    found = [row for (row,) in runs]
    covered = sum(not (row["lower"] > truth or row["upper"] < truth) for row in found)
    assert covered >= stats.binom.ppf(0.001, 150, 0.95)
    # So many successes in a row would be no surprise at the target itself.
    cannot_tell = target**reps > 0.025
    assert {row["status"] for row in found} == {"too_few_reps" if cannot_tell else "ok"}
    assert all("set reps to" in row["advice"] for row in found) == cannot_tell


def exactly(*shares):
    return [np.arange(2000) < 2000 * share for share in shares]


def test_a_falling_curve_gives_the_smallest_negative_effect():
    effects = np.array([-4.0, -3, -2, -1])
    (found,) = solve_axis(Axis("effect", effects), exactly(*stats.norm.cdf(-effects - 1.96)), 0.8)
    assert found["lower"] < -2.8 < found["upper"]
    assert (found["value"], found["advice"]) == (pytest.approx(-2.8, abs=0.01), "")


@pytest.mark.parametrize("is_hump", [True, False])
def test_a_curve_that_turns_has_an_answer_on_each_side(is_hump):
    effects, se = np.linspace(-1, 1, 11), 0.18
    if is_hump:

        def chance(d):
            return stats.norm.cdf((0.6 - d) / se - 1.645) - stats.norm.cdf((-0.6 - d) / se + 1.645)
    else:

        def chance(d):
            return stats.norm.cdf(d / se - 1.96) + stats.norm.cdf(-d / se - 1.96)

    edge = optimize.brentq(lambda d: chance(d) - 0.8, 0, 1)
    rows = solve_axis(Axis("d", effects), exactly(*chance(effects)), 0.8)
    assert [row["falls"] for row in rows] == [not is_hump, is_hump]
    assert [row["value"] for row in rows] == pytest.approx([-edge, edge], abs=0.015)
    assert all(
        row["lower"] < end < row["upper"] for row, end in zip(rows, [-edge, edge], strict=True)
    )


@pytest.mark.parametrize(
    ("values", "shares", "advice"),
    [
        ([-0.5, 0, 0.5], (0.02, 0.025, 0.02), "at 0 the goal is met in only 2.5% (± 0.3)"),
        (
            [-0.5, 0, 0.5],
            (0, 0, 0),
            "at 0 the goal is met in only 0.00% (95% interval 0.00 to 0.19%)",
        ),
        ([-1, -0.8, 0.8, 1], (1, 0.99, 0.995, 1), "at -0.8 the goal is met in 99.0% (± 0.2)"),
    ],
)
def test_a_flat_curve_is_not_followed_away_from_its_nearest_cell(values, shares, advice):
    (found,) = solve_axis(Axis("d", np.array(values, float)), exactly(*shares), 0.8)
    assert found["advice"] == advice


def test_noise_about_the_target_makes_no_turn():
    random, axis = np.random.default_rng(3), Axis("n", np.arange(10.0, 110, 10), 1)
    chances = np.linspace(0.75, 0.85, 10)
    runs = [solve_axis(axis, [random.random(200) < p for p in chances], 0.8) for _ in range(20)]
    assert {len(rows) for rows in runs} == {1}


@pytest.mark.parametrize(
    ("shares", "status", "advice"),
    [
        ((0.1, 0.3, 0.5), "not_reached", "add 160 and 320 to grid.n"),
        ((0.9, 0.95, 1), "below_grid", "add 6 and 10 to grid.n"),
        ((0.1, 0.2, 1), "ok", "coarse here; add 52 and 66 to grid.n"),
        ((0.3, 0.6, 0.2), "not_reached", "at 40 the goal is met in only 60% (± 1)"),
    ],
)
def test_it_never_extrapolates_and_says_what_to_add(shares, status, advice):
    (found,) = solve_axis(Axis("n", np.array([20.0, 40, 80]), 2), exactly(*shares), 0.8)
    assert (found["status"], advice in found["advice"]) == (status, True)
    assert np.isnan(found["value"]) == (status != "ok")


@pytest.mark.parametrize(
    ("changes", "step"),
    [
        ({}, 2),
        ({"design.units.id.n": "2 * people"}, 1),
        ({"design.factors.arm.allocation": [1, 2]}, 3),
        ({"design.factors.arm.allocation": [37, 63], "grid.people": [120, 160]}, 1),
        ({"design.factors.sex": {"levels": [*"fm"], "between": "id", "allocation": [2, 3]}}, 2),
        ({"goals.power.parameter": "sigma"}, 1),
        ({"estimands.d": "armtreated / sigma", "goals.power.parameter": "d"}, 2),
        ({"estimands.m": "mean(arm=treated)", "goals.power.parameter": "m"}, 2),
    ],
)
def test_a_count_is_rounded_to_the_tested_factors_whole_allocations(tmp_path, changes, step):
    cells = prestudy.load(write_study(tmp_path, SMALL_STUDY), changes).cells
    sizes = [float(cell.coordinates["people"]) for cell in cells]
    tested = factors_of(cells[0].spec, cells[0].goals, "power")
    assert count_on_axis(sizes, [cell.spec.design for cell in cells], tested) == ("id", step)


@pytest.mark.parametrize(("items", "says"), [(8, "at most about 0.41"), (30, None)])
def test_the_items_ceiling_is_that_of_a_t_test_of_their_slopes(tmp_path, program, items, says):
    changes = {
        "design.units.item": {"n": items},
        "model.formula": "y ~ arm + (1 | id) + (1 + arm | item)",
    }
    changes |= {
        "fit": {"engine": "ml"},
        "truth.sd_item__Intercept": 1,
        "truth.sd_item__armtreated": 2 * np.sqrt(2),
    }
    cell = prestudy.load(write_study(tmp_path, SMALL_STUDY), changes).cells[-1]
    advice = ceiling_advice(cell.spec, "id", cell.goals["power"], 0.8)
    assert round(stats.nct.sf(stats.t.ppf(0.975, 7), 7, 2), 2) == 0.41
    assert says in advice if says else advice is None


def test_binomial_rows_have_a_ceiling_too(tmp_path, program):
    changes = {"design.units.item": {"n": 4}, "design.trials": 5, "fit": {"engine": "ml"}}
    changes |= {
        "model.formula": "y | trials(trials) ~ arm + (1 | id) + (1 + arm | item)",
        "model.family": "binomial",
        "truth.sigma": None,
        "truth.Intercept": 0,
        "truth.armtreated": 0.5,
        "truth.sd_item__Intercept": 1,
        "truth.sd_item__armtreated": 2,
    }
    cell = prestudy.load(write_study(tmp_path, SMALL_STUDY), changes).cells[-1]
    assert "at most about" in ceiling_advice(cell.spec, "id", cell.goals["power"], 0.8)


def test_a_wald_interval_is_not_held_to_the_ceiling_of_a_t_interval(tmp_path):
    """With 200 participants, a run of this design has a power of 0.83."""
    design = {"units": {"id": {"n": 200}, "item": {"n": 6}}, "factors": {"c": {"levels": [*"ab"]}}}
    study = {
        "design": design,
        "model": {"formula": "y ~ c + (1 | id) + (1 + c || item)", "family": "poisson"},
        "truth": {"Intercept": 0, "cb": 0.37}
        | dict.fromkeys(["sd_id__Intercept", "sd_item__Intercept", "sd_item__cb"], 0.3),
        "fit": {"engine": "ml"},
        "goals": {"power": {"parameter": "cb", "above": 0}},
    }
    (cell,) = prestudy.load(write_study(tmp_path, study)).cells
    assert ceiling_advice(cell.spec, "id", cell.goals["power"], 0.8) is None
    assert ceiling_advice(cell.spec, "id", cell.goals["power"], 0.95)


def test_no_value_is_advised_beyond_a_zero_at_the_end_of_the_axis():
    (found,) = solve_axis(Axis("lost", np.array([0, 0.2, 0.4])), exactly(0.5, 0.4, 0.3), 0.8)
    assert (found["falls"], found["advice"]) == (True, "at 0 the goal is met in only 50% (± 1)")


def look_for(evidence, effects, shares):
    """`shares` of the studies are past the boundary, on the side that `evidence` names."""
    looks = tuple(range(100, 100 + 10 * len(shares), 10))
    monitoring = Monitoring(looks=looks, plans={}, alternative="greater", counts="")
    log_bf10 = np.transpose(exactly(*shares)) * (3.0 if evidence == "h1" else -3.0)
    cell = Trajectories(monitoring, np.resize(effects, 2000), log_bf10, log_bf10 > 9)
    target = 0.03 if evidence == "misleading" else 0.8
    return solved_look(cell, Solve(evidence=evidence, boundary=6, target=target))


def test_misleading_evidence_must_stay_under_its_target():
    found = look_for("misleading", [0.2], [0.01, 0.07, 0.1, 0.05, 0.02, 0.01])
    assert (found["value"], found["lower"], found["status"]) == (140, 140, "ok")


def test_evidence_for_a_false_hypothesis_is_no_answer():
    assert look_for("h0", [0.1], [0.5, 0.9])["advice"] == FALSE_CLAIM
    assert "only 50%" in look_for("h1", [0.3, -0.3], [0.2, 0.4])["advice"]
