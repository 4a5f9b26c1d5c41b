"""What goes into a finished run's archive."""

import json
from pathlib import Path
from typing import get_args

from prestudy.errors import InputError, RunError
from prestudy.files import read_json, refuse_to_overwrite
from prestudy.report.archive_readme import archive_readme
from prestudy.runner.plan import Plan, plan_run
from prestudy.store.archive import INDEX, Contents, write_archive
from prestudy.store.folder import Stage
from prestudy.store.format import FORMAT_VERSION
from prestudy.study.study import Study
from prestudy.toolchain.program import SOURCE


def archive_run(study: Study, directory: Path, path: Path) -> None:
    refuse_to_overwrite(path)
    plan = plan_run(study, directory)
    if plan.make_figures:
        what = f"{plan.fits:,} fits are missing" if plan.jobs else "its tables or figures are not"
        raise InputError(
            f"{plan.folder.path} must be up to date with the study, but {what}. "
            "Use prestudy run first, with the same --set options"
        )
    provenance = read_json(plan.folder.path / "provenance.json")
    index = {
        "format": FORMAT_VERSION,
        # Under the study's name, which may have come from the file's.
        "study": f"{study.name}.yaml",
        "changes": list(study.changes),
        "results": f"results/{study.name}",
    }
    pins = "".join(f"{name}=={version}\n" for name, version in provenance["packages"].items())
    contents: Contents = {
        "README.md": archive_readme(index, provenance).encode(),
        INDEX: json.dumps(index, indent=1).encode(),
        f"{study.name}.yaml": study.path,
        "constraints.txt": pins.encode(),
        **_named("stan", SOURCE, sorted(SOURCE.rglob("*.stan"))),
        **_named(f"results/{study.name}", plan.folder.path, _result_files(plan)),
    }
    description = "A simulation study of power and precision, made by prestudy. See README.md."
    with plan.folder.locked():
        if not plan.folder.is_current("tables", plan.manifest.tables_fingerprint()):
            raise RunError("another run changed the results meanwhile")
        for key, spec in plan.all_specs.items():
            plan.folder.blocks(key).write_spec(spec)
        for key in plan.specs:
            # Reading checks every page's checksum, so that no damage is sealed in.
            plan.folder.blocks(key).read(plan.reps[key], with_quantiles=True)
        write_archive(path, contents, study.name, description)


def _result_files(plan: Plan) -> list[Path]:
    files = []
    for stage in get_args(Stage):
        files += [plan.folder.record_path(stage), *plan.folder.outputs(stage)]
    return files + plan.used_files()


def _named(prefix: str, folder: Path, files: list[Path]) -> dict[str, Path]:
    return {f"{prefix}/{file.relative_to(folder).as_posix()}": file for file in files}
