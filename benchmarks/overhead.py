"""What each way in costs beyond the fits: seconds on the clock, and the largest process's memory.

python benchmarks/overhead.py
"""

import shlex
import sys
import tempfile
from pathlib import Path

from peers import HERE, fit_seconds, measure_command

from prestudy.engines.setup import all_needs

ROOT, BIN = HERE.parent, Path(sys.executable).parent
EXAMPLES = ROOT / "config" / "examples"
SMALL, LONG = EXAMPLES / "two_groups.yaml", "--set reps=10000"
RUNS = {
    "`prestudy run`": f"prestudy run {SMALL}",
    "`prestudy run --no-figures`": f"prestudy run {SMALL} --no-figures",
    "`snakemake`": f"snakemake -s {ROOT / 'Snakefile'} --cores all --configfile {SMALL}",
    "`prestudy.run()`": f"python -c 'import prestudy; prestudy.run(\"{SMALL}\")'",
}
AFTER_A_RUN = {
    "`--help`": "--help",
    "`effects`": "effects --intercept 0 0.4",
    "`init`": "init",
    "Refusing a mistake": f"run {SMALL} --set truth.sigma=-1",
    "`check`": f"check {SMALL}",
    "`simulate`": f"simulate {SMALL} --out data.csv",
    "`fit --engine ml`": "fit data.csv --formula 'score ~ group' --family gaussian --engine ml",
    "`fit`": "fit data.csv --formula 'score ~ group' --family gaussian",
    "`status`": f"status {SMALL}",
    "`archive`": f"archive {SMALL} --out study.zip",
    "`verify`": "verify study.zip",
}
LONG_RUNS = {
    "faces_speed, `ml`, 2 × 10,000": f"{EXAMPLES / 'faces_speed.yaml'} {LONG}",
    "faces_accuracy, `ml`, 10,000": f"{EXAMPLES / 'faces_accuracy.yaml'} {LONG}",
    "embodied, `laplace`, 10,000": f"{ROOT / 'config/config.yaml'} {LONG} --set fit.engine=laplace "
    "--set 'grid={subj_n: [150], b1: [0.4]}'",
    **{f"{path.stem}, whole": str(path) for path in sorted(EXAMPLES.glob("bf_*.yaml"))},
}


def report(label, command, folder, expected=0):
    (program, *arguments), stored = shlex.split(command), fit_seconds(folder)
    seconds, cpu, megabytes = measure_command([BIN / program, *arguments], folder, expected)
    fitting = fit_seconds(folder) - stored
    beyond = f"{1 - fitting / cpu:.0%}" if fitting else ""
    print(f"| {label} | {seconds:.2f} | {beyond} | {megabytes:.0f} |", flush=True)


def main():
    all_needs().set_up()
    print("| Command | Seconds | CPU beyond the fits | Peak MB |\n|---|--:|--:|--:|")
    for label, command in RUNS.items():
        with tempfile.TemporaryDirectory() as folder:
            report(f"{label}, 1,000 t-tests", command, folder)
            report(f"{label}, nothing to do", command, folder)
            for name, rest in AFTER_A_RUN.items() if label == "`prestudy run`" else ():
                report(name, f"prestudy {rest}", folder, 2 * name.startswith("Refus"))
    for label, arguments in LONG_RUNS.items():
        with tempfile.TemporaryDirectory() as folder:
            report(label, f"prestudy run {arguments}", folder)


if __name__ == "__main__":
    main()
