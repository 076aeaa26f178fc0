rule aggregate:
    """The tables of the whole run."""
    input:
        unpack(wiring.inputs("aggregate")),
    output:
        metrics=f"{RUN}/metrics.parquet",
        costs=f"{RUN}/costs.parquet",
        ddpo=f"{RUN}/ddpo.parquet",
        memories=f"{RUN}/memories.parquet",
        trials=f"{RUN}/trials.parquet",
        examples=f"{RUN}/examples.parquet",
        config=f"{RUN}/config.yaml",
        provenance=f"{RUN}/provenance.json",
        record=f"{RUN}/metrics.json",
    log:
        f"{RUN}/logs/metrics.log",
    params:
        **wiring.params("aggregate"),
    localrule: True
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --records {input.records:q}"
        " --metrics {output.metrics:q} --costs {output.costs:q} --ddpo {output.ddpo:q}"
        " --memories {output.memories:q} --trials {output.trials:q}"
        " --examples {output.examples:q} --config {output.config:q} --provenance {output.provenance:q}"


rule report:
    """One page that opens offline, and its tables and plots as files."""
    input:
        unpack(wiring.inputs("report")),
    output:
        report=f"{RUN}/report.html",
        paper=directory(f"{RUN}/paper"),
        record=f"{RUN}/report.json",
    log:
        f"{RUN}/logs/report.log",
    params:
        **wiring.params("report"),
    localrule: True
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --metrics {input.metrics:q}"
        " --report {output.report:q} --paper {output.paper:q}"
