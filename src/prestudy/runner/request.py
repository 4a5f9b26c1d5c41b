"""What is asked of one run of the workflow: by `prestudy run`, by options, or by a module."""

import json
import os
import pickle
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from prestudy.errors import require
from prestudy.resources import ROOT
from prestudy.runner.plan import Plan, plan_run
from prestudy.runner.sizing import Sizing
from prestudy.simulation.loading import load_study

# Not --configfile: Snakemake's reader would choke on some valid files, and can evaluate code.
_VARIABLE = "PRESTUDY_REQUEST"
_DEFAULT_STUDY = Path("config/config.yaml")


@dataclass(frozen=True)
class Request:
    # For the results in the workflow's own directory.
    plan: Plan
    # The id of the process that started the run, which ends with it.
    launcher: int | None = None
    # Names the run's markers, so that none of an earlier run can be taken for this one's.
    run_id: str = field(default_factory=lambda: secrets.token_hex(4))

    @contextmanager
    def handed_over(self) -> Iterator[dict[str, str]]:
        """Yields the variable by which a child process finds it, in a private file."""
        with TemporaryDirectory(prefix="prestudy-") as folder:
            (file := Path(folder) / "request").write_bytes(pickle.dumps(self))
            yield {_VARIABLE: str(file)}

    @classmethod
    def launched(cls) -> Self | None:
        path = os.environ.get(_VARIABLE)
        return pickle.loads(Path(path).read_bytes()) if path else None

    @classmethod
    def of_options(cls, files: Sequence[Path], changes: Mapping[str, Any], sizing: Sizing) -> Self:
        """From Snakemake's --configfile and --config."""
        require(len(files) <= 1, "a study is one file; give --configfile once")
        default = _DEFAULT_STUDY if _DEFAULT_STUDY.exists() else ROOT / _DEFAULT_STUDY
        stated = [f"{key}={_as_yaml(value)}" for key, value in changes.items()]
        study = load_study(Path(files[0] if files else default), stated)
        return cls(plan_run(study, Path(), sizing))

    @classmethod
    def of_module(cls, config: Mapping[str, Any], sizing: Sizing) -> Self:
        """`study` names the file, and any other key changes it."""
        require("study" in config, 'the module needs its file, as in config: {"study": "my.yaml"}')
        changes = {key: value for key, value in config.items() if key != "study"}
        return cls.of_options([config["study"]], changes, sizing)


def _as_yaml(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
