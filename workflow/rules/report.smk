# The tables of the whole run and its report, and the user's own rules.


rule aggregate:
    """The scores, costs and provenance of all jobs."""
    input:
        records=study.records_to_gather,
    output:
        metrics="<results>/metrics.parquet",
        costs="<results>/costs.parquet",
        ddpo="<results>/ddpo.parquet",
        memories="<results>/memories.parquet",
        trials="<results>/trials.parquet",
        held="<results>/held.parquet",
        growth="<results>/growth.parquet",
        examples="<results>/examples.parquet",
        config="<results>/config.yaml",
        provenance="<results>/provenance.json",
        code="<results>/code.zip",
        record="<results>/metrics.json",
    log: "<logs>/metrics.log"
    params: flags=study.flags
    localrule: True
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/aggregate.py {params.flags} --log {log:q}"


rule report:
    """One page that opens offline, and its tables and plots as files in paper/."""
    input:
        metrics="<results>/metrics.parquet",
        gathered="<results>/metrics.json",
    output:
        report=report("<results>/report.html"),
        record="<results>/report.json",
    log: "<logs>/report.log"
    params: flags=study.flags
    localrule: True
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/report.py {params.flags} --log {log:q}"


# No record judges the rules from here on, so their outputs are Snakemake's to delete.
outputflags:
    lambda file: flag(file, "plain")


rule download:
    """A standard data set or weights, shared by all runs. It stays local: compute nodes often have no network."""
    output:
        directory("downloads/{name}"),
    log: "downloads/logs/{name}.log"
    localrule: True
    conda: ENVIRONMENT
    shell:
        "python -P -m diffreplay.pipeline.run.launch pipeline_steps/download.py"
        " --settings 'name: {wildcards.name}' --folder {output:q} --log {log:q}"


study.follow(workflow.rules)

for file in study.own_rules:

    include: file
