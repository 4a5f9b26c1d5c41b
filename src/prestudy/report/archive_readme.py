"""The README.md of an archive."""

import shlex
from typing import Any

from prestudy.report.origin import fitting_releases, outdated_lines, software_lines
from prestudy.store.archive import NO_LICENSE
from prestudy.study.engines import TRAITS

_README = """\
# {name}: a simulation study of power and precision

Made by prestudy {version}{commit}{cmdstan}, on {created}.{origin}
It has {cells:,} cells of up to {reps:,} replications.

{license}

| File | Holds |
|---|---|
| `{study}` | The study as written{changed} |
| `{results}/provenance.json` | Each cell as resolved; the versions of all software |
| `{results}/report.html`, `*.csv`, `figures/` | The results |
| `{results}/*.parquet`, `blocks/` | Each replication's results |
{program}| `constraints.txt` | The packages' versions, for pip |
| `SHA256SUMS`, `ro-crate-metadata.json` | Checksums and RO-Crate metadata |

## To reproduce it

Check the files, then simulate and fit five replications again:

    prestudy verify ARCHIVE.zip --rerun 5

To remake the tables and figures from the stored fits, unpack the archive. Then, with this or any
later release:

    rm {folder}/*.csv
    prestudy report {arguments}

To fit everything again, get the source of prestudy {fitted_by}. Then:

    pip install -c constraints.txt PATH_TO_PRESTUDY
    rm -r {folder}/blocks
    prestudy run {arguments}

The tables then agree within Monte Carlo error.
"""


def archive_readme(
    index: dict[str, Any], provenance: dict[str, Any], has_program: bool, license: str | None
) -> str:
    code = provenance["prestudy"]
    edits = ", with uncommitted edits" if code.get("dirty") else ""
    changes = [part for change in index["changes"] for part in ("--set", change)]
    origin = software_lines(provenance) + outdated_lines(provenance)
    fits = [cell["spec"]["fit"] for cell in provenance["cells"] if "fit" in cell["spec"]]
    uses_cmdstan = any(TRAITS[fit["engine"]].needs_cmdstan for fit in fits)
    return _README.format(
        **index,
        name=provenance["study"]["name"],
        version=code["version"],
        commit=f" (commit {code['commit']}{edits})" if code.get("commit") else "",
        cmdstan=f" with CmdStan {provenance['cmdstan']}"
        * bool(uses_cmdstan and provenance["cmdstan"]),
        origin="".join(f"\n{line}" for line in origin),
        license=f"Licence: {license}" if license else NO_LICENSE,
        program="| `stan/` | The Stan program of the `stan` engine |\n" * has_program,
        fitted_by=fitting_releases(provenance),
        created=provenance["created"][:10],
        cells=len(provenance["cells"]),
        reps=provenance["study"]["reps"],
        changed="; it was run with the `--set` options below" if changes else "",
        folder=shlex.quote(index["results"]),
        arguments=shlex.join([index["study"], *changes]),
    )
