"""Score a learner at one point of a stream; or real images in its place, which gives the floor."""

from diffreplay.data.image_set import write_images
from diffreplay.data.tables import write_table
from diffreplay.evaluation.features import FeatureExtractor
from diffreplay.evaluation.scoring import scores_table
from diffreplay.evaluation.streams import StreamScorer
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import EvaluateStream

stage = Runtime(EvaluateStream, __doc__)

with stage.running() as (files, settings):
    hardware = stage.hardware()
    extractor = FeatureExtractor(files, hardware)
    scorer = StreamScorer(files.stream, files.truth, files.reference, settings, extractor)
    if files.model:
        samples, scores = scorer.score_learner(files.model, files.timeline, files.held_out)
    else:
        samples, scores = scorer.score_floor(files.floor, files.held_out)
    write_images(files.samples, samples)
    write_table(files.scores, scores_table(scores, settings.strategy, settings.seed))
