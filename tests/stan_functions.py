"""Call any function in `stan/functions` from Python, as `stan.times(...)`.

The program is written from the functions' signatures, so a new function or file needs nothing here.
"""

import re
import shutil
from functools import partial
from types import SimpleNamespace

import cmdstanpy
import numpy as np
import pytest

from prestudy.toolchain.cmdstan import choose_cmdstan
from prestudy.toolchain.program import SOURCE, ensure_program

FILES = sorted((SOURCE / "functions").glob("*.stan"))
# How an argument of each type is declared as data. Each {} is one of its sizes.
DECLARATIONS = {
    "int": "int",
    "real": "real",
    "vector": "vector[{}]",
    "matrix": "matrix[{}, {}]",
    "array[] int": "array[{}] int",
    "array[] real": "array[{}] real",
    "array[,] int": "array[{}, {}] int",
    "array[] vector": "array[{}] vector[{}]",
}
PROGRAM = """\
functions {{
{includes}
matrix as_matrix(real x) {{ return [[x]]; }}
matrix as_matrix(vector x) {{ return to_matrix(x); }}
matrix as_matrix(matrix x) {{ return x; }}
matrix as_matrix(array[] int x) {{ return to_matrix(to_vector(x)); }}
}}
data {{
int called;
{data}
}}
transformed data {{
array[2] int shape;
{measuring}
}}
generated quantities {{
matrix[shape[1], shape[2]] result;
{calling}
}}
"""


def read_signatures():
    """By function, the type that it returns and those of its arguments."""
    text = "\n".join(file.read_text() for file in FILES)
    found = re.findall(r"^(\w[\w\[\], ]*) (\w+)\(([^)]*)\) \{", text, re.MULTILINE)
    argument = r"((?:array\[,*\] )?\w+)\s+\w+(?:,|$)"
    return {name: (returned, re.findall(argument, listed)) for returned, name, listed in found}


SIGNATURES = read_signatures()
# Functions share their data: there is one variable for each position and type.
VARIABLES = {
    (at, kind): f"x{at}_{list(DECLARATIONS).index(kind)}"
    for _, kinds in SIGNATURES.values()
    for at, kind in enumerate(kinds)
}


def write_program():
    data, measuring, calling = [], [], []
    for (_, kind), name in VARIABLES.items():
        declared = DECLARATIONS[kind].format(f"{name}_sizes[1]", f"{name}_sizes[2]")
        data.append(f"array[2] int {name}_sizes; {declared} {name};")
    for number, (name, (_, kinds)) in enumerate(SIGNATURES.items()):
        listed = ", ".join(VARIABLES[key] for key in enumerate(kinds))
        listed = listed.replace(",", " |", name.endswith(("_lpdf", "_lpmf", "_lcdf", "_lccdf")))
        measuring.append(f"if (called == {number}) shape = dims(as_matrix({name}({listed})));")
        calling.append(f"if (called == {number}) result = as_matrix({name}({listed}));")
    includes = [f'#include "functions/{file.name}"' for file in FILES]
    parts = {"includes": includes, "data": data, "measuring": measuring, "calling": calling}
    return PROGRAM.format_map({name: "\n".join(lines) for name, lines in parts.items()})


def call(model, name, *arguments):
    returned, kinds = SIGNATURES[name]
    given = dict(zip(enumerate(kinds), arguments, strict=True))
    data = {"called": list(SIGNATURES).index(name)}
    for key, variable in VARIABLES.items():
        value = given.get(key, [] if "{}" in DECLARATIONS[key[1]] else 0)
        data |= {variable: value, f"{variable}_sizes": [*np.shape(value), 0, 0][:2]}
    settings = {"chains": 1, "iter_sampling": 1, "sig_figs": 18, "show_progress": False}
    with cmdstanpy.disable_logging():
        result = model.sample(data, fixed_param=True, **settings).stan_variable("result")[0]
    if returned in ("int", "real"):
        return result.item()
    return result if returned == "matrix" else result[:, 0]


@pytest.fixture(scope="session")
def stan(tmp_path_factory):
    """Compiled on first use and after any change, and kept in the cache like the real program."""
    source = tmp_path_factory.mktemp("stan")
    shutil.copytree(SOURCE / "functions", source / "functions")
    (source / "multilevel.stan").write_text(write_program())
    model = cmdstanpy.CmdStanModel(exe_file=ensure_program(choose_cmdstan(), source))
    return SimpleNamespace(**{name: partial(call, model, name) for name in SIGNATURES})
