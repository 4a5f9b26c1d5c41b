"""The effects that the report states are those between conditions, however a study is written."""

import re
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from support import assert_near, call, write_study

from prestudy import load
from prestudy.families.table import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.model.model import Model, lay_out
from prestudy.report.description import analysis_words
from prestudy.report.effects import comparisons, effect, effect_words, total_sd
from prestudy.simulation.response import simulate
from prestudy.study.spec import FitSettings

CODINGS = ("treatment", "centered", "sum")
ODDS = {
    "reps": 4,
    "design": {
        "units": {"id": {"n": 100}},
        "factors": {"group": {"levels": ["a", "b"], "between": "id", "coding": "sum"}},
    },
    "model": {"formula": "y ~ group", "family": "bernoulli"},
    "truth": {"Intercept": 0.5, "group1": 0.5},
    "fit": {"engine": "ml"},
}


def spec_of(tmp_path, formula, truth, factors, family="gaussian", covariates=None, people=13):
    family, _, link = family.partition(" ")
    study = {
        "design": {
            "units": {"id": {"n": people}},
            "factors": factors,
            "covariates": {n: {"draw": d, "per": "id"} for n, d in (covariates or {}).items()},
            "repeats": 2,
        },
        "model": {"formula": f"y ~ {formula}", "family": family, "link": link or None},
        "truth": truth,
    }
    return load(write_study(tmp_path, study)).cells[0].spec


def said(spec, name):
    return effect_words(spec, [name])[name]


def test_a_number_with_two_values_is_stated_between_them(tmp_path):
    coded = {"g": {"values": [-1, 1], "between": "id"}}
    spec = spec_of(tmp_path, "g", {"Intercept": 0, "g": 0.5}, coded, "bernoulli")
    assert "g (1 against -1) is an odds ratio of 2.72" in said(spec, "g")


