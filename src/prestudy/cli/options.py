"""Each command's options and help."""

import argparse
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="prestudy",
        description="How large must a study be? Power and precision by simulation.",
        epilog="Exit status: 0 done, 1 the run failed, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=f"prestudy {version('prestudy')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (
        _add_init,
        _add_check,
        _add_run,
        _add_status,
        _add_simulate,
        _add_fit,
        _add_effects,
        _add_clean,
        _add_archive,
        _add_verify,
    ):
        add(commands)
    return parser


def _command(commands: Any, name: str, summary: str, example: str) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=summary,
        description=summary,
        epilog=f"example:\n  prestudy {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def _add_repeated(parser: argparse.ArgumentParser, flag: str, form: str, summary: str) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar=form, help=f"{summary}; repeatable"
    )


def _add_study(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, metavar="STUDY", help="the study file")
    _add_repeated(parser, "--set", "KEY=VALUE", "change a dotted key to a YAML value; null deletes")


def _add_results(parser: argparse.ArgumentParser) -> None:
    _add_study(parser)
    parser.add_argument(
        "--directory",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="results are in DIR/results/<name>",
    )


def _add_init(commands: Any) -> None:
    parser = _command(commands, "init", "Write a commented study file to start from.", "pre_post")
    parser.add_argument("example", nargs="?", metavar="EXAMPLE", help="default: a simple trial")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: study.yaml, or EXAMPLE.yaml"
    )


def _add_check(commands: Any) -> None:
    summary = "Validate a study, and show its conditions, its parameters and what it will cost."
    parser = _command(commands, "check", summary, "study.yaml --cell people=40")
    _add_results(parser)
    parser.add_argument("--cell", default="", metavar="AXIS=VALUE,...", help="default: the last")


def _add_run(commands: Any) -> None:
    parser = _command(
        commands,
        "run",
        "Simulate and fit a study, then print its power table.",
        "study.yaml --set reps=1000 --set 'grid.b1=[0.4]'\n\nOptions after -- go to Snakemake.",
    )
    _add_results(parser)
    parser.add_argument("--cores", type=int, metavar="N", help="jobs at once (default: all cores)")
    parser.add_argument("--block-size", type=int, metavar="N", help="most replications in one job")
    parser.add_argument("--dry-run", action="store_true", help="say what would run, and stop")
    parser.add_argument(
        "--no-figures", dest="figures", action="store_false", help="only the tables and the answer"
    )
    cluster = parser.add_argument_group("on a cluster")
    cluster.add_argument("--profile", metavar="NAME_OR_PATH", help="slurm, euler, or your own")
    cluster.add_argument("--account", metavar="NAME", help="default: $SBATCH_ACCOUNT, or SLURM's")
    cluster.add_argument(
        "--partition", metavar="NAME", help="default: $SBATCH_PARTITION, or SLURM's"
    )
    cluster.add_argument("--jobs", type=int, metavar="N", help="most jobs queued or running")
    cluster.add_argument(
        "--job-minutes", type=int, metavar="N", help="the length of job to aim for"
    )
    cluster.add_argument("--submit", action="store_true", help="run the controller as a job too")
    cluster.add_argument(
        "--hours", type=int, default=24, metavar="N", help="that job's time limit (default: 24)"
    )


def _add_status(commands: Any) -> None:
    summary = "Show what is done, missing, flagged or failed, and the power so far."
    _add_results(_command(commands, "status", summary, "study.yaml"))


def _add_clean(commands: Any) -> None:
    summary = "Remove the stored blocks that the study no longer uses, after asking."
    parser = _command(commands, "clean", summary, "study.yaml")
    _add_results(parser)
    parser.add_argument("--yes", action="store_true", help="do not ask")


