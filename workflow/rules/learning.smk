rule train_task:
    """One task, with whatever replay the strategy has."""
    wildcard_constraints:
        job=wiring.jobs_of("train_task"),
    input:
        unpack(wiring.inputs("train_task")),
    output:
        model=f"{RUN}/{{job}}.safetensors",
        history=f"{RUN}/{{job}}.history.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("train_task"),
    threads: THREADS
    resources:
        gpu=GPUS,
    priority: wiring.urgency("train_task")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --images {input.images:q} --replay {input.replay:q} --start {input.start:q}"
        " --fisher {input.fisher:q} --moments {input.moments:q}"
        " --model {output.model:q} --history {output.history:q}"


rule ddpo_refine:
    """A teacher, or the model that goes on."""
    wildcard_constraints:
        job=wiring.jobs_of("ddpo_refine"),
    input:
        unpack(wiring.inputs("ddpo_refine")),
    output:
        model=f"{RUN}/{{job}}.safetensors",
        history=f"{RUN}/{{job}}.history.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("ddpo_refine"),
    threads: THREADS
    resources:
        gpu=GPUS,
    priority: wiring.urgency("ddpo_refine")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --start {input.start:q} --classifier {input.classifier:q}"
        " --model {output.model:q} --history {output.history:q}"


rule generate_replay:
    """Generated images for the next task to rehearse."""
    wildcard_constraints:
        job=wiring.jobs_of("generate_replay"),
    input:
        unpack(wiring.inputs("generate_replay")),
    output:
        replay=f"{RUN}/{{job}}.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("generate_replay"),
    threads: THREADS
    resources:
        gpu=GPUS,
    priority: wiring.urgency("generate_replay")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --model {input.model:q} --classifier {input.classifier:q}"
        " --replay {output.replay:q}"
