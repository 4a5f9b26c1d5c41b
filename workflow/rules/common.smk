import os
import re
import sys
from collections import Counter

from prestudy.resources import ROOT
from prestudy.words import counted

# A job that was submitted to a cluster reads this file again. It must not see the study, which
# may have been edited since: all it needs is in the results folder.
controller = None
if workflow.is_main_process:
    from prestudy.runner.exits import as_program, reporting_errors

    with as_program():
        from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

        from prestudy.memory import free_megabytes
        from prestudy.runner.controller import Controller
        from prestudy.runner.request import Request
        from prestudy.runner.sizing import Sizing

    limits = workflow.resource_settings
    job_minutes = (
        limits.resources["job_minutes"].value if "job_minutes" in limits.resources else None
    )
    sizing = Sizing((limits.nodes if job_minutes else limits.cores) or 1, job_minutes)
    with reporting_errors():
        if workflow.modifier.is_main_snakefile():
            # Not `config`: Snakemake's reader merges files, and misreads `no` and `010`.
            files, changes = workflow.overwrite_configfiles, workflow.config_settings.config
            request = Request.launched() or Request.of_options(files, changes, sizing)
        else:
            request = Request.of_module(config, sizing)
        controller = Controller(request)
    # Under the plugin's own name, so that every SLURM profile and --slurm-* option serves.
    if ExecutorPluginRegistry().is_installed("slurm"):
        from prestudy.runner.slurm import Executor as SlurmExecutor

        SlurmExecutor.scratch = request.plan.folder.scratch(request.run_id)
        ExecutorPluginRegistry().get_plugin("slurm").executor = SlurmExecutor
    # On one machine, only as many jobs run at once as fit into its memory.
    if "local_memory" in limits.resources:
        shared_megabytes = limits.resources["local_memory"].value
    else:
        shared_megabytes = int(free_megabytes())
        workflow.register_resource("local_memory", shared_megabytes)

RESULTS = "results/{study}"
SCRATCH = "results/{study}/.work/runs/{run}"


wildcard_constraints:
    study=re.escape(controller.name) if controller else "[^/]+",
    run="[0-9a-f]+",
    round="[0-9]+",
    job="[0-9]+",


def planned(stage):
    """The files of this stage that the run needs."""
    return getattr(controller, stage) if controller else []


def made_by(stage):
    """The input of a table or figure: none if it is up to date, and until then its checkpoint."""

    def wait(wildcards):
        if marker := getattr(controller, stage):
            if workflow.executor_plugin and not workflow.dryrun:
                # Not in `onstart`, which Snakemake skips in a module.
                controller.start(workflow.local_exec)
            # Snakemake goes by dates, and would keep a table that the plan knows to be stale.
            workflow.dag.forcefiles.update(marker)
            getattr(checkpoints, stage).get(study=wildcards.study, run=controller.run_id)
            reconsider_jobs_after(marker)
        controller.require_made(stage, wildcards.file)
        return []

    return wait


def reconsider_jobs_after(marker):
    """They were due because their input might change. Let Snakemake see whether it did."""
    dag = workflow.dag
    for job in dag.bfs(dag.depending, *(job for job in dag.jobs if job.output == marker)):
        dag.reason(job).updated_input_run.clear()


def fits_to_audit(wildcards):
    return controller.fits_to_audit(wildcards) if controller else []


def blocks_of_job(wildcards):
    """For the log, as in `1-200 of 60 cells`."""
    tasks = controller.job("fit", wildcards).tasks if controller else []
    spans = Counter(task.span for task in tasks)
    return ", ".join(f"{span} of {counted(cells, 'cell')}" for span, cells in spans.items())


def jobs_of_round(wildcards):
    return controller.markers(int(wildcards.round)) if controller else []


def all_fits(wildcards):
    """Where replications or the audit's refits go on as needed, each round decides the next."""
    if controller is None:
        return []
    number, ended = 0, []
    while not controller.round(number).is_last_round:
        ended += checkpoints.end_of_round.get(**wildcards, round=number).output
        number += 1
    return ended + controller.markers(number)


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
    return [sys.executable, "-P", str(ROOT / "scripts" / f"{name}.py")]


def results_folder(wildcards):
    return RESULTS.format(study=wildcards.study)
