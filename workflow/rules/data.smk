# The check goes first by taking all of a resource of which preparing needs a little. An edge in the DAG would rerun every
# task for a change in one, and with ancient() Snakemake overlooks stale jobs below the check whenever that reruns.
DATA_SLOTS = 1000
workflow.register_resource("data_slots", DATA_SLOTS)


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
        "python -P -m diffreplay.engine.launch download --log {log:q}"
        " --settings 'name: {wildcards.name}' --folder {output:q}"


rule check_data:
    """One message for all that is wrong with the data, before anything trains."""
    wildcard_constraints:
        job=wiring.jobs_of("check_data"),
    input:
        unpack(wiring.inputs("check_data")),
    output:
        classes=f"{RUN}/{{job}}.parquet",
        record=f"{RUN}/{{job}}.json",
    log:
        f"{RUN}/logs/{{job}}.log",
    params:
        **wiring.params("check_data"),
    localrule: True
    resources:
        data_slots=DATA_SLOTS,
    priority: wiring.urgency("check_data")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --classes {output.classes:q}"


rule prepare_data:
    """The train, validation and test images of one task."""
    wildcard_constraints:
        folder=wiring.folders_of("prepare_data"),
    input:
        unpack(wiring.inputs("prepare_data")),
    output:
        train=f"{RUN}/{{folder}}/train.parquet",
        validation=f"{RUN}/{{folder}}/validation.parquet",
        test=f"{RUN}/{{folder}}/test.parquet",
        record=f"{RUN}/{{folder}}/train.json",
    log:
        f"{RUN}/logs/{{folder}}/train.log",
    params:
        **wiring.params("prepare_data"),
    localrule: True
    resources:
        data_slots=1,
    priority: wiring.urgency("prepare_data")
    conda:
        "../../environment.yml"
    shell:
        "{params.command} --log {log:q}"
        " --train {output.train:q} --validation {output.validation:q} --test {output.test:q}"
