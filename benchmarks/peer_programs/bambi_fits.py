"""Samples one model with bambi and nutpie: bambi_fits.py FOLDER CHAINS DRAWS

The folder holds data.csv and model.json. Prints the CPU seconds without compiling, the slopes'
tail ESS and the divergences. bambi has no correlated group effects, so it fits the model without.
"""

import json
import re
import sys
import time
from pathlib import Path

import bambi
import numpy as np
import nutpie
import pandas as pd
from arviz_stats.base import array_stats

FAMILIES = {"lognormal": "gaussian", "negbinomial": "negativebinomial"}


def prior(text):
    name, *numbers = re.findall(r"[\w.-]+", text)
    keys = {"normal": ("mu", "sigma"), "exponential": ("lam",)}[name]
    return bambi.Prior(name.title(), **dict(zip(keys, map(float, numbers), strict=True)))


folder, chains, draws = Path(sys.argv[1]), *map(int, sys.argv[2:])
given, data = json.loads((folder / "model.json").read_text()), pd.read_csv(folder / "data.csv")
formula, family = given["formula"], given["family"]
response = re.match(r"\w+", formula)[0]
formula = re.sub(r"^(\w+) *\| *trials\((\w+)\)", r"p(\1, \2)", formula)
if family == "lognormal":
    data[response] = np.log(data[response])
if family == "cumulative":
    data[response] = pd.Categorical(data[response], ordered=True)
for name in given["groups"]:
    data[name] = pd.Categorical(data[name])
for name, factor in given["factors"].items():
    data[name] = pd.Categorical(data[name], factor["levels"], ordered=True)
priors = {
    "Intercept": prior(given["priors"]["Intercept"]),
    "common": prior(given["priors"]["b"]),
    "group_specific": bambi.Prior("Normal", mu=0, sigma=prior("exponential(1)")),
}
if family == "cumulative":
    del priors["Intercept"]
model = bambi.Model(formula, data, FAMILIES.get(family, family), priors)
model.build()
# Storing each row's mean as well would only slow it.
kept = [variable.name for variable in model.backend.model.free_RVs]
compiled = nutpie.compile_pymc_model(model.backend.model, var_names=kept)

start = time.process_time()
trace = nutpie.sample(
    compiled, draws=draws, chains=chains, cores=1, seed=1, progress_bar=False, save_warmup=False
)
slopes = [name for name in re.findall(r"[~+] *(\w+) *(?=\+|$)", formula) if name != "1"]
stacked = np.stack([trace.posterior[name].values.reshape(chains, draws) for name in slopes])
ess = array_stats.ess(stacked, method="tail", prob=(0.025, 0.975), chain_axis=1, draw_axis=2)
divergences = int(trace.sample_stats["diverging"].sum())
print(json.dumps([time.process_time() - start, ess.tolist(), divergences]))
