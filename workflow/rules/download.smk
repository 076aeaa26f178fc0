rule download:
    """A standard data set or weights, shared by all runs. It stays local: compute nodes often have no network."""
    output:
        directory("downloads/{name}"),
    log:
        "downloads/logs/{name}.log",
    localrule: True
    conda:
        "../../environment.yml"
    shell:
        "python -P -m diffreplay.pipeline.launch download --log {log:q}"
        " --settings 'name: {wildcards.name}' --folder {output:q}"
