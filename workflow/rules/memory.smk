rule store_replay:
    """Real images for the next task to rehearse."""
    wildcard_constraints:
        job=wiring.jobs_of("store_replay"),
    input:
        unpack(wiring.inputs("store_replay")),
    output:
        replay=f"{RUN}/{{job}}.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("store_replay"),
    localrule: True
    priority: wiring.urgency("store_replay")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --images {input.images:q} --kept {input.kept:q}"
        " --replay {output.replay:q}"


rule store_moments:
    """The mean and covariance of each class so far."""
    wildcard_constraints:
        job=wiring.jobs_of("store_moments"),
    input:
        unpack(wiring.inputs("store_moments")),
    output:
        moments=f"{RUN}/{{job}}.safetensors",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("store_moments"),
    localrule: True
    priority: wiring.urgency("store_moments")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --images {input.images:q} --kept {input.kept:q}"
        " --moments {output.moments:q}"


rule estimate_fisher:
    """Which weights the tasks so far depend on."""
    wildcard_constraints:
        job=wiring.jobs_of("estimate_fisher"),
    input:
        unpack(wiring.inputs("estimate_fisher")),
    output:
        fisher=f"{RUN}/{{job}}.safetensors",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("estimate_fisher"),
    threads: THREADS
    resources:
        gpu=GPUS,
    priority: wiring.urgency("estimate_fisher")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --model {input.model:q} --images {input.images:q} --kept {input.kept:q}"
        " --fisher {output.fisher:q}"
