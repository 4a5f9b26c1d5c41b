rule fit:
    """Simulate and fit one block of replications of one cell."""
    input:
        planned("programs"),
    output:
        touch(f"{SCRATCH}/fit-{{key}}-{{first}}-{{last}}"),
    log:
        f"{SCRATCH}/fit-{{key}}-{{first}}-{{last}}.log",
    priority: longest_first
    conda:
        "../environment.yaml"
    resources:
        **requests("fit"),
    params:
        command=script("fit"),
        folder=results_folder,
    shell:
        "{params.command:q} {params.folder:q} {wildcards.run} {wildcards.key}"
        " {wildcards.first} {wildcards.last} 2> {log:q}"


checkpoint end_of_round:
    """Once a round's fits and refits are stored, the next round is planned."""
    input:
        jobs_of_round,
    output:
        touch(f"{SCRATCH}/round-{{round}}"),
    localrule: True


rule audit:
    """Refit some of one cell's approximated replications with stan."""
    input:
        planned("programs"),
        fits_of_cell,
    output:
        touch(f"{SCRATCH}/audit-{{key}}-{{round}}"),
    log:
        f"{SCRATCH}/audit-{{key}}-{{round}}.log",
    conda:
        "../environment.yaml"
    resources:
        **requests("audit"),
    params:
        command=script("audit"),
        folder=results_folder,
    shell:
        "{params.command:q} {params.folder:q} {wildcards.key} 2> {log:q}"
