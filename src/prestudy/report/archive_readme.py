"""The README.md of an archive."""

import shlex
from typing import Any

_README = """\
# {name}: a simulation study of power and precision

Made by prestudy {version}{commit} with CmdStan {cmdstan}, on {created}.
It has {cells:,} cells of up to {reps:,} replications.

| File | Holds |
|---|---|
| `{study}` | The study as written{changed} |
| `{results}/provenance.json` | Each cell as resolved; the versions of all software |
| `{results}/report.html`, `*.csv`, `figures/` | The results |
| `{results}/*.parquet`, `blocks/` | Each replication's results |
| `stan/` | The Stan program of the `stan` engine |
| `constraints.txt` | The packages' versions, for pip |
| `SHA256SUMS`, `ro-crate-metadata.json` | Checksums and RO-Crate metadata |

## To reproduce it

Check the files, then simulate and fit five replications again:

    prestudy verify ARCHIVE.zip --rerun 5

To remake the tables, unpack the archive and get the source of this version of prestudy. Then:

    pip install -c constraints.txt PATH_TO_PRESTUDY
    rm {folder}/*.csv
    {command}

With the same code and versions, that uses the stored blocks and gives the same tables; only
`provenance.json` and `.tables.json` change. With others, or without `blocks/`, it fits everything
again, and the tables agree within Monte Carlo error.
"""


def archive_readme(index: dict[str, Any], provenance: dict[str, Any]) -> str:
    code = provenance["prestudy"]
    edits = ", with uncommitted edits" if code.get("dirty") else ""
    changes = [part for change in index["changes"] for part in ("--set", change)]
    return _README.format(
        **index,
        name=provenance["study"]["name"],
        version=code["version"],
        commit=f" (commit {code['commit']}{edits})" if code.get("commit") else "",
        cmdstan=provenance["cmdstan"],
        created=provenance["created"][:10],
        cells=len(provenance["cells"]),
        reps=provenance["study"]["reps"],
        changed="; it was run with the `--set` options below" if changes else "",
        folder=shlex.quote(index["results"]),
        command=shlex.join(["prestudy", "run", index["study"], *changes]),
    )
