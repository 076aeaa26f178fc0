"""Fill DCM's memory at each of several lambdas and cluster sizes, and pick a lambda on validation images."""

from diffreplay.data.image_set import read_images
from diffreplay.data.tables import write_table
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import StudyMemory
from diffreplay.streams.dcm_trials import study_memory

stage = Runtime(StudyMemory, __doc__)

with stage.running() as (files, settings):
    stream, validation = read_images(files.stream), read_images(*files.validation)
    write_table(files.study, study_memory(stream.pixels, validation.pixels, settings))
