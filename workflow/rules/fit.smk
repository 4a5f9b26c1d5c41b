# A job stores its blocks itself, and its output is a mark that it has done so in this run.
# Snakemake deletes the outputs of a job that fails or starts again, and must not delete a block.


rule fit:
    """Simulate and fit a block of one cell's replications, or those of several cheap cells."""
    input:
        planned("programs"),
    output:
        touch(f"{SCRATCH}/fit-{{round}}-{{job}}"),
    log:
        f"{SCRATCH}/fit-{{round}}-{{job}}.log",
    priority: longest_first
    resources:
        **requests("fit"),
    params:
        command=script("fit"),
        folder=results_folder,
        blocks=blocks_of_job,
        # Hundreds of jobs may share a cluster's file system.
        tick_seconds=15 if workflow.remote_exec else 0.2,
    message:
        "Fitting replications {params.blocks}"
    shell:
        "{params.command:q} {params.folder:q} {wildcards.run} {wildcards.round} {wildcards.job}"
        " {params.tick_seconds} 2> {log:q}"


rule audit:
    """Refit some of the approximated replications with stan."""
    input:
        planned("programs"),
        fits_to_audit,
    output:
        touch(f"{SCRATCH}/audit-{{round}}-{{job}}"),
    log:
        f"{SCRATCH}/audit-{{round}}-{{job}}.log",
    resources:
        **requests("audit"),
    params:
        command=script("audit"),
        folder=results_folder,
    shell:
        "{params.command:q} {params.folder:q} {wildcards.run} {wildcards.round} {wildcards.job}"
        " 2> {log:q}"


checkpoint end_of_round:
    """Once a round's fits and refits are stored, the next round is planned."""
    input:
        jobs_of_round,
    output:
        touch(f"{SCRATCH}/round-{{round}}"),
