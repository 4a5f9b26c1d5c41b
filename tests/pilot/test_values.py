"""How a column's values become numbers, levels, ids and outcomes."""

import pandas as pd
import pytest

from prestudy.errors import InputError
from prestudy.families.table import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.pilot.reading.reader import read_pilot


def read(formula, family="gaussian", options=None, **columns):
    frame = pd.DataFrame(columns)
    if "y" not in frame:
        frame["y"] = range(len(frame))
    return read_pilot(frame, parse_formula(formula), FAMILIES[family], **(options or {}))


def levels(pilot, name="x"):
    return pilot.data[name].cat.categories.tolist()


@pytest.mark.parametrize(
    ("written", "decimal", "expected"),
    [
        (["1.234", "0.5"], None, [1.234, 0.5]),
        (["1,234", "0,500"], None, [1.234, 0.5]),
        (["1,234", "1,234.5"], None, [1234, 1234.5]),
        (["1 234,5", "1,5E-02"], None, [1234.5, 0.015]),
        (["1'234.5", "+2"], None, [1234.5, 2]),
        (["1.234", "987"], ",", [1234, 987]),
        (["1.234", "987"], ".", [1.234, 987]),
        ([1.234, "2,5"], None, [1.234, 2.5]),
    ],
)
def test_numbers(written, decimal, expected):
    assert read("y ~ x", options={"decimal": decimal}, x=written).data.x.tolist() == expected


def test_another_column_settles_the_decimal_mark():
    assert read("y ~ x", x=["1,234", "7"], y=["0,5", "1"]).data.x.tolist() == [1.234, 7]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["987", "1.234"], ":2: 'x' has the value '1.234', .*--decimal"),
        (["2,5", "1.234"], ":2: .*decimals or thousands"),
        (["2.5", "3,5"], ":2: .*one mark throughout"),
        (["1", "2", "l3"], ":3: 'x' has the value 'l3', which is not a number.*--levels x="),
        (["1", "2", "absent", "absent", "absent"], ":3: .*not a number"),
        (["5%", "7%"], ":1: .*not a number"),
        ([1.0, float("inf")], ":2: .*not a finite number"),
        ([1, True, 2], ":2: .*'TRUE'"),
    ],
)
def test_doubtful_numbers_are_refused(written, message):
    with pytest.raises(InputError, match=message):
        read("y ~ x", x=written)


def test_missing_values_are_counted_by_column():
    pilot = read("y ~ x", x=["None", "NA", "none at all", None, "b"], y=[1, 2, 3, "#NULL!", "."])
    assert levels(pilot) == ["None", "none at all"]
    assert pilot.notes == ("Dropped 3 of 5 rows for missing values: 2 in 'y', 2 in 'x'.",)


def test_a_declared_level_is_not_missing():
    pilot = read("y ~ x", options={"levels": {"x": ["NA", "EU", "AS"]}}, x=["EU", "NA"])
    assert levels(pilot) == ["NA", "EU"]
    assert pilot.notes == ("These levels of 'x' never occur: AS.",)


@pytest.mark.parametrize(
    ("written", "noted"),
    [
        ([1, 2, -999], "-999"),
        (["10 mg", "20 mg"], "10 mg"),
        (["a", "b", "-"], "'-'"),
        (["pre", "post"] * 9 + ["psot"], "typos: psot"),
        (["pre", "pre", "pre.", "ｐｒｅ"], "'pre.' as 'pre', 'ｐｒｅ' as 'pre'"),
    ],
)
def test_suspect_values_are_pointed_out(written, noted):
    assert noted in read("y ~ x", x=written).notes[0]


@pytest.mark.parametrize(
    ("written", "given", "expected"),
    [
        (["Zoo", "élan", "apple", "Fig"], None, ["apple", "élan", "Fig", "Zoo"]),
        ([True, False], None, ["FALSE", "TRUE"]),
        (["WAAR", "ONWAAR"], None, ["FALSE", "TRUE"]),
        (pd.Categorical(["post", "pre"], ["pre", "mid", "post"]), None, ["pre", "post"]),
        (pd.Categorical([2, 1], [2, 1]), None, ["2", "1"]),
        (["Post", "PRE"], ["pre", "post"], ["pre", "post"]),
        (["0,5", "2,0"], ["2", "0.5"], ["2", "0.5"]),
        (["AA", "Aa", "aa"], ["aa", "Aa", "AA"], ["aa", "Aa", "AA"]),
    ],
)
def test_order_of_levels(written, given, expected):
    options = {"levels": {"x": given}} if given else {}
    assert levels(read("y ~ x", options=options, x=written)) == expected


