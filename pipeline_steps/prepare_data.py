"""Decode, resize and split the images of one task."""

from diffreplay.config.stages import PrepareData
from diffreplay.data.image_set import write_images
from diffreplay.data.preparing import prepare_task
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, PrepareData)
stage.output("--train", "image parquet for training")
stage.output("--validation", "image parquet for tuning")
stage.output("--test", "image parquet for reported scores")

with stage.running() as (files, settings):
    for split, images in prepare_task(settings).items():
        write_images(getattr(files, split), images)
