rule fit:
    """Simulate and fit one block of replications of one cell."""
    input:
        planned("program"),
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
