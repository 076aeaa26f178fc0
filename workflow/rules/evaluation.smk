rule evaluate_real:
    """The reference features, the floor, and the classifiers' own scores."""
    input:
        unpack(wiring.inputs("evaluate_real")),
    output:
        samples=f"{RUN}/real/samples.parquet",
        scores=f"{RUN}/real/samples.scores.parquet",
        reference=f"{RUN}/real/reference.safetensors",
        classifiers=f"{RUN}/real/classifiers.parquet",
        confusion=f"{RUN}/real/confusion.parquet",
        record=f"{RUN}/real/reference.json",
    log:
        f"{RUN}/logs/real/reference.log",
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
