"""Daily PM2.5 on a grid:  snakemake --cores 2 --configfile CONFIG"""

from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"
include: "workflow/rules/download.smk"
include: "workflow/rules/read.smk"
include: "workflow/rules/stage1.smk"
include: "workflow/rules/stage2.smk"
include: "workflow/rules/stage3.smk"
include: "workflow/rules/stage4.smk"
include: "workflow/rules/results.smk"


rule all:
    default_target: True
    localrule: True
    input:
        step("report"),
        REPORT,
        # Snakemake would not miss an earlier step while the later ones stand.
        [path for year in YEARS for path in plan.steps(str(year))],


rule downloads:
    localrule: True
    input:
        [path for year in YEARS for path in plan.downloads(year)],


onstart:
    with plain_errors():
        begin_run(on_slurm=workflow.non_local_exec)
