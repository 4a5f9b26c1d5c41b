# How large must a study be? Simulate, fit and summarise every cell of a study file.
#
#     snakemake --cores 8 [--configfile study.yaml] [--config reps=1000]

import sys

from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"
include: "workflow/rules/toolchain.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/summarize.smk"


rule all:
    default_target: True
    input:
        planned("targets"),
        [report(file, category=category) for file, category in planned("finished")],
    localrule: True


onstart:
    controller.start(workflow.local_exec)


onsuccess:
    controller.finish()
