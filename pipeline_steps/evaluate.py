"""Score a model on every task so far, and with it the replay set that the next task will learn from."""

from diffreplay.data.image_set import read_images, write_images
from diffreplay.data.tables import write_table
from diffreplay.evaluation.features import FeatureExtractor
from diffreplay.evaluation.generators import draw_with, load_any
from diffreplay.evaluation.metrics import Metrics
from diffreplay.evaluation.scoring import Reference, score_sets, scores_table
from diffreplay.pipeline.runtime import Runtime
from diffreplay.seeds import derive_seed
from diffreplay.stages import Evaluate

stage = Runtime(Evaluate, __doc__)

with stage.running() as (files, settings):
    hardware = stage.hardware()
    model, reference = load_any(files.model, settings.trusted), Reference.load(files.reference)
    counts = reference.counts_until(len(files.train))
    # The same noise for every strategy and task, so that what differs between two sets of samples is the model.
    seed = derive_seed(settings.seed, "evaluation", settings.draw)
    samples = draw_with(model, hardware, counts, settings.sampler, seed)

    sets = {"": samples} | ({"replay_": read_images(files.replay)} if files.replay else {})
    extractor = FeatureExtractor(files, hardware)
    scores = score_sets(sets, extractor, Metrics(settings.measures), reference, files.train)
    write_images(files.samples, samples)
    write_table(files.scores, scores_table(scores, settings.strategy, settings.seed))
