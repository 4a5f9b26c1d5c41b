# How large must a study be? Simulate, fit and summarise every cell of a study file.
#
#     snakemake --cores 8 [--configfile study.yaml] [--config reps=1000] [results/NAME/power.csv]
#
# docs/results.md shows how another workflow uses this one as a module.

from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"


rule all:
    input:
        planned("page"),
        [report(file, category=category) for file, category in planned("finished")],


include: "workflow/rules/toolchain.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/summarize.smk"


onsuccess:
    controller.finish()
