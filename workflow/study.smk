# The rules come from the installed diffreplay, so an upgrade brings its own. `snakemake --list-rules` names them.
# To add a stage, put its rules in a file, and name that in config.yaml: rules: [mine.smk]

from diffreplay import WORKFLOW_ROOT

workflow.include(WORKFLOW_ROOT / "Snakefile", overwrite_default_target=True)
