from pathlib import Path

# A job that was submitted to a cluster reads this file again. It must not see the study, which
# may have been edited since: all it needs is in its wildcards and under its key.
controller = None
if workflow.is_main_process:
    from prestudy.pipeline.controller import Controller

    # Not `config`: Snakemake's reader merges files, and turns `no` and `010` into other things.
    controller = Controller(
        workflow.overwrite_configfiles,
        workflow.config_settings.config,
        workflow.resource_settings.cores or 1,
    )

RESULTS = "results/{study}"
SCRATCH = "results/{study}/.work/runs/{run}"


wildcard_constraints:
    study="[^/]+",
    run="[0-9a-f]+",
    key="[0-9a-f]+",
    first="[0-9]+",
    last="[0-9]+",


def planned(stage):
    """The markers of the stage's jobs that this run needs."""
    return getattr(controller, stage) if controller else []


def script(name):
    """The command that runs a script."""
    return [sys.executable, "-P", str(Path(workflow.basedir, "scripts", f"{name}.py"))]


def results_folder(wildcards):
    return RESULTS.format(study=wildcards.study)
