"""Observe the held-out real images once for all strategies, and score the floor and the two classifiers."""

from diffreplay.config.stages import EvaluateReal
from diffreplay.data.image_set import write_images
from diffreplay.data.tables import write_table
from diffreplay.metrics.classification import classifier_tables
from diffreplay.metrics.floor import score_floor
from diffreplay.metrics.observing import Observer, add_scorer_inputs
from diffreplay.metrics.scoring import scores_table
from diffreplay.runtime.hardware import claim_process
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, EvaluateReal)
for split in ("train", "validation", "test"):
    stage.input(f"--{split}", "one image parquet for each task, in order", nargs="+")
add_scorer_inputs(stage)
stage.output("--samples", "image parquet of the real images that form the floor")
stage.output("--scores", "parquet of their scores")
stage.output("--reference", "safetensors of the held-out images' features")
stage.output("--classifiers", "parquet of both classifiers' accuracy, precision, recall and F1")
stage.output("--confusion", "parquet of their confusion matrices")

with stage.running() as (files, settings):
    hardware = stage.on(claim_process(settings.compute))
    observer = Observer(files.judge, files.classifier, files.inception, files.dino, hardware)
    reference, floor, scores = score_floor(files.train, files.validation, files.test, observer, settings.evaluation)
    classifiers, confusion = classifier_tables(reference.observations, floor.names)
    reference.save(files.reference)
    write_images(files.samples, floor)
    write_table(files.scores, scores_table(scores, "real", seed=None))
    write_table(files.classifiers, classifiers)
    write_table(files.confusion, confusion)
