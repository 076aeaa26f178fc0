from snakemake.utils import min_version

from diffreplay.pipeline.running import config_is_whole
from diffreplay.pipeline.wiring import Wiring
from diffreplay.stages.groundwork import DATA_SLOTS

min_version("9.27")

if not config_is_whole():

    configfile: "config.yaml"


wiring = Wiring(config, workflow)
workflow.register_resource("data_slots", DATA_SLOTS)


include: "workflow/rules/download.smk"
include: "workflow/rules/stages.smk"


rule all:
    default_target: True
    input:
        wiring.results(),


onstart:
    wiring.start()


onsuccess:
    if os.path.exists(report_page := f"{wiring.folder}/report.html"):
        print(f"The report is {report_page}")
