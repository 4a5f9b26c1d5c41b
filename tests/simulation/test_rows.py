import math
from functools import reduce
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_near

from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design
from prestudy.study.fields import validate

TWO = {"levels": ["a", "b"]}


def rows(rep=1, **design):
    return build_rows(validate(Design, design, {}), Streams(5, rep)).frame


def counts(frame, *columns):
    return frame.groupby(list(columns), observed=False).size().tolist()


def test_units_and_within_factors_are_crossed():
    frame = rows(
        units={"p": {"n": 3}, "i": {"n": 4}},
        factors={"f": TWO, "t": {"values": {"from": 0, "to": 1, "by": 0.25}}},
        repeats=2,
        trials=9,
    )
    assert counts(frame, "p", "i", "f", "t") == [2] * (3 * 4 * 2 * 5)
    assert sorted(set(frame["t"])) == [0, 0.25, 0.5, 0.75, 1]
    assert set(frame["trials"]) == {9}


def test_between_factors_take_turns_and_are_crossed():
    frame = rows(
        units={"p": {"n": 12}},
        factors={"f": TWO | {"between": "p"}, "g": {"levels": list("xyz"), "between": "p"}},
    )
    assert "".join(frame["f"]) == "ab" * 6
    assert counts(frame, "f", "g") == [2] * 6


@pytest.mark.parametrize(("allocation", "expected"), [([1, 2], [10, 20]), ([70, 30], [21, 9])])
def test_allocation_gives_each_level_its_share(allocation, expected):
    frame = rows(
        units={"p": {"n": 30}}, factors={"f": TWO | {"between": "p", "allocation": allocation}}
    )
    assert counts(frame, "f") == expected


ALLOCATIONS = st.lists(st.integers(1, 3) | st.integers(1, 70), min_size=2, max_size=3)


def between(allocations, order):
    return {
        f"f{at}": {"levels": list("abc")[: len(allocations[at])], "between": "p"}
        | {"allocation": allocations[at]}
        for at in order
    }


@given(st.lists(ALLOCATIONS, min_size=2, max_size=3), st.integers(1, 300), st.randoms())
def test_between_factors_are_balanced_at_any_size_and_in_any_order(allocations, size, random):
    order = list(range(len(allocations)))
    frame = rows(units={"p": {"n": size}}, factors=between(allocations, order))
    shares = [np.array(own) / sum(own) for own in allocations]
    for count in (1, 2, 3):
        for chosen in combinations(order, count):
            expected = size * reduce(np.multiply.outer, [shares[at] for at in chosen]).ravel()
            found = counts(frame, *(f"f{at}" for at in chosen))
            assert np.abs(found - expected).max() < (2 if count == 1 else 3)
    random.shuffle(order)
    again = rows(units={"p": {"n": size}}, factors=between(allocations, order))
    pd.testing.assert_frame_equal(frame, again, check_like=True)


@pytest.mark.parametrize("levels", [(2, 2), (3, 3), (2, 3, 3), (2, 2, 2, 2), (3, 2, 3)])
def test_equal_factors_are_exactly_even_at_their_own_multiples_and_exactly_crossed(levels):
    factors, cells = between([[1] * k for k in levels], range(len(levels))), math.prod(levels)
    frame = rows(units={"p": {"n": 2 * cells}}, factors=factors)
    assert counts(frame[:cells], *factors) == [1] * cells
    for name, k in zip(factors, levels, strict=True):
        assert all(len(set(counts(frame[:n], name))) == 1 for n in range(k, 2 * cells, k))


@pytest.mark.parametrize("how", [{"between": "p"}, {"counterbalance": ["p", "i"]}])
def test_a_long_allocation_leaves_the_next_factor_even(how):
    factors = {"age": TWO | how | {"allocation": [37, 63]}, "arm": TWO | how}
    frame = rows(units={"p": {"n": 120}, "i": {"n": 2}}, factors=factors)
    assert counts(frame, "arm") == [120, 120]
    assert counts(frame, "age", "arm") == pytest.approx([44.4, 44.4, 75.6, 75.6], abs=2.5)


def test_odd_clusters_of_many_kinds_favour_no_level():
    sites = {"levels": list("abcdefghij"), "between": "c"}
    units = {"c": {"n": 10}, "p": {"n": 3, "in": "c"}}
    frame = rows(units=units, factors={"site": sites, "arm": TWO | {"between": "p"}})
    assert counts(frame, "arm") == [15, 15]


def test_nested_units_have_unique_ids_and_take_turns_within_their_parent():
    frame = rows(
        units={
            "pupil": {"n": 4, "in": "class"},
            "school": {"n": 4},
            "class": {"n": 3, "in": "school"},
        },
        factors={"arm": TWO | {"between": "school"}, "sex": TWO | {"between": "pupil"}},
    )
    assert frame["pupil"].tolist() == list(range(1, 49))
    assert counts(frame, "class", "sex") == [2] * 24
    assert frame.groupby("class")["school"].nunique().eq(1).all()
    assert frame.groupby("school")["arm"].nunique().eq(1).all()


@pytest.mark.parametrize("size", [1, 3, 6])
def test_odd_cluster_sizes_favour_no_level(size):
    frame = rows(
        units={"c": {"n": 16}, "p": {"n": size, "in": "c"}},
        factors={
            "arm": TWO | {"between": "c"},
            "f": TWO | {"between": "p"},
            "g": TWO | {"between": "p"},
        },
    )
    assert counts(frame, "arm", "f", "g") == [2 * size] * 8


