"""Make a release's archive of each kind of study: make.py ITS_SRC OUT [WORK_FOLDER]

Unpacked, each is also a results folder of that release. The figures and the page are emptied before
the release packs them, since they would be nine tenths of it.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

MODEL = """\
seed: 7
design:
  units:
    id: {n: people}
  factors:
    arm: {levels: [control, treated], between: id}
  repeats: 3
model:
  formula: y ~ arm + (1 | id)
  family: gaussian
  priors:
    b: normal(0, 5)
truth: {Intercept: 1, armtreated: 1, sd_id__Intercept: 1, sigma: 1}
"""
GOALS = "goals:\n  power: {parameter: armtreated, above: 0}\n"
STUDIES = {
    "stan": MODEL + GOALS + "reps: 2\ngrid: {people: [12]}\nfit: {draws: 400}\n",
    "laplace": MODEL + GOALS + "reps: 3\ngrid: {people: [12]}\nfit: {engine: laplace, audit: 1}\n",
    "ml": MODEL
    + GOALS
    + """\
reps: 1000
grid: {people: [12, 60]}
fit: {engine: ml}
estimands: {twice: 2 * armtreated}
solve: [{goal: power, target: 0.6, axis: people}]
""",
    "t_test": """\
reps: {mcse: 0.1, max: 200}
grid: {d: [0, 0.5]}
test: {type: t_between, prior: "cauchy(0, 0.707)", effect: d}
looks: {values: [20, 40]}
plans:
  stop_3: {boundary: 3}
""",
    "model_test": MODEL.replace("{n: people}", "{}")
    + """\
reps: 2
fit: {engine: laplace, audit: 0}
test: {type: model, parameter: armtreated}
looks: {unit: id, values: [12, 20]}
plans:
  stop_3: {boundary: 3}
""",
    # Designs whose data or true values have been mended since 0.1.0.
    "mended": MODEL.replace("people", "14")
    + GOALS
    + """\
reps: 1
fit: {engine: ml}
scenarios:
  factors:
    design.factors.site: {levels: [a, b, c], between: id}
  icc:
    design.covariates.x: {draw: "exponential(1)", per: row, icc: {id: 0.5}}
  formula:
    design.factors.time: {levels: [pre, post], coding: treatment}
    truth.formula: y ~ arm * time + (1 | id)
    truth.timepost: 1
    truth.armtreated:timepost: 1
""",
}
CHANGES = {"ml": ["--set", "reps=8"]}


def make(name, source, out, work):
    def prestudy(command, *options):
        arguments = [command, f"{name}.yaml", *CHANGES.get(name, []), *options]
        environment = os.environ | {"PYTHONPATH": str(source)}
        command = [sys.executable, "-m", "prestudy", *arguments]
        subprocess.run(command, cwd=work, env=environment, check=True)

    (work / f"{name}.yaml").write_text(STUDIES[name])
    prestudy("run", "--cores", "1")
    record = work / "results" / name / ".figures.json"
    made = json.loads(record.read_text())
    for file in made["files"]:
        (record.parent / file).write_bytes(b"")
        made["files"][file] = hashlib.sha256().hexdigest()
    record.write_text(json.dumps(made))
    prestudy("archive", "--out", out / f"{name}.zip")


if __name__ == "__main__":
    source, out, *kept = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as temporary:
        for name in STUDIES:
            if not (out / f"{name}.zip").exists():
                make(name, source, out, kept[0] if kept else Path(temporary))
