"""Syntax, formulas, arithmetic and distributions: any text gives a result or an InputError."""

import math
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from prestudy.errors import InputError
from prestudy.model.arithmetic import evaluate, evaluate_number
from prestudy.model.distributions import parse_distribution
from prestudy.model.formula import MAX_TERMS, parse_formula
from prestudy.model.syntax import MAX_LENGTH, Call, Name, Node, parse, quote, walk

seeded = settings(derandomize=True, database=None, max_examples=120, deadline=None)

ATOMS = ["a", "b", "g", "y", "0", "1", "2", ".5", "1e999", "Intercept", "`x y`"]
OPERATORS = ["+", "-", "*", "/", ":", "^", "|", "||", "~"]
FUNCTIONS = ["", "-", "offset", "trials", "log", "exponential", "lkj"]
tokens = st.lists(st.sampled_from([*ATOMS, *OPERATORS, *FUNCTIONS, *"(),= `'\n"])).map("".join)
expressions = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds("{}({})".format, st.sampled_from(FUNCTIONS), inner)
    ),
    max_leaves=8,
)
texts = st.text() | tokens | expressions


def outcome(function, text):
    try:
        return function(text)
    except InputError as error:
        return error


def number(text):
    return evaluate_number(parse(text), {"a": 2.0, "b": -3})


@seeded
@given(texts)
def test_any_text_gives_a_result_or_an_input_error(text):
    assert isinstance(outcome(parse, text), Node | InputError)
    value = outcome(number, text)
    assert isinstance(value, InputError) or math.isfinite(value)
    for candidate in (text, f"normal(0, {text})"):
        found = outcome(parse_distribution, candidate)
        assert isinstance(found, InputError) or np.isfinite(found.arguments).all()
    for candidate in (text, f"y ~ {text}", f"y ~ (1 | {text})", f"y ~ ({text} | g)"):
        found = outcome(parse_formula, candidate)
        assert isinstance(found, InputError) or found.response not in found.inputs


@pytest.mark.parametrize(
    "text",
    [
        "(" * 900 + "a" + ")" * 900,
        "-" * 1900 + "a",
        "a^" * 900 + "a",
        "f(" * 600 + ")" * 600,
        "+".join("a" * 900),
        "*".join(f"x{number}" for number in range(60)),
        "(" + "+".join(f"x{number}" for number in range(60)) + ")^1e9",
        "f(a=" + " " * 1900 + ")",
        "a" * (MAX_LENGTH + 1),
    ],
    ids=lambda text: text[:8],
)
def test_huge_input_is_refused_quickly(text):
    start = time.process_time()
    with pytest.raises(InputError):
        parse_formula(f"y ~ {text}")
    assert time.process_time() - start < 1


def test_long_sums_within_brackets_do_not_exhaust_the_stack():
    text = "a"
    for _ in range(11):
        text = f"({text})" + "+a" * 85
    with pytest.raises(InputError, match="terms or levels of brackets"):
        parse(text)


@seeded
@given(st.text(min_size=1, max_size=20).filter(lambda name: "`" not in name))
def test_a_quoted_name_reads_back(name):
    assert parse(quote(name)) == Name(name)


def test_settings_stay_text():
    (call,) = walk(parse("mean(id=010, arm = 'a, b', `x y`=two words)"))
    assert call == Call("mean", (), (("id", "010"), ("arm", "a, b"), ("x y", "two words")))


sums = st.recursive(
    st.integers(1, 40).map(lambda quarters: str(quarters / 4)),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*/"), inner)
        | st.builds(str.format, st.sampled_from(["({})", "-{}", "({})^2", "2^-abs({})"]), inner)
    ),
    max_leaves=8,
)


@seeded
@given(sums)
def test_arithmetic_equals_pythons(text):
    try:
        expected = eval(text.replace("^", "**"))
    except (ZeroDivisionError, OverflowError):
        return
    assert evaluate(parse(text), {}, "axis") == pytest.approx(expected, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("a^-1", 0.5),
        ("b^2 - 1/4", 8.75),
        ("inv_logit(logit(.6))", 0.6),
        ("Phi(1.959963984540054)", 0.975),
    ],
)
def test_arithmetic(text, value):
    assert number(text) == pytest.approx(value)


@seeded
@given(st.lists(st.sampled_from("abcdefg"), min_size=1, unique=True))
def test_a_product_has_every_subset_once(names):
    terms = parse_formula("y ~ " + " * ".join(names)).fixed.terms
    assert len(set(map(frozenset, terms))) == len(terms) == 2 ** len(names) - 1 <= MAX_TERMS
    assert list(map(len, terms)) == sorted(map(len, terms))


@pytest.mark.parametrize(
    ("function", "text", "message"),
    [
        (parse_formula, "y + x", "response ~ predictors"),
        (parse_formula, "y ~ x + 1 | g", "goes in brackets"),
        (parse_formula, "y ~ log(x)", "not supported"),
        (parse_formula, "y ~ x^2", "not its square"),
        (parse_formula, "y ~ x + y", "is the response"),
        (parse_formula, "y ~ (0 | g)", "needs an intercept or a slope"),
        (parse_formula, "y ~ Intercept + x", "reserved"),
        (number, "1 / 0", "not a finite number"),
        (number, "__import__(a)", "unknown function"),
        (parse_distribution, "nromal(0, 1)", "Did you mean 'normal'"),
        (parse_distribution, "normal(0)", r"normal\(mean, sd\)"),
        (parse_distribution, "normal(0, 0)", "above 0"),
        (parse_distribution, "uniform(2, 1)", "below its upper end"),
    ],
)
def test_errors_name_the_cause(function, text, message):
    with pytest.raises(InputError, match=message):
        function(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("normal(1, 2)", stats.norm(1, 2)),
        ("student_t(3, 1, 2)", stats.t(3, 1, 2)),
        ("exponential(4)", stats.expon(scale=0.25)),
        ("gamma(2, 4)", stats.gamma(2, scale=0.25)),
        ("inv_gamma(3, 2)", stats.invgamma(3, scale=2)),
        ("lognormal(1, 0.5)", stats.lognorm(0.5, scale=math.e)),
        ("uniform(2, 5)", stats.uniform(2, 3)),
        ("beta(2, 5)", stats.beta(2, 5)),
        ("poisson(3)", stats.poisson(3)),
        ("bernoulli(0.3)", stats.bernoulli(0.3)),
    ],
)
def test_distributions_are_parameterised_as_in_stan(text, expected):
    distribution, uniforms = parse_distribution(text), np.array([0.01, 0.4, 0.75, 0.99])
    assert str(distribution) == text
    assert distribution.quantile(uniforms) == pytest.approx(expected.ppf(uniforms))
    assert distribution.mean() == pytest.approx(expected.mean())


@seeded
@given(st.floats(0.001, 0.999), st.floats(-2, 2))
def test_truncation(uniform, lower):
    drawn = parse_distribution("normal(0, 1)").quantile(uniform, lower, 3)
    assert drawn == pytest.approx(stats.truncnorm.ppf(uniform, lower, 3), abs=1e-8)
