"""Learn from a stream and its memory, up to the next scoring point. An interrupted run continues where it stopped."""

from diffreplay.data.image_set import read_images
from diffreplay.data.stream import Timeline, labelled
from diffreplay.data.tables import read_table, write_table
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import TrainStream
from diffreplay.streams.training import save_stream_learner, starting_learner, train_stream

stage = Runtime(TrainStream, __doc__)

with stage.running() as (files, settings):
    hardware = stage.hardware()
    stream, timeline = read_images(files.stream), Timeline.load(files.timeline)
    if files.labels:
        stream = labelled(stream, read_table(files.labels))
    learner = starting_learner(files.start, stream, timeline, settings)
    history = train_stream(learner, stream, timeline, settings, hardware, stage.resumable())
    save_stream_learner(files.model, learner, timeline, settings)
    write_table(files.history, history)
