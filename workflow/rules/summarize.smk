rule tables:
    """The Parquet and CSV tables, and provenance.json."""
    input:
        all_fits,
    output:
        touch(f"{SCRATCH}/tables"),
    log:
        f"{SCRATCH}/tables.log",
    conda:
        "../environment.yaml"
    resources:
        **requests("tables"),
    params:
        command=script("tables"),
        folder=results_folder,
    shell:
        "{params.command:q} {params.folder:q} 2> {log:q}"


rule figures:
    """figures/, each as PNG and PDF, and report.html."""
    input:
        planned("tables"),
    output:
        touch(f"{SCRATCH}/figures"),
    log:
        f"{SCRATCH}/figures.log",
    conda:
        "../environment.yaml"
    resources:
        **requests("figures"),
    params:
        command=script("figures"),
        folder=results_folder,
    shell:
        "{params.command:q} {params.folder:q} 2> {log:q}"
