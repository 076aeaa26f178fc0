"""Observe the held-out real images once for all strategies, and score the floor and the two classifiers."""

from diffreplay.data.image_set import write_images
from diffreplay.data.tables import write_table
from diffreplay.evaluation.confusion import classifier_tables
from diffreplay.evaluation.floor import score_floor
from diffreplay.evaluation.measuring import Measurer
from diffreplay.evaluation.observing import Observer
from diffreplay.evaluation.scoring import scores_table
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import EvaluateReal

stage = Runtime(EvaluateReal, __doc__)

with stage.running() as (files, settings):
    hardware = stage.hardware()
    observer = Observer(files.judge, files.classifier, files.inception, files.dino, hardware)
    splits, evaluation = (files.train, files.validation, files.test), settings.evaluation
    reference, floor, scores = score_floor(*splits, observer, Measurer(settings.measures), evaluation)
    classifiers, confusion = classifier_tables(reference.observations, floor.names)
    reference.save(files.reference, with_pixels=bool(evaluation.custom_metrics))
    write_images(files.samples, floor)
    write_table(files.scores, scores_table(scores, "real", seed=None))
    write_table(files.classifiers, classifiers)
    write_table(files.confusion, confusion)
