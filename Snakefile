from snakemake.utils import min_version

from diffreplay.engine.wiring import Wiring

min_version("9.27")


configfile: "config.yaml"


wiring = Wiring(config, is_cluster_job=workflow.remote_exec)
RUN = wiring.folder
THREADS = wiring.threads
GPUS = wiring.gpus


include: "workflow/rules/data.smk"
include: "workflow/rules/classifiers.smk"
include: "workflow/rules/learning.smk"
include: "workflow/rules/memory.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/stream.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        rules.report.output.report,
        wiring.results(),


onstart:
    wiring.start(workflow)


onsuccess:
    if os.path.exists(rules.report.output.report):
        print(f"The report is {rules.report.output.report}")
