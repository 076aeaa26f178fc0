# What serves every strategy: the data, pretrained weights, the judge, and the scores of real images.

# check_data goes first by taking all of a resource of which prepare_data needs a little. An edge in the DAG would rerun
# every task for a change in one, and with ancient() Snakemake overlooks stale jobs below the check when that reruns.
DATA_SLOTS = 1000
workflow.register_resource("data_slots", DATA_SLOTS)


rule check_data:
    """One message for all that is wrong with the data, before anything trains."""
    input:
        downloads=data.downloads,
    output:
        classes="<results>/{shared}/data/classes.parquet",
        record="<results>/{shared}/data/classes.json",
    log: "<logs>/{shared}/data/classes.log"
    params: flags=study.flags
    localrule: True
    resources: data_slots=DATA_SLOTS
    priority: FIRST
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/check_data.py {params.flags} --log {log:q}"


rule prepare_data:
    """The train, validation and test images of one task."""
    input:
        downloads=data.downloads,
    output:
        train="<results>/{shared}/data/{order}task{task}/train.parquet",
        validation="<results>/{shared}/data/{order}task{task}/validation.parquet",
        test="<results>/{shared}/data/{order}task{task}/test.parquet",
        record="<results>/{shared}/data/{order}task{task}/train.json",
    log: "<logs>/{shared}/data/{order}task{task}/train.log"
    params: flags=study.flags
    localrule: True
    resources: data_slots=1
    # The trial of a user's code waits for these.
    priority: FIRST - 1
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/prepare_data.py {params.flags} --log {log:q}"


rule fetch_model:
    """The pretrained model that task 1 starts from. It stays local: compute nodes often have no network."""
    input:
        autoencoder=data.autoencoder,
    output:
        model="<results>/{strategy}/base.safetensors",
        record="<results>/{strategy}/base.json",
    log: "<logs>/{strategy}/base.log"
    params: flags=study.flags
    localrule: True
    priority: study.priority
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/fetch_model.py {params.flags} --log {log:q}"


rule fetch_autoencoder:
    """The pretrained network in whose latents a model learns. It stays local too."""
    output:
        autoencoder="<results>/{strategy}/autoencoder.safetensors",
        record="<results>/{strategy}/autoencoder.json",
    log: "<logs>/{strategy}/autoencoder.log"
    params: flags=study.flags
    localrule: True
    priority: FIRST
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/fetch_autoencoder.py {params.flags} --log {log:q}"


rule encode_images:
    """The latents of a task's training pictures, once for all strategies and seeds."""
    input:
        images=data.pictures_to_encode,
        autoencoder=data.autoencoder,
    output:
        latents="<results>/{strategy}/data/{order}task{task}/latents.parquet",
        record="<results>/{strategy}/data/{order}task{task}/latents.json",
    log: "<logs>/{strategy}/data/{order}task{task}/latents.log"
    params: flags=study.flags
    threads: study.threads
    resources: **study.gpu
    priority: study.priority
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/encode_images.py {params.flags} --log {log:q}"


rule fetch_judge:
    """The pretrained network under the judge, and under the classifier on frozen features. It stays local too."""
    output:
        pretrained="<results>/{shared}/pretrained.safetensors",
        record="<results>/{shared}/pretrained.json",
    log: "<logs>/{shared}/pretrained.log"
    params: flags=study.flags
    localrule: True
    priority: study.priority
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/fetch_judge.py {params.flags} --log {log:q}"


rule fetch_encoder:
    """The pretrained network in whose features the reward `distribution` works. It stays local too."""
    output:
        encoder="<results>/{shared}/encoder.safetensors",
        record="<results>/{shared}/encoder.json",
    log: "<logs>/{shared}/encoder.log"
    params: flags=study.flags
    localrule: True
    priority: study.priority
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/fetch_encoder.py {params.flags} --log {log:q}"


rule train_judge:
    """The network that scores images. It is never a reward."""
    input:
        train=data.all_training_images,
        pretrained=scoring.network_under_judge,
    output:
        model="<results>/{shared}/judge.safetensors",
        record="<results>/{shared}/judge.json",
    log: "<logs>/{shared}/judge.log"
    params: flags=study.flags
    threads: study.threads
    resources: **study.gpu
    priority: study.priority
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/train_judge.py {params.flags} --log {log:q}"


rule evaluate_real:
    """The features of the held-out images, the floor that real images set, and the two classifiers' own scores."""
    input:
        train=data.all_training_images,
        validation=data.all_validation_images,
        test=data.all_test_images,
        known=scoring.unshuffled_reference,
        classifier=rewards.shared_reward_model,
        **JUDGES,
    output:
        reference="<results>/{real}/{order}reference.safetensors",
        samples="<results>/{real}/{order}samples.parquet",
        scores="<results>/{real}/{order}samples.scores.parquet",
        classifiers="<results>/{real}/{order}classifiers.parquet",
        confusion="<results>/{real}/{order}confusion.parquet",
        record="<results>/{real}/{order}reference.json",
    log: "<logs>/{real}/{order}reference.log"
    params: flags=study.flags
    threads: study.threads
    resources: **study.gpu
    priority: study.priority
    conda: ENVIRONMENT
    shell: "python -P -m diffreplay.pipeline.run.launch pipeline_steps/evaluate_real.py {params.flags} --log {log:q}"
