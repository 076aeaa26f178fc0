"""Observe the held-out real images once for all strategies, and score the floor and the two classifiers."""

from diffreplay.data.image_set import write_images
from diffreplay.data.tables import write_table
from diffreplay.evaluation.features import FeatureExtractor
from diffreplay.evaluation.floor import classifier_tables, score_floor
from diffreplay.evaluation.metrics import Metrics
from diffreplay.evaluation.scoring import Reference, scores_table
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import EvaluateReal

stage = Runtime(EvaluateReal, __doc__)

with stage.running() as (files, settings):
    hardware = stage.hardware()
    extractor = FeatureExtractor(files, hardware)
    known = Reference.load(files.known) if files.known else None
    splits, evaluation = (files.train, files.validation, files.test), settings.evaluation
    reference, floor, scores = score_floor(*splits, extractor, Metrics(settings.measures), evaluation, known)
    classifiers, confusion = classifier_tables(reference.features, floor.names)
    reference.save(files.reference)
    write_images(files.samples, floor)
    write_table(files.scores, scores_table(scores, "real", settings.seed))
    write_table(files.classifiers, classifiers)
    write_table(files.confusion, confusion)
