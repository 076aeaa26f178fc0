"""Pass a stream through a memory, and note when each image is held. All learners share the result."""

from diffreplay.config.stages import FillMemory
from diffreplay.data.image_set import read_images
from diffreplay.data.tables import read_table, write_table
from diffreplay.memory.online.base import Timeline, follow
from diffreplay.memory.online.making import make_memory
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, FillMemory)
stage.input("--stream", "from order_stream")
stage.input("--study", "from study_memory, if the threshold is null", nargs="?")
stage.input("--match", "this stage's timeline of another memory, whose largest size is the budget", nargs="?")
stage.output("--timeline", "parquet of the batches in which each image came and left")
stage.output("--trace", "parquet of the images, clusters, expansion signal and time after each batch")

with stage.running() as (files, settings):
    as_large_as = Timeline.load(files.match) if files.match else None
    memory = make_memory(settings, as_large_as, read_table(files.study) if files.study else None)
    timeline, trace = follow(memory, read_images(files.stream).pixels, settings.batch_size)
    timeline.save(files.timeline)
    write_table(files.trace, trace)
