import os
from pathlib import Path

# A job that was submitted to a cluster reads this file again. It must not see the study, which
# may have been edited since: all it needs is in its wildcards and under its key.
controller = None
if workflow.is_main_process:
    from prestudy.run.exits import as_program

    with as_program():
        from prestudy.memory import free_megabytes
        from prestudy.run.controller import Controller
        from prestudy.run.sizing import Sizing

    limits = workflow.resource_settings
    job_minutes = (
        limits.resources["job_minutes"].value if "job_minutes" in limits.resources else None
    )
    slots = limits.nodes if job_minutes else limits.cores
    # Not `config`: Snakemake's reader merges files, and turns `no` and `010` into other things.
    controller = Controller(
        workflow.overwrite_configfiles,
        workflow.config_settings.config,
        Sizing(slots or 1, job_minutes),
    )
    # On one machine, only as many jobs run at once as fit into its memory.
    if "local_memory" in limits.resources:
        shared_megabytes = limits.resources["local_memory"].value
    else:
        shared_megabytes = int(free_megabytes())
        workflow.register_resource("local_memory", shared_megabytes)

RESULTS = "results/{study}"
SCRATCH = "results/{study}/.work/runs/{run}"


wildcard_constraints:
    study="[^/]+",
    run="[0-9a-f]+",
    key="[0-9a-f]+",
    round="[0-9]+",
    first="[0-9]+",
    last="[0-9]+",


def planned(stage):
    """The markers of the stage's jobs that this run needs."""
    return getattr(controller, stage) if controller else []


def fits_of_cell(wildcards):
    return controller.fits_of_cell(wildcards.key) if controller else []


def jobs_of_round(wildcards):
    return controller.jobs(int(wildcards.round)) if controller else []


def all_fits(wildcards):
    """Where replications or the audit's refits go on as needed, each round decides the next."""
    if controller is None:
        return []
    number, ended = 0, []
    while not controller.round(number).is_last_round:
        ended += checkpoints.end_of_round.get(**wildcards, round=number).output
        number += 1
    return ended + controller.jobs(number)


def requests(rule):
    """What a rule's jobs ask of a cluster. Memory is by CPU, since Euler refuses --mem."""

    def amount(resource):
        return lambda wildcards, attempt: controller.cost(rule, wildcards).request(
            resource, attempt
        )

    def local_memory(wildcards):
        """A job that needs more than is free just now runs alone."""
        needed = int(controller.cost(rule, wildcards).megabytes)
        return min(needed, shared_megabytes) if workflow.local_exec else 0

    if controller is None:
        return {}
    # The SLURM plugin would override these variables of sbatch's with its own guesses.
    chosen = {
        f"slurm_{name}": os.environ.get(f"SBATCH_{name.upper()}")
        for name in ("account", "partition")
    }
    amounts = {resource: amount(resource) for resource in ("runtime", "mem_mb_per_cpu")}
    amounts["local_memory"] = local_memory
    return amounts | {resource: value for resource, value in chosen.items() if value}


def longest_first(wildcards):
    """So that the last jobs to start are short, and all cores finish together."""
    return controller.cost("fit", wildcards).seconds if controller else 0


def script(name):
    """The command that runs a script."""
    return [sys.executable, "-P", str(Path(workflow.basedir, "scripts", f"{name}.py"))]


def results_folder(wildcards):
    return RESULTS.format(study=wildcards.study)