def test_the_page_states_the_odds_ratio_between_the_groups(tmp_path):
    study = write_study(tmp_path, ODDS | {"goals": {"p": {"parameter": "group1", "excludes": 0}}})
    run = call("prestudy", "run", study, "--cores", 1, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    page = (tmp_path / "results" / "study" / "report.html").read_text("utf-8")
    assert "The effect of group (a against b) is an odds ratio of 2.72" in page


def test_westfalls_d_counts_the_random_slopes(tmp_path):
    sds = {"Intercept": "sqrt(0.2)", "cond1": "sqrt(0.1)"}
    study = {
        "design": {
            "units": {"s": {"n": 20}, "i": {"n": 16}},
            "factors": {
                "cond": {"levels": ["a", "b"], "counterbalance": ["s", "i"], "coding": "sum"}
            },
        },
        "model": {"formula": "y ~ cond + (1 + cond | s) + (1 + cond | i)", "family": "gaussian"},
        "truth": {"Intercept": 0, "cond1": 0.25, "sigma": "sqrt(0.4)"}
        | {f"sd_{unit}__{name}": sd for unit in "si" for name, sd in sds.items()},
    }
    assert "or 0.5 SDs" in said(load(write_study(tmp_path, study)).cells[0].spec, "cond1")


A, B = {"a": {"levels": ["u", "v"]}}, {"b": {"levels": ["p", "q", "r"], "coding": "sum"}}
AB = {"Intercept": 0, "av": 1, "b1": 0.3, "b2": -0.1, "av:b1": 0.2, "av:b2": 0}
AX = {"Intercept": 0, "av": 1, "x": 0.1, "av:x": -0.05}


@pytest.mark.parametrize(
    ("formula", "family", "truth", "name", "expected"),
    [
        ("a * b", "poisson", AB, "av", "over b on the log scale, is a ratio of 2.72"),
        ("a * b", "poisson", AB, "b1", "b (p against r), at a = u, is a ratio of 1.65"),
        (
            "a * b",
            "bernoulli",
            AB,
            "av:b1",
            "a (v against u) by b (p against the average of q and r) is a ratio of odds ratios "
            "of 1.35",
        ),
        ("a * x", "bernoulli probit", AX, "av", "at x = 0, is a difference of 1 probit units"),
        ("a * b", "bernoulli probit", AB, "av:b1", "a difference of differences of 0.3 probit"),
        (
            "a + (1 | id)",
            "student",
            {"Intercept": 5, "av": 1, "sd_id__Intercept": 1, "sigma": 1, "nu": 3},
            "av",
            "a difference of 1, or 0.5 SDs. The SD of a single observation within a condition is 2",
        ),
        (
            "a",
            "student",
            AX | {"formula": "y ~ a * x", "av:x": 0, "sigma": 1, "nu": 3},
            "av",
            "In the fitted model, the effect of a (v against u) is a difference of 1,",
        ),
        ("a * x", "poisson", AX, "av", "at x = 0, is a ratio of 2.72"),
        ("a * x", "poisson", AX, "av", "at x = 20 (its mean), is a ratio of 1"),
        ("a * x", "poisson", AX, "x", "x (per SD of 5), at a = u, is a ratio of 1.65"),
        ("x", "poisson", {"Intercept": 0, "x": 1e-4}, "x", "(per unit) is a ratio of 1.0001;"),
        ("x + offset(log(x))", "poisson", {"Intercept": 0, "x": 0}, "x", "beyond the offset"),
        ("w", "poisson", {"Intercept": 0, "w": 1}, "w", "w (1 against 0) is a ratio of 2.72"),
        (
            "0 + a",
            "gaussian",
            {"au": 100, "av": 103, "sigma": 2},
            "au",
            "not an effect. The effect of a (u against v) is a difference of -3, or -1.5 SDs",
        ),
        (
            "a + (1 | id)",
            "lognormal",
            {"Intercept": 5, "av": 0.25, "sd_id__Intercept": 0.3, "sigma": 0.4},
            "av",
            "is a ratio of 1.28, or 0.5 SDs. The SD of a single observation's log",
        ),
        (
            "a",
            "cumulative",
            {"Intercept[1]": -1, "Intercept[2]": 1, "av": 1},
            "av",
            "is an odds ratio of 2.72 for a higher category",
        ),
        (
            "a",
            "gaussian",
            {"Intercept": 0, "av": "normal(1, 1)", "sigma": "normal(0, 1)"},
            "av",
            "At typical values of what is drawn, the effect of a (v against u) is a difference "
            "of 1, or 1.48 SDs",
        ),
        (
            "a",
            "poisson",
            AX | {"formula": "y ~ a * x", "av:x": 0},
            "av",
            "av = 1, translated from y ~ a * x. In the fitted model, the effect",
        ),
    ],
)
def test_sentences(tmp_path, formula, family, truth, name, expected):
    covariates = {"x": "gamma(16, 0.8)", "w": "bernoulli(0.5)"}
    assert expected in said(spec_of(tmp_path, formula, truth, A | B, family, covariates), name)


def test_no_sd_is_stated_where_there_is_none(tmp_path):
    spec = spec_of(tmp_path, "a * x", AX | {"sigma": 1}, A, covariates={"x": "cauchy(0, 1)"})
    assert "SD" not in said(spec, "av") + said(spec, "x")
    spec = spec_of(tmp_path, "a", {"Intercept": 0, "av": 1, "sigma": 1, "nu": 2}, A, "student")
    assert "SD" not in said(spec, "av")


@pytest.mark.parametrize(
    ("family", "truth", "start"),
    [
        ("bernoulli probit", {}, "the bernoulli model (probit link) y"),
        ("student", {"sigma": 1, "nu": 4}, "the student model y"),
    ],
)
def test_the_methods_name_the_link_and_how_ml_fits(tmp_path, family, truth, start):
    truth = {"Intercept": 0, "sd_id__Intercept": 1} | truth
    spec = spec_of(tmp_path, "(1 | id)", truth, A, family)
    words = analysis_words(spec.model_copy(update={"fit": FitSettings(engine="ml")}))
    assert words.startswith(start)
    assert words.endswith(
        "(Laplace approximation), with Wald intervals, using the observed information"
    )


def test_no_effect_is_stated_of_an_empty_truth(tmp_path):
    truth = AX | {"formula": "y ~ a * x", "sigma": 1, "nu": 3}
    spec = spec_of(tmp_path, "a", truth, A, "student", {"x": "exponential(1)"})
    assert said(spec, "av") == "av has no true value"
    (comparison,) = comparisons(spec, "av")
    assert np.isnan(effect(spec, comparison, {"Intercept": 0, "av": np.nan}))


def test_the_sd_is_that_of_simulated_observations_within_conditions(tmp_path):
    factors = {"a": A["a"] | {"between": "id", "allocation": [1, 3]}, "t": {"values": [0, 1, 4]}}
    truth = AX | {"x": 1, "av:x": 1, "t": 5, "sigma": 1, "cor_id__Intercept__t": -0.7}
    truth |= {"sd_id__Intercept": 2, "sd_id__t": 1}
    formula, covariates = "a * x + t + (1 + t | id)", {"x": "exponential(1)"}
    spec = spec_of(tmp_path, formula, truth, factors, covariates=covariates, people=20_000)
    data = simulate(spec, 1).data
    errors = data["y"] - data.groupby(["a", "t"], observed=True)["y"].transform("mean")
    squares = (errors**2).groupby(data["id"]).mean()
    assert_near(squares.mean(), total_sd(spec) ** 2, squares.sem())


class World:
    """Random means, slopes and covariances of conditions, which a study can write in many ways."""

    LEVELS = {"a": ("u", "v"), "b": ("p", "q", "r")}

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        cells = list(product(*self.LEVELS.values()))
        self.lines = dict(zip(cells, self.random.normal(size=(6, 2)), strict=True))
        self.root = dict(zip(self.LEVELS["b"], self.random.normal(size=(3, 3)), strict=True))

    def mean(self, a, b, z):
        """Where the covariate is `z` SDs from its mean."""
        return self.lines[a, b] @ [1, z]

    def written(self, tmp_path):
        """With a coding, orders of levels and terms, and a centre and scale chosen at random."""
        random = self.random
        factors = {
            name: {
                "levels": random.permutation(own).tolist(),
                "coding": str(random.choice(CODINGS)),
            }
            for name, own in self.LEVELS.items()
        }
        shares = [{"u": 1, "v": 2}[level] for level in factors["a"]["levels"]]
        factors["a"] |= {"between": "id", "allocation": shares}
        centre, scale = float(random.choice([0, 3, 2000])), float(random.choice([0.5, 10]))
        fixed = random.choice(
            ["a * b * x", "x * b * a", "0 + b * a * x", "0 + a:b + a:b:x", "a / b / x"]
        )
        formula = f"{fixed} + ({random.choice(['1', '0'])} + b | id)"

        rows = pd.DataFrame(product(*self.LEVELS.values(), [0, 1]), columns=["a", "b", "z"])
        means = [self.mean(*row) for row in rows.itertuples(index=False)]
        roots = np.array([self.root[level] for level in rows["b"]])
        rows = rows.assign(x=centre + scale * rows["z"], id=1)
        for name, factor in factors.items():
            rows[name] = pd.Categorical(rows[name], factor["levels"])
        codings = {name: factor["coding"] for name, factor in factors.items()}
        model = Model(parse_formula(f"y ~ {formula}"), FAMILIES["gaussian"], codings=codings)
        matrices = lay_out(model, rows).matrices
        slopes = np.linalg.solve(matrices.fixed.values, means).tolist()
        truth = dict(zip(matrices.fixed.names, slopes, strict=True)) | {"sigma": 1}
        columns = matrices.groupings[0].columns
        root = np.linalg.lstsq(columns.values, roots)[0]
        sds = np.linalg.norm(root, axis=1)
        truth |= {f"sd_id__{n}": float(sd) for n, sd in zip(columns.names, sds, strict=True)}
        for i, j in combinations(range(3), 2):
            name = f"cor_id__{columns.names[i]}__{columns.names[j]}"
            truth[name] = float(root[i] @ root[j] / (sds[i] * sds[j]))
        covariates = {"x": f"normal({centre}, {scale})"}
        return (
            spec_of(tmp_path, formula, truth, factors, covariates=covariates, people=25),
            centre,
            scale,
        )

    def read(self, label, centre, scale):
        """The effect that these words name, worked out from the words alone."""
        weights = {}
        for name, levels in self.LEVELS.items():
            if found := re.search(rf"\b{name} \((\w) against (?:the average of )?(.*?)\)", label):
                others = found[2].split(" and ")
                weights[name] = {found[1]: 1} | dict.fromkeys(others, -1 / len(others))
            elif found := re.search(rf"\b{name} = (\w)", label):
                weights[name] = {found[1]: 1}
            else:
                assert re.search(rf"averaged equally over .*\b{name}\b", label)
                weights[name] = dict.fromkeys(levels, 1 / len(levels))
        if found := re.search(r"x = ([\d.]+)", label):
            weights["z"] = {(float(found[1]) - centre) / scale: 1}
        else:
            weights["z"] = {1 if "per SD" in label else 1 / scale: 1, 0: -1}
        return sum(
            np.prod([share for _, share in own]) * self.mean(*(value for value, _ in own))
            for own in product(*(own.items() for own in weights.values()))
        )

    def sd(self):
        variances = [
            1 + self.root[b] @ self.root[b] + slope**2 for (_, b), (_, slope) in self.lines.items()
        ]
        return np.sqrt(np.average(variances, weights=[1, 1, 1, 2, 2, 2]))


@pytest.mark.parametrize("seed", range(12))
def test_every_sentence_is_true_of_the_conditions_however_the_study_is_written(tmp_path, seed):
    world = World(seed)
    for _ in range(3):
        spec, centre, scale = world.written(tmp_path)
        assert total_sd(spec) == pytest.approx(world.sd())
        slopes = [name for name, kind in spec.parameters.items() if kind == "b"]
        for words in effect_words(spec, slopes).values():
            pattern = r"(?:effect|that) of (.*?) is a [a-z ]+ of (\S+), or (\S+) SDs"
            stated = re.findall(pattern, words)
            assert len(stated) == words.count(" SDs") > 0
            for label, size, sds in stated:
                expected = world.read(label, centre, scale)
                found = [float(text.replace(",", "")) for text in (size, sds)]
                assert found == pytest.approx([expected, expected / world.sd()], rel=0.006), label


@pytest.mark.parametrize("seed", range(12))
def test_the_first_effect_stated_is_the_one_that_the_coefficient_tests(tmp_path, seed):
    spec = World(seed).written(tmp_path)[0]
    slopes = [name for name, kind in spec.parameters.items() if kind == "b"]
    for name, words in effect_words(spec, slopes).items():
        if "not an effect" not in words:
            first = next(comparisons(spec, name))
            assert effect(spec, first, spec.truth | {name: 0}) == pytest.approx(0, abs=1e-8)
