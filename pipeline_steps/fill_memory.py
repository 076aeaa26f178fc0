"""Pass a stream through a memory, and note when each image is held. All learners share the result."""

from diffreplay.data.image_set import read_images
from diffreplay.data.stream import Timeline
from diffreplay.data.tables import read_table, write_table
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import FillMemory
from diffreplay.streams.memories import follow, make_memory

stage = Runtime(FillMemory, __doc__)

with stage.running() as (files, settings):
    as_large_as = Timeline.load(files.match) if files.match else None
    memory = make_memory(settings, as_large_as, read_table(files.study) if files.study else None)
    timeline, trace = follow(memory, read_images(files.stream).pixels, settings.batch_size)
    timeline.save(files.timeline)
    write_table(files.trace, trace)
