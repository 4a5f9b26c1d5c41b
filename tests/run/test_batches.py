"""Replications share NumPy's calls, and nothing else."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import write_study

from prestudy.inference.estimates import PROBABILITIES
from prestudy.inference.wald import t_quantiles
from prestudy.model.model import lay_out
from prestudy.model.outcome import unbounded_effect
from prestudy.runner.replicate import replicate
from prestudy.runner.sizing import fit_cost
from prestudy.simulation.response import draw_response, simulate
from prestudy.simulation.rows import build_rows
from prestudy.simulation.streams import Streams
from prestudy.study.study import read_study

pytestmark = pytest.mark.usefixtures("program")

FAMILIES = {
    "gaussian": {"Intercept": 0, "sigma": 1},
    "lognormal": {"Intercept": 0, "sigma": 1},
    "bernoulli": {"Intercept": -1.5},
    "binomial": {"Intercept": 0},
    "poisson": {"Intercept": 0},
    "negbinomial": {"Intercept": 1, "shape": 2},
    # The top category is often unused.
    "cumulative": {"Intercept[1]": -1, "Intercept[2]": 1, "Intercept[3]": 4.5},
}
TERMS = {
    "x:z": {"xb:z": 0.1},
    # In one data set of nine, nobody has it.
    "rare": {"rare": 0.2},
    "offset(log(exposure))": {},
    "(1 | item)": {"sd_item__Intercept": 0.3},
    "(1 + z | id)": {"sd_id__Intercept": 0.6, "sd_id__z": 0.3, "cor_id__Intercept__z": 0.2},
}
COVARIATES = {
    "z": {"draw": "normal(0, 1)", "per": "row", "icc": {"id": 0.3}},
    "rare": {"draw": "bernoulli(0.2)", "per": "id"},
    "exposure": {"draw": "uniform(1, 2)", "per": "row"},
}


def spec_of(folder, family, terms, missing=0):
    response = "y | trials(trials)" if family == "binomial" else "y"
    study = {
        "design": {
            "units": {"id": {"n": 10}, "item": {"n": 10}},
            "factors": {"x": {"levels": ["a", "b"], "between": "id"}},
            "covariates": COVARIATES,
            "missing": missing,
        }
        | ({"trials": 4} if family == "binomial" else {}),
        "model": {"formula": " + ".join([f"{response} ~ x + z", *terms]), "family": family},
        "truth": FAMILIES[family] | {"xb": 0.3, "z": 0.2},
        "estimands": {"gap": "mean(x=b) - mean(x=a)"},
        "fit": {"engine": "ml"},
    }
    for term in terms:
        study["truth"] |= TERMS[term]
    return read_study(write_study(folder, study), []).cells[0].spec


families = st.sampled_from(sorted(FAMILIES))
some_terms = st.lists(st.sampled_from(sorted(TERMS)), unique=True)


@settings(max_examples=40)
@given(families, some_terms, st.sampled_from([0, 0, 0.7]))
def test_a_replication_is_the_same_in_any_batch(tmp_path_factory, family, terms, missing):
    spec = spec_of(tmp_path_factory.mktemp("study"), family, terms, missing)
    together = replicate(spec, range(1, 13))
    alone = pa.concat_tables(replicate(spec, [rep]) for rep in range(1, 13))
    assert (
        together.to_pandas()
        .drop(columns="quantiles")
        .equals(alone.to_pandas().drop(columns="quantiles"))
    )
    np.testing.assert_array_equal(together["quantiles"].to_pylist(), alone["quantiles"].to_pylist())


@settings(max_examples=40)
@given(families, some_terms)
def test_a_stack_holds_the_data_set_that_is_drawn_alone(tmp_path_factory, family, terms):
    spec = spec_of(tmp_path_factory.mktemp("study"), family, terms)
    streams = Streams(spec.seed, 3)
    rows = build_rows(spec.design, streams)
    layout, found = lay_out(spec.fitted, rows.frame), simulate(spec, 3)
    assert found.table["y"] == pytest.approx(draw_response(layout, spec.truth, rows, streams))
    assert (found.layout.matrices.fixed.values == layout.matrices.fixed.values).all()


def test_one_confounded_data_set_fails_alone(tmp_path):
    spec = spec_of(tmp_path, "gaussian", ["rare"])
    rows = replicate(spec, range(1, 41)).to_pandas().query("parameter == 'xb'")
    nobody = [not simulate(spec, rep).data["rare"].any() for rep in rows["rep"]]
    assert 0 < sum(nobody) < 20
    assert rows["reason"].str.contains("'rare' is 0 in every row").tolist() == nobody
    assert (rows["truth"] == 0.3).all()
    assert rows["data_digest"].nunique() == 40


@pytest.mark.parametrize(
    ("terms", "missing"), [(["x:z", "(1 | item)"], 0.85), (["(1 + z | id)"], 0.8)]
)
def test_no_separated_data_set_passes_as_sound(tmp_path, terms, missing):
    spec = spec_of(tmp_path, "bernoulli", terms, missing)
    rows = replicate(spec, range(1, 201)).to_pandas().drop_duplicates("rep")
    assert rows["reason"].str.startswith("separation").any()
    for rep in rows.query("status == 'ok'")["rep"]:
        sound = simulate(spec, rep)
        assert not unbounded_effect(sound.layout, sound.table["y"], {})


def test_batches_of_large_fits_stay_within_the_jobs_memory(tmp_path):
    cuts = {f"Intercept[{at}]": at / 25 - 2 for at in range(1, 101)}
    study = {
        "design": {
            "units": {"id": {"n": 1000}},
            "covariates": {"z": {"draw": "normal(0, 1)", "per": "id"}},
        },
        "model": {"formula": "y ~ z", "family": "cumulative"},
        "truth": cuts | {"z": 0.2},
        "fit": {"engine": "ml"},
    }
    spec = read_study(write_study(tmp_path, study), []).cells[0].spec
    replicate(spec, [1])
    tracemalloc.start()
    replicate(spec, range(1, 101))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # A tenth of what a job asks for.
    assert peak < 1e5 * fit_cost(spec).request("mem_mb_per_cpu", 1)


def test_tabulated_quantiles_are_students():
    df = np.append(np.geomspace(0.5, 1e7, 300), [4, np.inf, np.nan])
    expected = stats.t.ppf(PROBABILITIES[PROBABILITIES < 0.5], df[:, None])
    assert t_quantiles(df) == pytest.approx(expected, rel=1e-10, nan_ok=True)
