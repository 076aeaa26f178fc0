"""Score a learner at one point of a stream; or real images in its place, which gives the floor."""

from diffreplay.config.stages import EvaluateStream
from diffreplay.data.image_set import write_images
from diffreplay.data.tables import write_table
from diffreplay.metrics.observing import Observer, add_scorer_inputs
from diffreplay.metrics.scoring import scores_table
from diffreplay.runtime.hardware import claim_process
from diffreplay.runtime.stage import Stage
from diffreplay.stream_scoring import StreamScorer

stage = Stage(__file__, __doc__, EvaluateStream)
stage.input("--model", "checkpoint; without it, the floor is scored", nargs="?")
stage.input("--floor", "evaluate_real's samples")
stage.input("--reference", "from evaluate_real")
stage.input("--held-out", "image parquet files of the split that is scored", nargs="+")
stage.input("--stream", "from order_stream")
stage.input("--truth", "from order_stream")
stage.input("--timeline", "from fill_memory", nargs="?")
add_scorer_inputs(stage)
stage.output("--samples", "image parquet of what was scored, labelled by the judge's or the classifier's guess")
stage.output("--scores", "parquet")

with stage.running() as (files, settings):
    hardware = stage.on(claim_process(settings.compute))
    observer = Observer(files.judge, files.classifier, files.inception, files.dino, hardware)
    scorer = StreamScorer(files.stream, files.truth, files.reference, settings, observer)
    if files.model:
        samples, scores = scorer.score_learner(files.model, files.timeline, files.held_out)
    else:
        samples, scores = scorer.score_floor(files.floor, files.held_out)
    write_images(files.samples, samples)
    write_table(files.scores, scores_table(scores, settings.strategy, settings.seed))