def test_case_and_spacing_are_merged_with_a_note():
    pilot = read("y ~ x", x=["arm a", "arm a", "Arm A", "arma", "b"])
    assert pilot.data.x.tolist() == ["arm a"] * 4 + ["b"]
    assert "'Arm A' as 'arm a', 'arma' as 'arm a'" in pilot.notes[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x": ["pre", "psot"]}, ":2: 'x' has the value 'post'.*Did you mean 'psot'"),
        ({"z": ["a"]}, "unknown variable 'z'"),
        ({"x": ["pre", "pre"]}, "repeated"),
        ({"y": ["0", "1"]}, "bernoulli"),
    ],
)
def test_wrong_levels(given, message):
    with pytest.raises(InputError, match=message):
        read("y ~ x", options={"levels": given}, x=["pre", "post"])


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1", "1.0", "10", "2,00"], ["1", "2", "10"]),
        (["007", "010"], ["007", "010"]),
        ([2**60, 2**60 + 1], [str(2**60), str(2**60 + 1)]),
    ],
)
def test_ids(written, expected):
    assert levels(read("y ~ (1 | x)", x=written)) == expected


@pytest.mark.parametrize(
    "written", [["7", "007"], ["P1", "p01"], ["1.1", "1.10"], ["1", "1.000"], ["1", "1,23E+15"]]
)
def test_ids_that_may_be_one_or_two_are_refused(written):
    with pytest.raises(InputError, match=r":2: 'x' has the value"):
        read("y ~ (1 | x)", x=written)


@pytest.mark.parametrize(
    "written", [[True, False], ["WAHR", "FALSCH"], ["VRAI", "FAUX"], ["Yes", "no"], ["1,0", "0"]]
)
def test_binary_outcomes(written):
    assert read("y ~ 1", "bernoulli", y=written).data.y.tolist() == [1, 0]


def test_text_outcomes_need_levels():
    written = ["good", "bad"]
    for family in ("bernoulli", "cumulative"):
        with pytest.raises(InputError, match="--levels y="):
            read("y ~ 1", family, y=written)
    binary = read("y ~ 1", "bernoulli", {"levels": {"y": ["good", "bad"]}}, y=written)
    assert (binary.data.y.tolist(), binary.categories) == ([0, 1], 0)
    assert binary.notes == ("'y' was coded as good = 0, bad = 1.",)
    ordinal = read("y ~ 1", "cumulative", {"levels": {"y": ["bad", "fair", "good"]}}, y=written)
    assert (ordinal.data.y.tolist(), ordinal.categories) == ([3, 1], 3)


@pytest.mark.parametrize(
    ("written", "expected", "categories", "noted"),
    [
        ([2, 4], [2, 4], 4, "never occur: 1, 3"),
        ([-1, 0, 1], [1, 2, 3], 3, "2 was added"),
        (pd.Categorical(["b", "c"], ["c", "b", "a"], ordered=True), [2, 1], 3, "c = 1, b = 2"),
    ],
)
def test_ordinal_outcomes(written, expected, categories, noted):
    pilot = read("y ~ 1", "cumulative", y=written)
    assert (pilot.data.y.tolist(), pilot.categories) == (expected, categories)
    assert noted in pilot.notes[0]


@pytest.mark.parametrize(
    ("formula", "family", "written"),
    [
        ("y ~ 1", "bernoulli", [1, 2]),
        ("y | trials(n) ~ 1", "binomial", [5, 6]),
        ("y ~ 1", "lognormal", [1, 0]),
        ("y ~ 1", "cumulative", [1, 2.5]),
        ("y ~ 1", "cumulative", [1, 999]),
    ],
)
def test_impossible_outcomes_name_the_row(formula, family, written):
    with pytest.raises(InputError, match=f":2: 'y' has the value '{written[1]}'"):
        read(formula, family, y=written, n=5)
