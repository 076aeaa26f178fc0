rule train_classifier:
    """The reward model: one for the study, or one for each task of a leak-free strategy."""
    wildcard_constraints:
        job=wiring.jobs_of("train_classifier"),
    input:
        unpack(wiring.inputs("train_classifier")),
    output:
        model=f"{RUN}/{{job}}.safetensors",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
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
        " --train {input.train:q} --replay {input.replay:q}"
        " --model {output.model:q}"


rule train_judge:
    """The evaluator; never a reward."""
    wildcard_constraints:
        job=wiring.jobs_of("train_judge"),
    input:
        unpack(wiring.inputs("train_judge")),
    output:
        model=f"{RUN}/{{job}}.safetensors",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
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
