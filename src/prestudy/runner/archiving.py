"""What goes into a finished run's archive. The results go in as they are, whatever made them."""

import json
import os
from contextlib import nullcontext
from pathlib import Path
from typing import get_args

from prestudy.errors import InputError
from prestudy.files import refuse_to_overwrite
from prestudy.report.archive_readme import archive_readme
from prestudy.report.origin import fitted_with
from prestudy.runner.plan import Plan, open_results
from prestudy.runner.retelling import require_stored
from prestudy.store.archive import INDEX, Contents, write_archive
from prestudy.store.folder import Stage
from prestudy.store.format import FORMAT_VERSION
from prestudy.store.methods import software
from prestudy.study.study import Study
from prestudy.toolchain.program import SOURCE

_DESCRIPTION = "A simulation study of power and precision, made by prestudy. See README.md."


def archive_run(study: Study, directory: Path, path: Path, license: str | None = None) -> None:
    refuse_to_overwrite(path)
    plan = open_results(study, directory)
    require_stored(plan)
    # No run can be at work in a folder that is read-only.
    is_writable = os.access(plan.folder.path, os.W_OK)
    with plan.folder.locked() if is_writable else nullcontext():
        if not (plan.has_tables() and plan.folder.has_figures()):
            raise InputError(
                f"{plan.folder.path} has all fits, but not the tables and figures of this study. "
                "Use prestudy report first, with the same --set options"
            )
        if is_writable:
            plan.write_specs()
        for key, reps in plan.reps.items():
            # Reading checks every page's checksum, so that no damage is sealed in.
            plan.folder.blocks(key).read(reps, with_quantiles=True)
        write_archive(path, _contents(plan, license), study.name, _DESCRIPTION, license)


def _contents(plan: Plan, license: str | None) -> Contents:
    study, folder, provenance = plan.study, plan.folder, plan.folder.provenance()
    index = {
        "format": FORMAT_VERSION,
        # Under the study's name, which may have come from the file's.
        "study": f"{study.name}.yaml",
        "changes": list(study.changes),
        "results": f"results/{study.name}",
    }
    fitted = fitted_with(provenance)[-1]
    pins = "".join(f"{n}=={fitted.get(n, v)}\n" for n, v in provenance["packages"].items())
    results = []
    for stage in get_args(Stage):
        results += [folder.record_path(stage), *folder.outputs(stage)]
    program = sorted(SOURCE.rglob("*.stan")) if _used_this_program(plan) else []
    return {
        "README.md": archive_readme(index, provenance, bool(program), license).encode(),
        INDEX: json.dumps(index, indent=1).encode(),
        f"{study.name}.yaml": study.path,
        "constraints.txt": pins.encode(),
        **_named("stan", SOURCE, program),
        **_named(f"results/{study.name}", folder.path, results + folder.behind_tables()),
    }


def _used_this_program(plan: Plan) -> bool:
    """Another release's is not here to be packed, and this one must not pass for it."""
    made_by = [described["software"] for described in plan.described.values()]
    on_stan = [used for used in made_by if "cmdstan" in used]
    return bool(on_stan) and all(used == software("stan") for used in on_stan)


def _named(prefix: str, folder: Path, files: list[Path]) -> dict[str, Path]:
    return {f"{prefix}/{file.relative_to(folder).as_posix()}": file for file in files}
