"""`prestudy init`."""

import shlex
from argparse import Namespace
from pathlib import Path

from prestudy.errors import InputError, unknown_name
from prestudy.files import atomically, refuse_to_overwrite
from prestudy.resources import ROOT

_SCHEMA = ".study.schema.json"


def execute(options: Namespace) -> None:
    examples = {file.stem: file for file in sorted((ROOT / "config" / "examples").glob("*.yaml"))}
    examples["embodied"] = ROOT / "config" / "config.yaml"
    name = options.example or "starter"
    if name not in examples:
        raise InputError(unknown_name("example", name, examples))
    path = options.out or Path(f"{options.example or 'study'}.yaml")
    refuse_to_overwrite(path)
    with atomically(path.parent / _SCHEMA) as unfinished:
        unfinished.write_bytes((ROOT / "workflow" / "study.schema.json").read_bytes())
    with atomically(path) as unfinished:
        text = examples[name].read_text("utf-8")
        unfinished.write_text(f"# yaml-language-server: $schema={_SCHEMA}\n{text}", "utf-8")
    print(f"Wrote {path}. Edit it, then: prestudy check {shlex.quote(str(path))}")
    if not options.example:
        print(f"Other examples: {', '.join(other for other in examples if other != name)}")