def _add_archive(commands: Any) -> None:
    summary = "Pack a finished run into one zip file, to deposit with a paper."
    parser = _command(commands, "archive", summary, "study.yaml --out study.zip")
    _add_results(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.zip", help="a new file")


def _add_verify(commands: Any) -> None:
    summary = "Check an archive's files, and optionally recompute some replications."
    parser = _command(commands, "verify", summary, "study.zip --rerun 5")
    parser.add_argument("archive", type=Path, metavar="FILE.zip")
    parser.add_argument("--rerun", type=int, default=0, metavar="K", help="how many to recompute")


def _add_simulate(commands: Any) -> None:
    parser = _command(
        commands,
        "simulate",
        "Write the very data set that one replication fits.",
        "study.yaml --cell subj_n=100,b1=0.4 --rep 1 --out data.csv",
    )
    _add_study(parser)
    parser.add_argument("--cell", default="", metavar="AXIS=VALUE,...", help="a value on each axis")
    parser.add_argument("--rep", type=int, default=1, help="the replication, from 1 (default: 1)")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="CSV or .parquet (default: print it)"
    )


@dataclass
class _Listed:
    """Names from the table of families, read only for the help.

    The table imports NumPy, which must wait until `main` has limited its threads.
    """

    listing: str

    def __str__(self) -> str:
        return ", ".join(getattr(import_module("prestudy.families.table"), self.listing))


def _add_fit(commands: Any) -> None:
    parser = _command(
        commands,
        "fit",
        "Fit one data set, such as a pilot, and turn it into a study.",
        "pilot.csv --formula 'correct ~ group + (1 | id)' --family bernoulli \\\n"
        "    --write-study study.yaml --effect grouptreated=0.2,0.4",
    )
    parser.add_argument("data", type=Path, metavar="DATA", help="CSV, TSV, xlsx or Parquet")
    parser.add_argument("--formula", required=True, help="as in lme4 and brms")
    family, link = parser.add_argument("--family", required=True), parser.add_argument("--link")
    # Afterwards, since from Python 3.14 `add_argument` formats the help at once.
    vars(family).update(help="%(names)s", names=_Listed("FAMILIES"))
    vars(link).update(help="in place of the family's usual one: %(names)s")
    vars(link).update(names=_Listed("OTHER_LINKS"))
    _add_repeated(parser, "--prior", "KEY=DIST", "by class or parameter, as in 'b=normal(0, 1)'")
    _add_repeated(parser, "--levels", "NAME=A,B", "a factor's levels, the reference first")
    _add_repeated(parser, "--coding", "NAME=CODING", "treatment (default), centered or sum")
    _add_repeated(parser, "--estimand", "NAME=EXPR", "a function of the parameters to report")
    parser.add_argument("--engine", default="stan", help="stan (default), laplace or ml")
    for setting in ("chains", "draws", "warmup", "adapt-delta"):
        parser.add_argument(f"--{setting}", metavar="N", help="for the stan engine")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, '.' or ',', where the file leaves it open",
    )
    parser.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    parser.add_argument(
        "--encoding", metavar="NAME", help="of a text file that is not UTF-8, such as cp1252"
    )
    parser.add_argument("--json", action="store_true", help="print nothing but the result as JSON")
    parser.add_argument(
        "--figures", type=Path, metavar="DIR", help="draw the data and the fit into DIR"
    )
    parser.add_argument(
        "--write-study", type=Path, metavar="FILE", help="write a study like this pilot"
    )
    _add_repeated(parser, "--effect", "NAME=V1,V2", "the effect sizes that the study should detect")
    parser.add_argument("--vary", metavar="UNIT", help="the unit whose number the study varies")


def _add_effects(commands: Any) -> None:
    parser = _command(
        commands,
        "effects",
        "Show effects on a binary outcome as log-odds, odds ratios and probabilities.",
        "--intercept -0.17 0.15 0.4\n  prestudy effects --probabilities 0.46 0.56",
    )
    scale = parser.add_mutually_exclusive_group(required=True)
    scale.add_argument(
        "--intercept",
        type=float,
        metavar="LOG_ODDS",
        help="of the control group; the values are log odds ratios",
    )
    scale.add_argument(
        "--probabilities",
        type=float,
        metavar="CONTROL",
        help="the control group's; the values are the treated group's",
    )
    parser.add_argument(
        "values", type=float, nargs="+", metavar="VALUE", help="one for each effect"
    )
