rule order_stream:
    """All tasks as one stream, with the truth about it set apart."""
    wildcard_constraints:
        job=wiring.jobs_of("order_stream"),
    input:
        unpack(wiring.inputs("order_stream")),
    output:
        stream=f"{RUN}/{{job}}.parquet",
        truth=f"{RUN}/{{job}}.truth.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("order_stream"),
    localrule: True
    priority: wiring.urgency("order_stream")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --train {input.train:q}"
        " --stream {output.stream:q} --truth {output.truth:q}"


rule study_memory:
    """What DCM's settings do, and the lambda that validation images pick."""
    wildcard_constraints:
        job=wiring.jobs_of("study_memory"),
    input:
        unpack(wiring.inputs("study_memory")),
    output:
        study=f"{RUN}/{{job}}.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("study_memory"),
    localrule: True
    priority: wiring.urgency("study_memory")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --stream {input.stream:q} --validation {input.validation:q}"
        " --study {output.study:q}"


rule fill_memory:
    """When a memory holds each image. Every learner with that memory reads this."""
    wildcard_constraints:
        job=wiring.jobs_of("fill_memory"),
    input:
        unpack(wiring.inputs("fill_memory")),
    output:
        timeline=f"{RUN}/{{job}}.parquet",
        trace=f"{RUN}/{{job}}.trace.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("fill_memory"),
    localrule: True
    priority: wiring.urgency("fill_memory")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --stream {input.stream:q} --study {input.study:q} --match {input.match:q}"
        " --timeline {output.timeline:q} --trace {output.trace:q}"


rule train_stream:
    """From one scoring point to the next."""
    wildcard_constraints:
        job=wiring.jobs_of("train_stream"),
    input:
        unpack(wiring.inputs("train_stream")),
    output:
        model=f"{RUN}/{{job}}.safetensors",
        history=f"{RUN}/{{job}}.history.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("train_stream"),
    threads: THREADS
    resources:
        gpu=GPUS,
    priority: wiring.urgency("train_stream")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --stream {input.stream:q} --timeline {input.timeline:q} --labels {input.labels:q} --start {input.start:q}"
        " --model {output.model:q} --history {output.history:q}"


rule evaluate_stream:
    """One learner, or the floor, at one point."""
    wildcard_constraints:
        job=wiring.jobs_of("evaluate_stream"),
    input:
        unpack(wiring.inputs("evaluate_stream")),
    output:
        samples=f"{RUN}/{{job}}.parquet",
        scores=f"{RUN}/{{job}}.scores.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("evaluate_stream"),
    threads: THREADS
    resources:
        gpu=GPUS,
    priority: wiring.urgency("evaluate_stream")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --model {input.model:q} --timeline {input.timeline:q} --stream {input.stream:q} --truth {input.truth:q}"
        " --floor {input.floor:q} --reference {input.reference:q} --held-out {input.held_out:q}"
        " --judge {input.judge:q} --classifier {input.classifier:q} --inception {input.inception:q} --dino {input.dino:q}"
        " --samples {output.samples:q} --scores {output.scores:q}"
