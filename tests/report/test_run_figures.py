from functools import cache

import numpy as np
import pytest
from report.synthetic import POWER, collisions, drawn, make_run, words

from prestudy.report.cell_panels import CellPanels
from prestudy.report.grid import Grid
from prestudy.report.intervals import against_truth_figure, intervals_figure, is_truth_drawn
from prestudy.report.power_curves import power_curves
from prestudy.report.power_heatmap import power_heatmaps
from prestudy.report.run_figures import run_figures
from prestudy.report.run_view import pages
from prestudy.report.widths import widths_figure
from prestudy.study.goals import Goal

ODD = r"é$\notmath{$" + "_long" * 12
# The sample size is neither first nor sorted.
CELLS = [(effect, n) for effect in (0.2, 0.6) for n in (50, 200)]


@cache
def example():
    goals = POWER | {
        "narrow": Goal(parameter="slope", width_below=0.9),
    }
    run = make_run({"effect": [0.2, 0.6], "n": [200, 50]}, goals, doubt=0.2, typical={"slope"})
    return run, dict(run_figures(run))


def cell_rows(table, effect, n):
    return table[(table["effect"] == effect) & (table["n"] == n)]


def series(table, effect):
    return table[table["effect"] == effect].sort_values("n")


def bars(axes, position):
    return np.array(drawn(axes, "interval")[position].get_segments())[:, :, 1]


def test_every_figure_gives_the_counts_and_marks_a_typical_unit():
    run, figures = example()
    assert list(figures) == [
        *("power_heatmap", "power_curves", "intervals_slope", "sorted_intervals_slope"),
        *("widths_slope", "recovery", "bias", "coverage"),
    ]
    flagged, failed = run.power.query("goal == 'power'")[["flagged", "failed"]].sum()
    assert flagged and failed
    counts = f"30 replications per cell; of 120 fits, {flagged} flagged and {failed} failed."
    for figure in figures.values():
        assert counts in words(figure)
        assert "slope: for a typical unit, with group effects at 0." in words(figure)


def test_heat_map_prints_and_colours_the_table():
    run, figures = example()
    axes, power = figures["power_heatmap"].axes[0], run.power.query("goal == 'power'")
    rows = [cell_rows(power, *cell).iloc[0] for cell in CELLS]
    assert [t.get_text() for t in axes.texts] == [
        f"{r.probability:.2f}\n±{r.mcse:.2f}" for r in rows
    ]
    assert axes.collections[0].get_array().ravel().tolist() == [r.probability for r in rows]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["50", "200"]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["0.2", "0.6"]
    assert "power: 95% interval of slope above 0" in words(figures["power_heatmap"])


def test_curves_are_the_table_with_its_intervals():
    run, figures = example()
    for axes, goal in zip(figures["power_curves"].axes, run.goals[0], strict=True):
        assert axes.bbox.height > 0 and not axes.yaxis_inverted()
        for position, effect in enumerate((0.2, 0.6)):
            rows = series(run.power[run.power["goal"] == goal], effect)
            x, y = drawn(axes, "statistic")[position].get_data()
            np.testing.assert_allclose(x, [50, 200], atol=5)
            np.testing.assert_array_equal(y, rows["probability"])
            np.testing.assert_array_equal(bars(axes, position), rows[["lower", "upper"]])
    for label in ("Sample size (n)", "Probability", "effect = 0.6"):
        assert label in words(figures["power_curves"])


@pytest.mark.parametrize("stem", ["intervals_slope", "sorted_intervals_slope"])
def test_each_replication_is_an_interval_or_a_mark(stem):
    run, figures = example()
    for axes, cell in zip(figures[stem].axes, CELLS, strict=True):
        rows = cell_rows(run.estimates, *cell)
        rows = rows.sort_values("lower") if stem.startswith("sorted") else rows
        rows = rows.assign(x=range(1, 31))
        kinds = {"excludes": "lower > 0 or upper < 0", "includes": "lower <= 0 <= upper"}
        for kind, condition in kinds.items():
            x, y = (values.reshape(-1, 3) for values in drawn(axes, kind)[0].get_data())
            expected = rows.query(condition)[["x", "lower", "upper"]]
            np.testing.assert_array_equal(np.column_stack([x[:, 0], y[:, :2]]), expected)
        for status in ("flagged", "failed"):
            marked = [x for line in drawn(axes, status) for x in line.get_xdata()]
            assert marked == rows["x"][rows["status"] == status].tolist()
        assert set(drawn(axes, "truth")[0].get_ydata()) == {cell[0]}


