"""What is asked of one run of the workflow, by `prestudy run` or by Snakemake's own options."""

import json
import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from prestudy.errors import InputError
from prestudy.resources import ROOT

# Not --configfile: Snakemake's reader would choke on some valid files, and can evaluate code.
_VARIABLE = "PRESTUDY_REQUEST"
_DEFAULT_STUDY = Path("config/config.yaml")


@dataclass(frozen=True)
class Request:
    study: str
    changes: Sequence[str] = ()
    # The fields of a `Sizing`, unless Snakemake's settings are to decide them.
    sizing: Mapping[str, Any] | None = None
    # Of the study as the launcher read it.
    digest: str | None = None
    # Whether the run ends when its standard input does: a launcher holds the other end.
    is_launched: bool = False
    # The last to make.
    stage: str = "figures"
    # Names the run's markers, so that none of an earlier run can be taken for this one's.
    run_id: str = field(default_factory=lambda: secrets.token_hex(4))

    def as_environment(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def current(cls, config_files: Sequence[Path], overrides: Mapping[str, Any]) -> Self:
        """The launcher's, or else the one that --configfile and --config make."""
        if launched := os.environ.get(_VARIABLE):
            return cls(**json.loads(launched))
        if len(config_files) > 1:
            raise InputError("a study is one file; give --configfile once")
        default = _DEFAULT_STUDY if _DEFAULT_STUDY.exists() else ROOT / _DEFAULT_STUDY
        changes = [f"{key}={_as_yaml(value)}" for key, value in overrides.items()]
        return cls(str(config_files[0] if config_files else default), changes)


def _as_yaml(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
