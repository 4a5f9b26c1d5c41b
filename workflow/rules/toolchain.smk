rule toolchain:
    """Install CmdStan into the user's cache, unless there is one. The only step with a network."""
    output:
        touch(f"{SCRATCH}/installed"),
    log:
        f"{SCRATCH}/installed.log",
    localrule: True
    params:
        command=script("toolchain"),
    shell:
        "{params.command:q} 2> {log:q}"


rule compile:
    """Compile the one Stan program, which serves every study."""
    input:
        f"{SCRATCH}/installed",
    output:
        touch(f"{SCRATCH}/compiled"),
    log:
        f"{SCRATCH}/compiled.log",
    resources:
        **requests("compile"),
    params:
        command=script("compile"),
    shell:
        "{params.command:q} 2> {log:q}"


rule kernels:
    """Compile the parts of the numba core that this study needs, for the CPU that it runs on."""
    output:
        touch(f"{SCRATCH}/kernels"),
    log:
        f"{SCRATCH}/kernels.log",
    resources:
        **requests("kernels"),
    params:
        command=script("kernels"),
        folder=results_folder,
    shell:
        "{params.command:q} {params.folder:q} {wildcards.run} 2> {log:q}"
