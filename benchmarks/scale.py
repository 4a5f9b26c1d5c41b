"""The workflow at scale: 1,000 cells of 1,000 replications, and 10 million stored rows.

    python benchmarks/scale.py

No fit is run. The stored blocks are synthetic, and as many and as large as the plan's.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from peers import measure_command

import prestudy
from prestudy.inference.estimates import PROBABILITIES
from prestudy.runner.plan import plan_run
from prestudy.runner.venue import Venue
from prestudy.store.estimates import SCHEMA

ROOT = Path(__file__).resolve().parents[1]


def write_study(folder):
    study = yaml.safe_load((ROOT / "config" / "config.yaml").read_text())
    study["reps"] = 1000
    study["grid"] = {"subj_n": list(range(20, 420, 10)), "b1": [n / 20 for n in range(25)]}
    # Ten rows for each fit, and a goal that reads the stored quantiles.
    study["estimands"] |= {"odds_ratio": "exp(groupembodied)", "base": "inv_logit(Intercept)"}
    study["goals"]["equal"] = {"parameter": "delta_p", "inside": [-0.1, 0.1], "level": 0.9}
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yaml"


def measure(label, folder, *arguments):
    seconds, _, megabytes = measure_command([sys.executable, *arguments], folder)
    print(f"| {label} | {seconds:.1f} | {megabytes:,.0f} |", flush=True)


def store_blocks(plan):
    generator = np.random.default_rng(1)
    plan.begin()
    for key, span, _ in (task for job in plan.jobs for task in job.tasks):
        names = [*plan.specs[key].truth, *plan.specs[key].estimands]
        size = len(span.reps) * len(names)
        columns = {
            field.name: generator.normal(size=size) if field.type == pa.float64() else [""] * size
            for field in SCHEMA
        }
        quantiles = generator.normal(size=size * len(PROBABILITIES))
        columns |= {
            "rep": np.repeat(span.reps, len(names)),
            "parameter": names * len(span.reps),
            "status": ["ok"] * size,
            "singular": np.zeros(size, dtype=bool),
            "divergences": np.zeros(size, dtype=int),
            "upper": columns["lower"] + generator.uniform(size=size),
            "quantiles": pa.ListArray.from_arrays(
                np.arange(size + 1) * len(PROBABILITIES), quantiles
            ),
        }
        path = plan.folder.blocks(key).path(span)
        pq.write_table(
            pa.table(columns, SCHEMA), path, use_dictionary=False, write_page_checksum=True
        )


def main():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        study = prestudy.load(write_study(folder))
        for profile in ("euler", None):
            plan = plan_run(study, folder, Venue(profile=profile).sizing)
            # Its blocks, a marker and a log for each job; a spec for each cell.
            files = sum(len(job.tasks) + 2 for job in plan.jobs) + len(plan.specs)
            print(f"{profile or 'local'}: {len(plan.jobs):,} jobs, at most {files:,} files")

        print("\n| Step | Seconds | Peak MB |\n|---|--:|--:|")
        measure(
            "`prestudy run --dry-run`", folder, "-m", "prestudy", "run", "study.yaml", "--dry-run"
        )
        snakemake = ("-m", "snakemake", "-s", ROOT / "Snakefile", "--configfile", "study.yaml")
        measure("`snakemake --dry-run`", folder, *snakemake, "--dry-run", "--cores", "2")
        store_blocks(plan)
        for stage in ("tables", "figures"):
            measure(stage.capitalize(), folder, ROOT / "scripts" / f"{stage}.py", plan.folder.path)
        rows = pq.read_metadata(plan.folder.path / "estimates.parquet").num_rows
        print(f"\nestimates.parquet has {rows:,} rows")


if __name__ == "__main__":
    main()