def test_histograms_hold_all_fits_with_the_mean_and_limits():
    run, figures = example()
    for axes, cell in zip(figures["widths_slope"].axes, CELLS, strict=True):
        rows, summary = cell_rows(run.estimates, *cell), cell_rows(run.width, *cell).iloc[0]
        counts, edges, _ = drawn(axes, "widths")[0].get_data()
        assert counts.tolist() == np.histogram(rows["upper"] - rows["lower"], edges)[0].tolist()
        assert counts.sum() == summary["reps_used"]
        assert drawn(axes, "mean")[0].get_xdata()[0] == summary["mean_width"]
        assert [line.get_xdata()[0] for line in drawn(axes, "threshold")] == [0.9]


def test_a_limit_for_another_level_is_named_but_not_marked():
    run = make_run({})
    run.goals[0] = {"tight": Goal(parameter="slope", width_below=0.7, level=0.9)}
    figure = widths_figure(CellPanels(run, "slope"))
    assert not drawn(figure.axes[0], "threshold")
    assert "another level: tight at 0.7" in words(figure)


def test_recovery_is_the_table():
    run, figures = example()
    rows = series(run.recovery, 0.6)
    for stem, column in {
        "recovery": "mean_estimate",
        "bias": "bias",
        "coverage": "coverage",
    }.items():
        line = drawn(figures[stem].axes[0], "statistic")[1]
        np.testing.assert_array_equal(line.get_ydata(), rows[column])
    lengths = np.ptp(bars(figures["bias"].axes[0], 1), axis=1)
    np.testing.assert_allclose(lengths, 2 * 1.96 * rows["bias_mcse"], rtol=1e-4)
    assert drawn(figures["recovery"].axes[0], "truth")[1].get_ydata().tolist() == [0.6, 0.6]


def test_a_drawn_truth_is_marked_for_each_replication():
    run = make_run({}, drawn=True, reps=500, doubt=0)
    cells = CellPanels(run, "slope")
    assert is_truth_drawn(cells) and not is_truth_drawn(CellPanels(example()[0], "slope"))
    points = drawn(against_truth_figure(cells).axes[0], "estimates")[0].get_xydata()
    np.testing.assert_array_equal(points, run.estimates[["truth", "estimate"]])
    figure = intervals_figure(cells, is_sorted=False)
    truth = drawn(figure.axes[0], "truth")[0].get_ydata()
    np.testing.assert_array_equal(truth, run.estimates["truth"][:200])
    assert "Only 200 of 500 replications" in words(figure)


def test_one_replication_without_grid_or_goals():
    figures = dict(run_figures(make_run({}, goals={}, reps=1, doubt=0)))
    assert len(figures) == 6 and not any(stem.startswith("power") for stem in figures)
    assert "1 replication; of 1 fit, 0 flagged" in words(figures["widths_slope"])


def test_odd_names_stay_text_and_goals_may_differ():
    def goals(cell):
        if cell["scenario"] == "NA":
            return {"power": Goal(parameter=ODD, above=0)}
        return {"power": Goal(parameter=ODD, above=0.1), "own": Goal(parameter=ODD, below=1)}

    run = make_run({"n": [20, 40], "k": [7], "scenario": ["NA", r"_$\bad{$"]}, goals, 5, [ODD])
    ((_, heatmap),) = power_heatmaps(run)
    for figure in (heatmap, intervals_figure(CellPanels(run, ODD), is_sorted=True)):
        assert collisions(figure) == []
        assert r"_$\bad{$" in words(figure) and "Throughout, k = 7." in words(figure)
    assert "above 0 where scenario = NA;" in words(heatmap)
    assert [text.get_text() for text in heatmap.axes[1].texts[:2]] == ["–", "–"]


def test_forty_values_are_all_shown_without_collisions():
    run = make_run({"n": list(range(10, 410, 10))}, reps=3, doubt=0)
    (_, heatmap), (_, curves) = *power_heatmaps(run), *power_curves(run)
    assert (
        len(heatmap.axes[0].texts) == len(drawn(curves.axes[0], "statistic")[0].get_xdata()) == 40
    )
    assert collisions(heatmap) == collisions(curves) == []


def test_a_large_grid_is_thinned_and_says_so():
    axes = {"a": [1, 2, 3, 4, 5], "n": list(range(10)), "b": [1, 2, 3, 4, 5], "c": [1, 2, 3, 4]}
    grid = Grid.arrange(axes, "n").for_details()
    assert grid.x == "n" and (grid.kept["n"][0], grid.kept["n"][-1]) == (0, 9)
    assert grid.note().startswith("Only 20 of the 1,000 cells")
    assert grid.number({"a": 5, "n": 9, "b": 5, "c": 4}) == 999


def test_many_goals_make_a_bounded_number_of_files():
    listed = list(pages([f"goal{number}" for number in range(100)], "goal", 12))
    assert [page.suffix for page in listed] == ["", "_2", "_3", "_4"]
    assert listed[0].note == "Only the first 48 of 100 goals are drawn."