def test_counterbalanced_levels_can_be_unequal():
    rare = TWO | {"counterbalance": ["p", "i"], "allocation": [4, 1]}
    frame = rows(units={"p": {"n": 5}, "i": {"n": 10}}, factors={"f": rare})
    assert (counts(frame, "p", "f"), counts(frame, "i", "f")) == ([8, 2] * 5, [4, 1] * 10)


def test_a_covariate_can_be_alike_within_a_unit():
    covariate = {"draw": "normal(3, 2)", "per": "row", "icc": {"p": 0.7}}
    x = rows(units={"p": {"n": 4000}}, covariates={"x": covariate}, repeats=2)["x"].to_numpy()
    assert stats.kstest(x[::2], stats.norm(3, 2).cdf).pvalue > 1e-5
    assert_near(np.corrcoef(x[::2], x[1::2])[0, 1], 0.7, (1 - 0.7**2) / np.sqrt(4000))


def test_drawn_cluster_sizes_follow_their_distribution_and_are_at_least_one():
    def sizes(distribution, rep=1):
        units = {"c": {"n": 3000}, "p": {"n": distribution, "in": "c"}}
        return np.array(counts(rows(rep, units=units), "c"))

    assert_near(sizes("poisson(20)").mean(), 20, np.sqrt(20 / 3000))
    assert_near(sizes("poisson(20)").var(), 20, 20 * np.sqrt(2.05 / 3000))
    assert len(sizes("normal(0, 2)")) == 3000
    assert (sizes("poisson(20)") != sizes("poisson(20)", rep=2)).any()


def test_counterbalancing_is_a_latin_square_within_each_between_cell():
    rotated = TWO | {"counterbalance": ["p", "i"]}
    frame = rows(
        units={"p": {"n": 8}, "i": {"n": 8}},
        factors={
            "arm": TWO | {"between": "p"},
            "kind": TWO | {"between": "i"},
            "f": rotated,
            "g": rotated,
        },
    )
    assert len(frame) == 64
    assert counts(frame, "p", "kind", "f", "g") == [1] * 64
    assert counts(frame, "i", "arm", "f", "g") == [1] * 64


def test_covariates_are_constant_in_their_unit_and_follow_their_distribution():
    covariates = {
        "age": {"draw": "beta(2, 5)", "per": "p"},
        "x": {"draw": "normal(3, 2)", "per": "row"},
    }
    frame = rows(units={"p": {"n": 2000}}, covariates=covariates, repeats=2)
    assert frame.groupby("p")["age"].nunique().eq(1).all()
    assert stats.kstest(frame["age"][::2], stats.beta(2, 5).cdf).pvalue > 1e-5
    assert stats.kstest(frame["x"], stats.norm(3, 2).cdf).pvalue > 1e-5
    assert frame["x"].is_unique


def test_missing_rows_and_dropout_happen_at_their_rates():
    chances = {"a": [0, 0.1, 0.5], "b": [0.05, 0.2, 0.2]}
    design = {
        "units": {"p": {"n": 8000}},
        "factors": {"arm": TWO | {"between": "p"}, "t": {"values": [0, 1, 2]}},
    }
    frame = rows(**design, dropout={"unit": "p", "along": "t", "by": "arm", "cumulative": chances})
    gone = np.array([*chances["a"], *chances["b"]])
    assert_near(
        1 - np.array(counts(frame, "arm", "t")) / 4000, gone, np.sqrt(gone * (1 - gone) / 4000)
    )
    seen = frame.groupby("p")["t"].agg(["size", "max"])
    assert (seen["size"] == seen["max"] + 1).all(), "nobody comes back"
    assert_near(len(rows(**design, missing=0.3)) / 24000, 0.7, np.sqrt(0.21 / 24000))


@given(st.integers(1, 12), st.integers(0, 12), st.integers(1, 1000))
def test_a_smaller_sample_is_the_start_of_a_larger_one(size, more, rep):
    def sample(n):
        return rows(
            rep,
            units={"c": {"n": n}, "p": {"n": "poisson(3)", "in": "c"}, "i": {"n": 2}},
            factors={
                "arm": TWO | {"between": "c", "allocation": [1, 2]},
                "f": TWO | {"counterbalance": ["p", "i"]},
                "t": {"values": [0, 1]},
            },
            covariates={"x": {"draw": "normal(0, 1)", "per": "row"}},
            missing=0.2,
            dropout={"unit": "p", "along": "t", "cumulative": [0, 0.4]},
        )

    small, large = sample(size), sample(size + more)
    pd.testing.assert_frame_equal(small, large[large["c"] <= size].reset_index(drop=True))


def test_streams_are_uniform_and_unrelated():
    keys = np.arange(50_000)
    first = Streams(1, 1).uniforms("a", keys)
    others = [Streams(1, 2).uniforms("a", keys), Streams(2, 1).uniforms("a", keys)]
    others += [Streams(1, 1).uniforms("b", keys), np.roll(first, 1)]
    assert stats.kstest(first, "uniform").pvalue > 1e-5
    assert_near(np.corrcoef(first, others)[0, 1:], 0, len(keys) ** -0.5)
