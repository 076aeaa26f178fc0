"""Learn from a stream and its memory, up to the next scoring point. An interrupted run continues where it stopped."""

from diffreplay.config.stages import TrainStream
from diffreplay.data.image_set import read_images
from diffreplay.data.stream import labelled
from diffreplay.data.tables import read_table, write_table
from diffreplay.memory.online.base import Timeline
from diffreplay.runtime.hardware import claim_process
from diffreplay.runtime.stage import Stage
from diffreplay.stream.training import train_stream

stage = Stage(__file__, __doc__, TrainStream)
stage.input("--stream", "from order_stream")
stage.input("--timeline", "from fill_memory")
stage.input("--labels", "order_stream's truth, for a classifier; only the labels are read", nargs="?")
stage.input("--start", "checkpoint from the point before", nargs="?")
stage.output("--model", "checkpoint")
stage.output("--history", "parquet of each step's loss")

with stage.running() as (files, settings):
    hardware = stage.on(claim_process(settings.compute))
    stream, timeline = read_images(files.stream), Timeline.load(files.timeline)
    if files.labels:
        stream = labelled(stream, read_table(files.labels))
    history = train_stream(stream, timeline, files.start, files.model, settings, hardware, stage.loop())
    write_table(files.history, history.table())
