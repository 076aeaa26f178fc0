rule train_classifier:
    """The reward model."""
    input:
        unpack(wiring.inputs("train_classifier")),
    output:
        model=f"{RUN}/shared/classifier.safetensors",
        record=f"{RUN}/shared/classifier.json",
    log:
        f"{RUN}/logs/shared/classifier.log",
    params:
        **wiring.params("train_classifier"),
    threads: THREADS
    resources:
        gpu=GPUS,
    priority: wiring.urgency("train_classifier")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --train {input.train:q}"
        " --model {output.model:q}"


rule train_judge:
    """The evaluator; never a reward."""
    input:
        unpack(wiring.inputs("train_judge")),
    output:
        model=f"{RUN}/shared/judge.safetensors",
        record=f"{RUN}/shared/judge.json",
    log:
        f"{RUN}/logs/shared/judge.log",
    params:
        **wiring.params("train_judge"),
    threads: THREADS
    resources:
        gpu=GPUS,
    priority: wiring.urgency("train_judge")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --train {input.train:q}"
        " --model {output.model:q}"
