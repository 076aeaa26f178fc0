rule evaluate_real:
    """The reference features, the floor, and the classifiers' own scores."""
    wildcard_constraints:
        folder=wiring.folders_of("evaluate_real"),
    input:
        unpack(wiring.inputs("evaluate_real")),
    output:
        samples=f"{RUN}/{{folder}}/samples.parquet",
        scores=f"{RUN}/{{folder}}/samples.scores.parquet",
        reference=f"{RUN}/{{folder}}/reference.safetensors",
        classifiers=f"{RUN}/{{folder}}/classifiers.parquet",
        confusion=f"{RUN}/{{folder}}/confusion.parquet",
        record=f"{RUN}/{{folder}}/reference.json",
    log:
        f"{RUN}/logs/{{folder}}/reference.log",
    params:
        **wiring.params("evaluate_real"),
    threads: THREADS
    resources:
        gpu=GPUS,
    priority: wiring.urgency("evaluate_real")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --train {input.train:q} --validation {input.validation:q} --test {input.test:q} --judge {input.judge:q}"
        " --classifier {input.classifier:q} --inception {input.inception:q} --dino {input.dino:q}"
        " --samples {output.samples:q} --scores {output.scores:q} --reference {output.reference:q}"
        " --classifiers {output.classifiers:q} --confusion {output.confusion:q}"


rule evaluate:
    """One model and its replay set, on every task so far."""
    wildcard_constraints:
        job=wiring.jobs_of("evaluate"),
    input:
        unpack(wiring.inputs("evaluate")),
    output:
        samples=f"{RUN}/{{job}}.parquet",
        scores=f"{RUN}/{{job}}.scores.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("evaluate"),
    threads: THREADS
    resources:
        gpu=GPUS,
    priority: wiring.urgency("evaluate")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --model {input.model:q} --replay {input.replay:q} --reference {input.reference:q}"
        " --train {input.train:q} --judge {input.judge:q} --classifier {input.classifier:q}"
        " --inception {input.inception:q} --dino {input.dino:q}"
        " --samples {output.samples:q} --scores {output.scores:q}"
