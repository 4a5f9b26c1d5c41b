"""A method's version stands for its numbers, and a key for no more than its methods."""

import json
import shutil
import subprocess
import sys

import grimp
import numpy as np
import pyarrow as pa
import pytest
from pinned_methods import PINNED, has_moved, moved_cases, released_code
from support import ROOT, SMALL_STUDY, write_study

import prestudy
from prestudy.files import read_json
from prestudy.runner.plan import open_results, plan_run
from prestudy.runner.replicate import replicate
from prestudy.store import methods
from prestudy.store.blocks import Span
from prestudy.store.fingerprints import RELEASED, sources
from prestudy.store.methods import VERSIONS, Change

MODELS = {"stan", "laplace", "ml"}


def pins(method):
    return json.loads(PINNED.read_text())[f"{method} {VERSIONS[method]}"]


@pytest.mark.parametrize("method", VERSIONS)
def test_a_methods_numbers_move_only_with_its_version(program, method):
    assert moved_cases(method, pins(method)) == [], "add a Change to store/methods.py"


def test_the_fitting_code_is_recorded_as_released():
    recorded = {name: digests[1] for name, digests in read_json(RELEASED).items()}
    assert recorded == {name: d[1] for name, d in released_code().items()}, "run: make methods"


@pytest.mark.parametrize("engine", sorted(MODELS))
def test_intervals_that_are_three_percent_wider_have_moved(engine):
    then = np.array(pins(engine)["gaussian"]["numbers"])
    now = then.copy()
    now[..., :2] += 0.03 * (then[..., :2] - then[..., [2]])
    assert has_moved(engine, then, now)


@pytest.mark.parametrize("engine", ["laplace", "stan"])
def test_other_draws_as_on_another_cpu_have_not_moved(program, monkeypatch, engine):
    monkeypatch.setattr("prestudy.simulation.streams.Streams.seed_for", lambda *_: 5)
    assert moved_cases(engine, {"gaussian": pins(engine)["gaussian"]}) == []


@pytest.mark.parametrize("engine", sorted(MODELS))
def test_all_fitting_code_that_an_engine_imports_counts_for_it(engine):
    graph = grimp.build_graph("prestudy", cache_dir=None)
    imported = graph.find_upstream_modules(f"prestudy.engines.{engine}", as_package=True)
    files = {f"src/{module.replace('.', '/')}.py" for module in imported}
    fitting = {name for other in MODELS for name in sources(other)}
    assert files & fitting <= sources(engine).keys()


_EDITED = """
import json, sys
from pathlib import Path
from prestudy.store.fingerprints import edits
uses = {engine: ("simulation", engine) for engine in ("stan", "laplace", "ml")}
uses["simple_tests"] = ("simple_tests",)
for name, old, new in json.load(sys.stdin):
    before, text = {key: edits(*used) for key, used in uses.items()}, Path(name).read_text()
    assert old in text, name
    Path(name).write_text(text.replace(old, new, 1))
    print(json.dumps([key for key, used in uses.items() if edits(*used) != before[key]]))
    Path(name).write_text(text)
"""


def test_an_edit_to_statements_refits_what_uses_them_and_one_to_words_nothing(tmp_path):
    code, statement = "src/prestudy/", ("\nfrom ", "\nEDITED = 1\nfrom ")
    expected = {
        (code + "engines/ml/engine.py", '"""', '"""Größer.\n\n'): set(),
        (code + "simulation/rows.py", '    """', '    """Other words. '): set(),
        (code + "simulation/streams.py", "numpy as np", "numpy as np  # why"): set(),
        ("stan/multilevel.stan", "data {", "/* a\nb */\ndata { // why"): set(),
        ("stan/multilevel.stan", "data {", "data { real edited;"): {"stan"},
        (code + "engines/stan/engine.py", *statement): {"stan"},
        (code + "engines/laplace/engine.py", *statement): {"laplace"},
        (code + "engines/ml/engine.py", *statement): {"ml"},
        (code + "engines/posterior.py", *statement): {"stan", "laplace"},
        (code + "numerics/elimination.py", *statement): MODELS,
        (code + "simulation/rows.py", *statement): MODELS,
        (code + "inference/bayes/t_test.py", *statement): {"simple_tests"},
        (code + "simulation/streams.py", *statement): {*MODELS, "simple_tests"},
    }
    for name in ("src", "stan"):
        shutil.copytree(ROOT / name, tmp_path / name)
    script = f"import sys; sys.path.insert(0, 'src')\n{_EDITED}"
    said = subprocess.check_output(
        [sys.executable, "-c", script], input=json.dumps(list(expected)), cwd=tmp_path, text=True
    )
    found = (set(json.loads(line)) for line in said.splitlines())
    assert dict(zip(expected, found, strict=True)) == expected


@pytest.fixture
def raise_version(monkeypatch):
    def raise_version(method):
        monkeypatch.setitem(VERSIONS, method, VERSIONS[method] + 1)
        change = Change(method, VERSIONS[method], "estimates", f"{method} is better")
        monkeypatch.setattr(methods, "CHANGES", (*methods.CHANGES, change))
        methods.software.cache_clear()

    yield raise_version
    methods.software.cache_clear()


def store_fits(folder, engine, made_by=None):
    changes = {"fit.engine": engine, "grid.people": [12], "reps": 1}
    study = prestudy.load(write_study(folder, SMALL_STUDY), changes)
    plan = plan_run(study, folder)
    plan.write_specs()
    table = replicate(study.cells[0].spec, [1])
    at, engines = table.column_names.index("engine"), pa.array([made_by or engine] * len(table))
    plan.folder.blocks(*plan.specs).write(Span(1, 1), table.set_column(at, "engine", engines))
    return study


@pytest.mark.parametrize("method", VERSIONS)
def test_a_new_version_refits_its_own_method_alone_and_says_why(
    program, tmp_path, raise_version, method
):
    studies = {engine: store_fits(tmp_path, engine) for engine in MODELS}
    raise_version(method)
    for engine, study in studies.items():
        plan, is_refitted = plan_run(study, tmp_path), method in (engine, "simulation")
        assert (plan.fits, plan.refits) == (
            (1, {f"{method} is better": 1}) if is_refitted else (0, {})
        )
        assert open_results(study, tmp_path).fits == 0


def test_fits_that_laplace_handed_over_hold_only_while_stan_stays(program, tmp_path, raise_version):
    study = store_fits(tmp_path, "laplace", made_by="stan")
    assert plan_run(study, tmp_path).fits == 0
    raise_version("stan")
    assert plan_run(study, tmp_path).refits == {"some were handed to stan, which has changed": 1}
    store_fits(tmp_path, "laplace", made_by="stan")
    assert plan_run(study, tmp_path).fits == 0
    assert len(list(tmp_path.rglob("*.parquet"))) == 2
