# Which tables and figures there are depends on the study and its results. So a checkpoint makes
# each set, and a rule hands its files to whoever asks for them. The old set stays until the new
# one is complete, and a file that comes out the same is not touched.


checkpoint tables:
    """Make the Parquet and CSV tables, and provenance.json."""
    input:
        all_fits,
    output:
        touch(f"{SCRATCH}/tables"),
    log:
        f"{SCRATCH}/tables.log",
    resources:
        **requests("tables"),
    params:
        command=script("tables"),
        folder=results_folder,
    shell:
        "{params.command:q} {params.folder:q} 2> {log:q}"


checkpoint figures:
    """Draw figures/, each as PNG and PDF, and write report.html."""
    input:
        planned("tables"),
    output:
        touch(f"{SCRATCH}/figures"),
    log:
        f"{SCRATCH}/figures.log",
    resources:
        **requests("figures"),
    params:
        command=script("figures"),
        folder=results_folder,
    shell:
        "{params.command:q} {params.folder:q} 2> {log:q}"


# A job's own process does not know the study, and takes these files as it finds them.
if controller:

    rule table:
        input:
            made_by("tables"),
        output:
            f"{RESULTS}/{{file}}",
        wildcard_constraints:
            file=(
                r"(power|solved|width|recovery|audit|evidence)\.csv"
                r"|(estimates|trajectories)\.parquet|provenance\.json"
            ),

    rule figure:
        input:
            made_by("figures"),
        output:
            f"{RESULTS}/{{file}}",
        wildcard_constraints:
            file=r"report\.html|figures/\w+\.(png|pdf)",
