import subprocess
import sys
from typing import get_args

from support import SMALL_STUDY, write_study

from prestudy.engines.protocol import ENGINES
from prestudy.study.engines import TRAITS, EngineName


def test_every_engine_is_in_both_tables():
    assert list(ENGINES) == list(TRAITS) == list(get_args(EngineName))


def test_their_costs_load_no_fitting_code(tmp_path):
    script = (
        "import sys, prestudy; from prestudy.runner.sizing import ENGINES, fit_cost\n"
        "assert 'scipy' not in sys.modules\n"
        "for name in ENGINES:\n"
        "    fit_cost(prestudy.load(sys.argv[1], {'fit.engine': name}).cells[0].spec)\n"
        "print(*{'numba', 'cmdstanpy'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, write_study(tmp_path, SMALL_STUDY)]
    assert not subprocess.check_output(command, text=True).strip()
