"""Decode, resize and split the images of one task."""

from diffreplay.data.image_set import write_images
from diffreplay.data.preparing import prepare_task
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import PrepareData

stage = Runtime(PrepareData, __doc__)

with stage.running() as (files, settings):
    for split, images in prepare_task(settings):
        write_images(getattr(files, split), images)
