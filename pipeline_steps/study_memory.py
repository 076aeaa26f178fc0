"""Fill DCM's memory at each of several lambdas and cluster sizes, and pick a lambda on validation images."""

from diffreplay.config.stages import StudyMemory
from diffreplay.data.image_set import read_images
from diffreplay.data.tables import write_table
from diffreplay.memory.online.study import study_memory
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, StudyMemory)
stage.input("--stream", "from order_stream")
stage.input("--validation", "image parquet files", nargs="+")
stage.output("--study", "parquet with a row for each trial")

with stage.running() as (files, settings):
    stream, validation = read_images(files.stream), read_images(*files.validation)
    write_table(files.study, study_memory(stream.pixels, validation.pixels, settings))
